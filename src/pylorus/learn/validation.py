"""The one validation loop. A learner never sees the patients on whom it is then scored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pylorus.core.progress import progress
from pylorus.engine.jobs.batch import run_folds
from pylorus.engine.measures import Measure
from pylorus.engine.store import Store, Training
from pylorus.learn.cases import TEST_COHORT, Cases
from pylorus.learn.decision import Decision
from pylorus.learn.folds import Folds, sites_of
from pylorus.learn.instability import inner_record, instability
from pylorus.learn.model import Fit, Model, Prediction
from pylorus.learn.novelty import Appearance, flagged

TEST_FOLD = "test"
_RECORDED_FOLDS = 5  # enough to measure instability, however many folds there are


class Learner(ABC):
    """What the loop asks of a method."""

    #: A few numbers on what each input looks like, to know one unlike the rest. None where the
    #: model watches its own inputs.
    appearance: ClassVar[Measure[np.ndarray] | None] = None

    @abstractmethod
    def fit(self, cases: Cases, store: Store) -> Fit:
        """Everything that is fitted or chosen is so here, where only training patients are seen."""

    def trainings(self, cases: Cases, store: Store) -> Iterable[Training]:
        """Those of `fit` that other folds may ask for too, so that a cluster does each once."""
        return ()

    def held_out(self, model: Any, cases: Cases, store: Store) -> Prediction:
        """Score unseen cases. A method that learns from annotations compares with them here."""
        return model.predict(cases.unlabelled(), store)

    def looks(self, rows: pd.DataFrame, store: Store) -> Mapping[str, np.ndarray]:
        return store.get(self.appearance, rows) if self.appearance else {}


@dataclass(frozen=True)
class CalibratedModel:
    """A model, with all else that was fixed on its training cases."""

    model: Model
    decision: Decision
    appearance: Appearance | None

    def with_calls(
        self, scores: pd.DataFrame, cases: Cases, learner: Learner, store: Store
    ) -> pd.DataFrame:
        if self.appearance:
            looks = learner.looks(cases.rows, store)
            scores = flagged(scores, self.appearance.reasons(looks, cases.table["inputs"]))
        return self.decision.apply(cases.target, scores.reset_index(drop=True))


@dataclass(frozen=True)
class Validation:
    cases: Cases
    #: Every test cohort's cases.
    test: Cases | None
    #: The cases' own columns, `repeat`, `fold`, then calls and scores: out of fold, or fold "test".
    predictions: pd.DataFrame
    #: The `tables` of those predictions, each with a `fold` column.
    tables: Mapping[str, pd.DataFrame]
    #: Fitted on all of `cases`.
    final: CalibratedModel
    #: The share of the score's variance that comes from the choice of training patients.
    instability: float


class _Split(NamedTuple):
    repeat: int
    fold: str

    def of(self, rounds: Sequence[Cases]) -> tuple[Cases, Cases]:
        cases = rounds[self.repeat - 1]
        held = (cases.table["fold"] == self.fold).to_numpy()
        return cases.subset(~held), cases.subset(held)


def validate(
    learner: Learner,
    cases: Cases,
    folds: Folds,
    test: Cases | Sequence[Cases] | None,
    store: Store,
    cross_validate: bool = True,
) -> Validation:
    rounds = [folds.assign(cases, repeat) for repeat in range(len(folds.repeats))]
    splits = {
        f"Fold {name} of repeat {repeat}": _Split(repeat, name)
        for repeat, each in enumerate(rounds, 1)
        for name in sorted(set(each.table["fold"]))
        if cross_validate
    }
    training_sets = chain(rounds[:1], (split.of(rounds)[0] for split in splits.values()))
    store.train_together(job for each in training_sets for job in learner.trainings(each, store))
    with progress(f"Validating {cases.target.name}", len(splits) + 1, "folds") as advance:
        done = run_folds(partial(_fold, learner, rounds, store), splits, advance)
        final, _ = _fit(learner, rounds[0], store)
    parts = [part for part, _ in done]
    tests = [each for each in (test if isinstance(test, Sequence) else [test]) if each]
    parts += [score_test(learner, final, each, store) for each in tests]
    predictions = pd.concat([part.scores for part in parts], ignore_index=True)
    tables = {name: pd.concat([part.tables[name] for part in parts]) for name in parts[0].tables}
    records = [record for _, record in done if record is not None]
    unstable = instability(rounds[0], records, predictions)
    tested = tests[0].followed_by(tests[1:]) if tests else None
    return Validation(rounds[0], tested, predictions, tables, final, unstable)


def score_test(learner: Learner, trained: CalibratedModel, test: Cases, store: Store) -> Prediction:
    """One cohort at a time, since whether a case is unusual depends on those scored with it."""
    found = _score(learner, trained, test.assign(fold=TEST_FOLD), 1, store)
    name = test.table.filter([TEST_COHORT]).iloc[0].to_dict()
    return replace(found, tables={key: each.assign(**name) for key, each in found.tables.items()})


def validate_frozen(
    learner: Learner, trained: CalibratedModel, cases: Cases, store: Store
) -> Validation:
    """A finished model on a test cohort. Nothing is fitted, so its `cases` are those tested."""
    found = score_test(learner, trained, cases, store)
    return Validation(cases, None, found.scores, found.tables, trained, 0)


def score_unlabelled(learner: Learner, validation: Validation, store: Store) -> pd.DataFrame:
    """The final model's calls for the patients who have no label. One not read gets a `note`."""
    known, final = validation.cases, validation.final
    rows = pd.concat([each.without_label for each in (known, validation.test) if each])
    cases = replace(Cases.per("patient", known.target, rows), plan=known.plan)
    reasons = {item.id: item.reason for item in store.prepare(final.model.needs(cases))}
    cases = cases.without_inputs(reasons)
    table = cases.table[["patient"]]
    if cases:
        table = table.join(
            final.with_calls(final.model.predict(cases, store).scores, cases, learner, store)
        )
    if len(lost := rows[~rows["patient"].isin(table["patient"])]):
        table = pd.concat(
            [table, lost[["patient"]].assign(note=lost["id"].map(reasons))], ignore_index=True
        )
    return table


def _fold(
    learner: Learner, rounds: Sequence[Cases], store: Store, split: _Split
) -> tuple[Prediction, pd.DataFrame | None]:
    """The held-out prediction, and a record of the inner scores."""
    training, held = split.of(rounds)
    trained, fit = _fit(learner, training, store)
    first_folds = sorted(set(rounds[0].table["fold"]))[:_RECORDED_FOLDS]
    record = (
        inner_record(training, fit) if split.repeat == 1 and split.fold in first_folds else None
    )
    return _score(learner, trained, held, split.repeat, store), record


def _fit(learner: Learner, cases: Cases, store: Store) -> tuple[CalibratedModel, Fit]:
    fit = learner.fit(cases, store)
    appearance = Appearance.fit(learner.looks(cases.rows, store))
    return CalibratedModel(fit.model, Decision.fit(cases, fit), appearance), fit


def _score(
    learner: Learner, trained: CalibratedModel, cases: Cases, repeat: int, store: Store
) -> Prediction:
    found, fold = learner.held_out(trained.model, cases, store), cases.table["fold"].iloc[0]
    table = cases.table.drop(columns="inputs").assign(repeat=repeat)
    if "site" in cases.rows:
        table["site"] = sites_of(cases)
    tables = {name: each.assign(fold=fold) for name, each in found.tables.items()}
    return Prediction(table.join(trained.with_calls(found.scores, cases, learner, store)), tables)
