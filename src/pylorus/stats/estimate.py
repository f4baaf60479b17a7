"""A number with its 95% interval."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """NaN stands for what the data cannot tell."""

    value: float = nan
    low: float = nan
    high: float = nan


def normal_interval(
    value: float, variance: float, lowest: float = -np.inf, highest: float = np.inf
) -> Estimate:
    margin = Z95 * np.sqrt(variance)
    low, high = np.clip([value - margin, value + margin], lowest, highest)
    return Estimate(float(value), float(low), float(high))


def wilson_interval(share: float, cases: float) -> Estimate:
    """For a proportion. Unlike the bootstrap, it stays honest when no case was missed."""
    if not cases > 0 or np.isnan(share):
        return Estimate()
    pull = Z95**2 / cases
    centre = (share + pull / 2) / (1 + pull)
    margin = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    # Rounded, so that an interval that reaches 0 or 1 does so exactly.
    return Estimate(float(share), *(round(centre + sign * margin, 14) + 0.0 for sign in (-1, 1)))
