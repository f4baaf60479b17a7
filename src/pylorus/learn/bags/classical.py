"""The best of some classical classifiers, on each bag's mean and median."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from pylorus.engine.measures import Arrays
from pylorus.learn.bags.classifiers import KEEP_VECTORS, classifier_scores, fit_classifier
from pylorus.learn.calibration import Observed
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Evidence, Head, Problem, Stored
from pylorus.learn.linear import Scaler
from pylorus.learn.model import cross_fit

_POOLED = "mean", "median"


class Examples(NamedTuple):
    """Training vectors. `case` is each one's row, or -1 for a case from another cohort."""

    values: np.ndarray
    labels: np.ndarray
    case: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence, cases: Cases, in_cohort: bool = True) -> Self:
        rows = np.arange(len(cases)) if in_cohort else np.full(len(cases), -1)
        return cls(evidence.joined(_POOLED), cases.labels, rows)


@dataclass(frozen=True)
class ClassifierHead(Head):
    kind = "classifier"
    classifier: str
    scaler: Scaler
    arrays: Arrays

    @property
    def name(self) -> str:
        return self.classifier

    @property
    def holds_patient_data(self) -> bool:
        return self.classifier in KEEP_VECTORS

    def of_values(self, values: np.ndarray) -> np.ndarray:
        return classifier_scores(self.classifier, self.arrays, self.scaler(values))

    def scores(self, evidence: Evidence) -> np.ndarray:
        return self.of_values(evidence.joined(_POOLED))

    def influence(self, tiles: np.ndarray) -> np.ndarray:
        """Trees and neighbours have no gradient, so each tile is scored as if it were the slide."""
        alone = self.tile_scores(tiles)
        return alone - alone.mean(axis=0)

    def tile_scores(self, tiles: np.ndarray) -> np.ndarray:
        return self.of_values(np.c_[tiles, tiles])

    def stored(self) -> Stored:
        return {"classifier": self.classifier}, {**self.arrays, **vars(self.scaler)}

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays) -> Self:
        return cls(state["classifier"], Scaler(arrays["centre"], arrays["scale"]), arrays)


@dataclass(frozen=True)
class BestClassifier:
    """Chosen by its AUC on the inner folds."""

    classifiers: Sequence[str]
    smote: bool
    seed: int
    #: Learnt from beside the cases, and never scored.
    further: Sequence[Examples] = ()

    def fit(self, problem: Problem) -> tuple[ClassifierHead, np.ndarray]:
        from sklearn.metrics import roc_auc_score

        evidence, cases, inner, _ = problem
        own, truth = Examples.of(evidence, cases), Observed.of(cases).response
        values, labels, case = map(np.concatenate, zip(own, *self.further, strict=True))

        def fit(classifiers: Sequence[str], kept: np.ndarray) -> list[ClassifierHead]:
            rows = np.append(kept, True)[case]
            return self._fit(classifiers, values[rows], labels[rows])

        def score(heads: list[ClassifierHead], held: np.ndarray) -> np.ndarray:
            return np.hstack([head.of_values(own.values[held]) for head in heads])

        count = len(self.classifiers)
        _, scores = cross_fit(inner, count * truth.shape[1], partial(fit, self.classifiers), score)
        held_out = dict(zip(self.classifiers, np.hsplit(scores, count), strict=True))
        best = max(held_out, key=lambda name: roc_auc_score(truth, held_out[name]))
        return fit([best], np.ones(len(cases), bool))[0], held_out[best]

    def _fit(
        self, classifiers: Sequence[str], values: np.ndarray, labels: np.ndarray
    ) -> list[ClassifierHead]:
        from imblearn.over_sampling import SMOTE

        values = (scaler := Scaler.fit(values))(values)
        if self.smote and (neighbours := min(5, int(np.bincount(labels).min()) - 1)) > 0:
            sampler = SMOTE(k_neighbors=neighbours, random_state=self.seed)
            values, labels = sampler.fit_resample(values, labels)
        return [
            ClassifierHead(name, scaler, fit_classifier(name, values, labels, self.seed))
            for name in classifiers
        ]
