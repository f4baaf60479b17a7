"""Resampling whole patients, so that a patient's tiles, lesions and repeats move together."""

from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from pylorus.stats.estimate import Estimate, wilson_interval

SAMPLES = 2000
_MOST_UNITS = 5000


class Bootstrap:
    """One set of resamples of patients 0 to `patients` - 1, shared by every statistic.

    A resample is a weight per patient, so all resamples of a count are one sparse product.
    """

    def __init__(self, patients: int, seed: int = 0) -> None:
        generator = np.random.default_rng(seed)
        self.patients = patients
        #: The factor on every variance, for what resampling one model's scores cannot show.
        self.inflation = 1.0
        # Random bundles of independent patients are independent too, and keep memory bounded.
        units = min(patients, _MOST_UNITS)
        self._unit = generator.permutation(patients) % units
        self._weights = np.empty((units, SAMPLES))
        for sample in range(SAMPLES):
            self._weights[:, sample] = np.bincount(
                generator.integers(units, size=units), None, units
            )

    def inflated(self, inflation: float) -> Self:
        other = copy(self)
        other.inflation = inflation
        return other

    def interval(
        self, value: float, samples: np.ndarray, patients: float, limits: tuple[int, int] = (0, 1)
    ) -> Estimate:
        """The percentile interval. Samples in which the statistic is undefined are dropped.

        Where they all agree, as when no call was wrong, it is Wilson's for so many `patients`.
        """
        if not len(defined := samples[np.isfinite(samples)]) or np.isnan(value):
            return Estimate(float(value))
        ends = np.quantile(defined, [0.025, 0.975])
        if np.ptp(ends) < 1e-12 and 0 <= value <= 1:
            return wilson_interval(value, patients / self.inflation)
        low, high = np.clip(value + np.sqrt(self.inflation) * (ends - value), *limits)
        return Estimate(float(value), float(low), float(high))

    def counts(
        self, patient: np.ndarray, cell: np.ndarray, cells: int, amount: np.ndarray | None = None
    ) -> np.ndarray:
        """How many cases (or how much `amount`) each resample has in each cell: cells x samples."""
        amount = np.ones(len(patient)) if amount is None else amount
        shape = (cells, len(self._weights))
        return sparse.csr_array((amount, (cell, self._unit[patient])), shape) @ self._weights


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)
