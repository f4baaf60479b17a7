"""The share of pairs of patients that a score puts in the right order, and how sure that is.

The AUC and Harrell's index are both of this kind.
"""

from dataclasses import dataclass
from math import erfc, isnan, nan, sqrt

import numpy as np

from pylorus.stats.estimate import Z95, Estimate, normal_interval

#: In cross-validation each patient is both scored and learnt from, so each chance likeness between
#: two patients counts twice. For a score that is all noise, that doubles the variance.
NOISE_INFLATION = 2.0
_CANDIDATES = np.linspace(0, 1, 10_001)
_PRIOR_ERRORS = 4  # With this many misplaced patients, their spread counts as much as the theory.


@dataclass(frozen=True)
class Concordance:
    value: float
    #: Each patient's share of the error; the squares sum to the variance of one fixed model's result.
    influence: np.ndarray
    #: The variance that a useless score would have.
    chance_variance: float
    #: The patients of the rarer class, or with an event, who were compared with anyone.
    informative: float

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    def delong(self, inflation: float = 1) -> Estimate:
        """As R's pROC and survival give it, unless that would be a single point."""
        if self.variance < 1e-24:
            return self.interval()
        return normal_interval(self.value, inflation * self.variance, 0, 1)

    def interval(self, instability: float | None = None) -> Estimate:
        """All true values from which this result would be no surprise (after Newcombe 2006).

        The variance is DeLong's, carried to each such value along Hanley and McNeil's curve, so
        the interval is lopsided near 1 and never a point. For cross-validation, `instability` is
        the share of the score's variance that comes from the choice of training patients.
        """
        if isnan(self.value) or isnan(self.variance):
            return Estimate(self.value)
        errors = 2 * min(self.value, 1 - self.value) * self.informative
        observed = self.variance / max(float(_variance_shape(self.value)), 1e-12)
        at_chance = np.average([observed, self.chance_variance], weights=[errors, _PRIOR_ERRORS])
        variances = at_chance * _variance_shape(_CANDIDATES)
        if instability is not None:
            # Were the truth nearer to chance, more of what the model learnt would have been noise.
            signal = np.clip((_CANDIDATES - 0.5) / max(self.value - 0.5, 1e-9), 0, 1)
            variances *= NOISE_INFLATION - signal * (1 - instability)
        plausible = _CANDIDATES[(_CANDIDATES - self.value) ** 2 <= Z95**2 * variances]
        low, high = plausible.min(initial=self.value), plausible.max(initial=self.value)
        return Estimate(self.value, float(low), float(high))


def paired_difference(
    first: Concordance, second: Concordance, inflation: float = 1
) -> tuple[Estimate, float]:
    """Between two scores of the same cases, with its two-sided p (DeLong et al. 1988)."""
    difference, influence = first.value - second.value, first.influence - second.influence
    variance = inflation * float(influence @ influence)
    if variance < 1e-24:
        return Estimate(difference), 1.0 if abs(difference) < 1e-12 else nan
    return normal_interval(difference, variance), erfc(abs(difference) / sqrt(2 * variance))


def effective_count(unit: np.ndarray) -> float:
    """How many equally large units these cases are worth (Kish 1965)."""
    sizes = np.unique(unit, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _variance_shape(value: np.ndarray | float) -> np.ndarray:
    """An AUC's variance relative to that at 0.5."""
    return np.asarray(6 * value * (1 - value) * ((1 - value) / (2 - value) + value / (1 + value)))
