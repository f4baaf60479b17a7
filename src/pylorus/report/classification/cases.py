"""A predictions table as arrays, one set per model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pylorus.report.models import by_model, instability_of, strata_of
from pylorus.stats.auc import auc, mean_auc
from pylorus.stats.bootstrap import Bootstrap
from pylorus.stats.concordance import Concordance
from pylorus.stats.confounding import scored_classes
from pylorus.stats.confusion import Confusion
from pylorus.stats.estimate import Estimate
from pylorus.stats.strata import Strata, combined


@dataclass(frozen=True)
class ScoredCases:
    """A row per case and repeat. Cases, patients and classes are numbered alike for all models."""

    name: str
    bootstrap: Bootstrap
    case: np.ndarray
    patient: np.ndarray
    repeat: np.ndarray
    fold: np.ndarray  # one number for each fitted model
    truth: np.ndarray
    scores: np.ndarray  # rows x classes
    predicted: np.ndarray
    ruled_out: np.ndarray  # 1, 0, or NaN where the model has no rule-out point
    row: np.ndarray  # in the table
    strata: Strata
    instability: float | None = None  # None: one fixed model scored every case
    rival: bool = False  # a raw score, which makes no calls of its own

    def where(self, rows: np.ndarray) -> ScoredCases:
        arrays = ("case", "patient", "repeat", "fold", "truth", "scores", "predicted", "ruled_out")
        chosen = {name: getattr(self, name)[rows] for name in (*arrays, "row")}
        return replace(self, strata=self.strata.where(rows), **chosen)

    def within(self, group: np.ndarray) -> ScoredCases:
        """Comparing only patients who also share a `group`."""
        stratum = combined(self.strata.stratum, group)
        return replace(self, strata=replace(self.strata, stratum=stratum, unit=self.patient))

    def estimate(self, found: Concordance) -> Estimate:
        return found.interval(self.instability)

    @property
    def resamples(self) -> Bootstrap:
        return self.bootstrap.inflated(1 + (self.instability or 0))

    @cached_property
    def ranks(self) -> np.ndarray:
        """Rows x classes: scores that can be pooled, as each one's place in its stratum."""
        return np.column_stack([self.strata.ranks(column) for column in self.scores.T])

    @property
    def classes(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def repeats(self) -> int:
        return int(np.count_nonzero(np.bincount(self.repeat)))

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(np.bincount(self.case)))

    @cached_property
    def patients(self) -> int:
        return int(np.count_nonzero(np.bincount(self.patient)))

    @cached_property
    def first_rows(self) -> np.ndarray:
        """One row for each case."""
        return np.unique(self.case, return_index=True)[1]

    @cached_property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.truth[self.first_rows], None, self.classes)

    @cached_property
    def class_patients(self) -> list[int]:
        return [len(np.unique(self.patient[self.truth == k])) for k in range(self.classes)]

    @cached_property
    def has_probabilities(self) -> bool:
        return bool(self.scores.min() >= 0 and np.allclose(self.scores.sum(axis=1), 1, atol=0.02))

    @cached_property
    def class_aucs(self) -> list[Concordance]:
        return [
            auc(self.truth == k, self.scores[:, k], self.strata.unit, self.strata.stratum)
            for k in scored_classes(self.classes)
        ]

    @cached_property
    def auc(self) -> Concordance:
        return mean_auc(self.class_aucs)

    def confusion(self, predicted: np.ndarray) -> Confusion:
        return Confusion.of(
            self.truth, predicted, self.classes, self.patient, self.resamples, self.repeats
        )


def read_models(predictions: pd.DataFrame, classes: Sequence[str], seed: int) -> list[ScoredCases]:
    """The models in the table's order, then any rival scores."""
    patient, patients = pd.factorize(predictions["patient"])
    names = pd.Index([str(name) for name in classes])
    truth = names.get_indexer(predictions["truth"].astype(str))
    given = predictions.reindex(columns=["repeat", "fold", "cohort", "ruled_out"])
    everything = ScoredCases(
        "",
        Bootstrap(len(patients), seed),
        pd.factorize(predictions["id"])[0],
        patient,
        combined(given["repeat"]),
        combined(given["repeat"], given["fold"], given["cohort"]),
        truth,
        predictions[[f"prob_{name}" for name in names]].to_numpy(float),
        names.get_indexer(predictions["predicted"].astype(str)),
        given["ruled_out"].astype(float).to_numpy(),
        np.arange(len(predictions)),
        strata_of(predictions, truth),
        instability_of(predictions.drop(columns="instability", errors="ignore")),
    )
    if min(everything.truth.min(), everything.predicted.min()) < 0:
        raise ValueError("every truth and prediction must be one of the classes")
    rows = by_model(predictions)
    models = [
        replace(everything.where(own), name=name, instability=instability_of(predictions.iloc[own]))
        for name, own in rows.items()
    ]
    rivals = _rivals(predictions, everything, rows) if len(classes) == 2 else []
    return [*models, *rivals]


def shared_cases(first: ScoredCases, second: ScoredCases) -> tuple[ScoredCases, ScoredCases]:
    """Both on the rows that both have, in one order."""
    keys = [one.case * (1 << 20) + one.repeat for one in (first, second)]
    if np.array_equal(*keys):
        return first, second
    _, in_first, in_second = np.intersect1d(keys[0], keys[1], return_indices=True)
    return first.where(in_first), second.where(in_second)


def _rivals(
    predictions: pd.DataFrame, everything: ScoredCases, rows: dict[str, np.ndarray]
) -> Iterator[ScoredCases]:
    """A score that several models carry unchanged is listed once."""
    for column in predictions.columns[predictions.columns.str.startswith("score_")]:
        score = predictions[column].to_numpy(float, na_value=np.nan)
        scored = replace(everything, scores=np.c_[-score, score], rival=True)
        versions: dict[bytes, tuple[str, np.ndarray]] = {}
        for model, own in rows.items():
            if len(known := own[np.isfinite(score[own])]):
                versions.setdefault(np.sort(score[known]).tobytes(), (model, known))
        name = column.removeprefix("score_")
        for model, known in versions.values():
            label = f"{name} alone" + (f" ({model})" if len(versions) > 1 else "")
            yield replace(scored.where(known), name=label)
