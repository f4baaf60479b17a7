"""Everything that follows from a confusion matrix, with intervals that respect patients."""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np
from scipy.special import bdtr

from pylorus.stats.bootstrap import Bootstrap, ratio
from pylorus.stats.estimate import Estimate, wilson_interval


@dataclass(frozen=True)
class Confusion:
    """Classes are numbered from 0. Each case appears once in each of `repeats`."""

    truth: np.ndarray
    predicted: np.ndarray
    patient: np.ndarray
    repeats: int
    bootstrap: Bootstrap
    counts: np.ndarray  # truth x predicted x resample, where resample 0 is the data themselves

    @classmethod
    def of(
        cls,
        truth: np.ndarray,
        predicted: np.ndarray,
        classes: int,
        patient: np.ndarray,
        bootstrap: Bootstrap,
        repeats: int = 1,
    ) -> Confusion:
        cell, cells = truth * classes + predicted, classes**2
        counts = [np.bincount(cell, None, cells), bootstrap.counts(patient, cell, cells)]
        stacked = np.column_stack(counts).reshape(classes, classes, -1) / repeats
        return cls(truth, predicted, patient, repeats, bootstrap, stacked)

    @property
    def matrix(self) -> np.ndarray:
        return self.counts[..., 0]

    def accuracy(self) -> Estimate:
        right = np.eye(len(self.counts), dtype=bool)
        return self._share(right, np.ones_like(right))

    def kappa(self) -> Estimate:
        total = self.counts.sum(axis=(0, 1))
        by_chance = (self.counts.sum(axis=0) * self.counts.sum(axis=1)).sum(axis=0)
        kappas = ratio(np.trace(self.counts) * total - by_chance, total**2 - by_chance)
        return self._resampled(kappas, limits=(-1, 1))

    def against_rest(self, label: int) -> dict[str, Estimate]:
        """One class as the positive. Recall is its sensitivity, and precision its PPV."""
        true, called = np.indices(self.matrix.shape) == label
        return {
            "recall": self._share(called, true),
            "specificity": self._share(~called, ~true),
            "precision": self._share(true, called),
            "npv": self._share(~true, ~called),
            "f1": self._resampled(self._by_class()["f1"][label]),
            "called_negative": self._share(~called, np.ones_like(true)),
        }

    def averaged(self, weighted: bool) -> dict[str, Estimate]:
        """Over the classes that occur. One that is never predicted has precision 0."""
        size = self.counts.sum(axis=1)
        weight = size if weighted else size > 0
        return {
            name: self._resampled(ratio((np.nan_to_num(values) * weight).sum(0), weight.sum(0)))
            for name, values in self._by_class().items()
        }

    def _by_class(self) -> dict[str, np.ndarray]:
        right = np.diagonal(self.counts).T
        true, called = self.counts.sum(axis=1), self.counts.sum(axis=0)
        return {
            "precision": ratio(right, called),
            "recall": ratio(right, true),
            "f1": ratio(2 * right, true + called),
        }

    def _share(self, cells: np.ndarray, among: np.ndarray) -> Estimate:
        """Wilson's interval, or the bootstrap's where patients have several cases each."""
        cases = self.counts[among].sum(axis=0)
        share = ratio(self.counts[cells & among].sum(axis=0), cases)
        patients = np.count_nonzero(np.bincount(self.patient[among[self.truth, self.predicted]]))
        if cases[0] > patients + 1e-6 and patients > 1 and 0 < share[0] < 1:
            return self._resampled(share)
        counted = min(cases[0], int(patients)) / self.bootstrap.inflation
        return wilson_interval(min(share[0], 1.0), counted)

    def _resampled(self, values: np.ndarray, limits: tuple[int, int] = (0, 1)) -> Estimate:
        rarest = min(len(np.unique(self.patient[self.truth == k])) for k in np.unique(self.truth))
        return self.bootstrap.interval(values[0], values[1:], rarest, limits)


def mcnemar(
    first_right: np.ndarray, second_right: np.ndarray, patient: np.ndarray, inflation: float = 1
) -> float:
    """Two-sided p for equal accuracy on the same cases.

    Exact with one case per patient. With more, or with repeats, each patient's net gain is the
    unit of McNemar's statistic, so that many tiles of one patient are not many pieces of evidence.
    """
    gain = np.bincount(patient, first_right.astype(float) - second_right)
    gain = gain[gain != 0]
    if not len(gain):
        return 1.0
    if inflation == 1 and np.ptp(np.abs(gain)) == 0:
        fewer = min((gain > 0).sum(), (gain < 0).sum())
        return min(1.0, 2 * float(bdtr(fewer, len(gain), 0.5)))
    return erfc(abs(gain.sum()) / sqrt(2 * inflation * gain @ gain))


def at_prevalence(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> dict[str, Estimate]:
    """An operating point in another population. Taking both ends at once errs on the wide side."""
    found = prevalence * np.array([sensitivity.value, sensitivity.low, sensitivity.high])
    cleared = (1 - prevalence) * np.array([specificity.value, specificity.low, specificity.high])
    missed, false_alarms = prevalence - found, 1 - prevalence - cleared
    most_missed_last = missed[[0, 2, 1]]
    restated = {
        "ppv": ratio(found, found + false_alarms),
        "npv": ratio(cleared, cleared + missed),
        "tests_saved": cleared + most_missed_last,
        "missed_per_1000": 1000 * most_missed_last,
    }
    return {name: Estimate(*values.tolist()) for name, values in restated.items()}
