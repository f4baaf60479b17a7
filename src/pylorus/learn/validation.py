"""The one validation loop. A learner never sees the patients on whom it is then scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from pylorus.core.progress import progress
from pylorus.engine.jobs import run_folds
from pylorus.learn.cases import Cases
from pylorus.learn.decision import Decision
from pylorus.learn.folds import Folds, sites_of
from pylorus.learn.instability import inner_record, instability
from pylorus.learn.method import Fit, Learner, Model
from pylorus.learn.novelty import Appearance, flagged

TEST_FOLD = "test"
_RECORDED_FOLDS = 5  # enough to measure instability, however many folds there are


@dataclass(frozen=True)
class Validation:
    cases: Cases
    test: Cases | None
    #: The cases' own columns, `repeat`, `fold`, then calls and scores: out of fold, or fold "test".
    predictions: pd.DataFrame
    #: Fitted on all of `cases`.
    model: Model
    decision: Decision
    appearance: Appearance | None
    #: The share of the score's variance that comes from the choice of training patients.
    instability: float


@dataclass(frozen=True)
class _Trained:
    fit: Fit
    decision: Decision
    appearance: Appearance | None


def validate(
    learner: Learner, cases: Cases, folds: Folds, test: Cases | None, cross_validate: bool = True
) -> Validation:
    rounds = [folds.assign(cases, repeat) for repeat in range(len(folds.repeats))]
    splits = {
        f"Fold {name} of repeat {repeat}": (repeat, name)
        for repeat, dealt in enumerate(rounds, 1)
        for name in sorted(set(dealt.table["fold"]))
        if cross_validate
    }
    parts, records = [], []
    with progress(f"Validating {cases.target.name}", len(splits) + 1, "folds") as advance:
        for scores, record, gathered in run_folds(partial(_fold, learner, rounds), splits, advance):
            parts.append(scores)
            records += [] if record is None else [record]
            for name, added in gathered.items():
                own = getattr(learner, name)
                own.update(added) if isinstance(own, dict) else own.extend(added)
        final = _fit(learner, rounds[0])
    external = [_score(learner, final, test.assign(fold=TEST_FOLD), 1)] if test else []
    predictions = pd.concat(chain(parts, external), ignore_index=True)
    unstable = instability(rounds[0], records, predictions)
    return Validation(
        rounds[0], test, predictions, final.fit.model, final.decision, final.appearance, unstable
    )


def _fold(
    learner: Learner, rounds: Sequence[Cases], split: tuple[int, str]
) -> tuple[pd.DataFrame, pd.DataFrame | None, dict[str, Any]]:
    """The held-out scores, the inner ones, and what scoring added to the learner's lists and dicts.

    The last are taken out and handed back, since on a cluster `learner` is only a copy.
    """
    repeat, name = split
    dealt = rounds[repeat - 1]
    held = (dealt.table["fold"] == name).to_numpy()
    trained = _fit(learner, training := dealt.subset(~held))
    recorded = repeat == 1 and name in sorted(set(dealt.table["fold"]))[:_RECORDED_FOLDS]
    record = inner_record(training, trained.fit) if recorded else None
    sizes = {k: len(own) for k, own in vars(learner).items() if isinstance(own, list | dict)}
    scores = _score(learner, trained, dealt.subset(held), repeat)
    return scores, record, {k: _take_beyond(getattr(learner, k), n) for k, n in sizes.items()}


def _take_beyond(own: list[Any] | dict[Any, Any], size: int) -> list[Any]:
    take = own.popitem if isinstance(own, dict) else own.pop
    return [take() for _ in range(len(own) - size)][::-1]


def _fit(learner: Learner, cases: Cases) -> _Trained:
    fit = learner.fit(cases)
    return _Trained(fit, Decision.fit(cases, fit), Appearance.fit(learner.appearance(cases.rows)))


def _score(learner: Learner, trained: _Trained, cases: Cases, repeat: int) -> pd.DataFrame:
    scores = learner.held_out(trained.fit.model, cases).reset_index(drop=True)
    if trained.appearance:
        looks = learner.appearance(cases.rows)
        scores = flagged(scores, trained.appearance.reasons(looks, cases.table["inputs"]))
    table = cases.table.drop(columns="inputs").assign(repeat=repeat)
    if "site" in cases.rows:
        table["site"] = sites_of(cases)
    return table.join(trained.decision.apply(cases.target, scores))
