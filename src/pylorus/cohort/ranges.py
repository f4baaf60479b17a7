"""The range of each numeric covariate in training, and which new values lie outside it.

Wrong units multiply a value, so distances are ratios: taken on a log scale for a narrow positive
column such as age, and on an arcsinh scale, which allows zeros and signs, for any other.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from pylorus.core.settings import Frozen

FEWEST_IN_COHORT = 8
_TAIL = 0.05
# A column is narrow if its usual values are within this factor of each other.
_NARROW = 5
_FAR_BELOW = 10
# Among more columns than this, such as radiomics, some narrow one falls near zero by chance.
_FEW_COLUMNS = 30
_AGE = re.compile(r"(?<![a-z])age(?![a-z])|年龄|年齢|나이|연령")
# Added to a column's spread, so that one that barely varies is not flagged for a small change.
_SLACK = 0.25
# How many spreads beyond the usual range is "far", at least; and at most, for a narrow column.
_LEAST_REACH, _MOST_NARROW_REACH = 1.5, 3.0


class Range(Frozen):
    """`usual` holds about 95% of training values; beyond `limits`, a value is far outside."""

    usual: tuple[float, float]
    limits: tuple[float, float]

    def is_far(self, values: np.ndarray) -> np.ndarray:
        return (values < self.limits[0]) | (values > self.limits[1])

    def is_shifted(self, values: np.ndarray, median: float, columns: int) -> np.ndarray:
        """The rows of a cohort that is in other units, though no one value may prove it."""
        known = values[~np.isnan(values)]
        if len(known) >= FEWEST_IN_COHORT:
            middle = np.median(known)
            beyond = values > self.usual[1] if middle > median else values < self.usual[0]
            by_chance = bdtrc(beyond.sum() - 1, len(known), 3 * _TAIL) * columns > 0.001
            alike = min(median / 2, median * 2) < middle < max(median / 2, median * 2)
            if 2 * beyond.sum() > len(known) and not by_chance and not alike:
                return beyond if self.is_far(middle) else ~np.isnan(values)
        return np.zeros(len(values), dtype=bool)


class _Spread(NamedTuple):
    low: float
    median: float
    high: float
    #: Where the arcsinh scale turns from linear to logarithmic.
    unit: float
    may_be_narrow: bool
    #: For a column that never comes near zero, where the arcsinh scale is too forgiving.
    floor: float = -np.inf

    @property
    def is_narrow(self) -> bool:
        return self.may_be_narrow and 0 < self.high < _NARROW * self.low

    def scaled(self, values: np.ndarray) -> np.ndarray:
        if self.is_narrow:
            return np.log(np.maximum(values, self.low * 1e-6))
        return np.arcsinh(values / self.unit)

    def distances(self, values: np.ndarray) -> np.ndarray:
        low, median, high = self.scaled(np.array(self[:3]))
        above = (self.scaled(values) - high) / (high - median + _SLACK)
        return np.fmax(above, (low - self.scaled(values)) / (median - low + _SLACK))

    def range(self, reach: float) -> Range:
        low, median, high = self.scaled(np.array(self[:3]))
        ends = np.array([low, high]) + reach * np.array(
            [low - median - _SLACK, high - median + _SLACK]
        )
        ends = ends.clip(-300, 300)
        limits = np.exp(ends) if self.is_narrow else np.sinh(ends) * self.unit
        usual = self.low - abs(self.low) / 100, self.high + abs(self.high) / 100
        return Range(usual=_rounded(*usual), limits=_rounded(max(limits[0], self.floor), limits[1]))


def is_age(heading: object) -> bool:
    return bool(_AGE.search(str(heading).casefold()))


def fit_ranges(columns: Mapping[str, np.ndarray]) -> list[Range]:
    """Limits wide enough that about 1% of rows like these pass any of them. NaN is missing."""
    few = len(columns) <= _FEW_COLUMNS
    spreads = [_spread(values, few or is_age(name)) for name, values in columns.items()]
    reach = {}
    for narrow in {spread.is_narrow for spread in spreads}:
        pairs = zip(spreads, columns.values(), strict=True)
        each = [spread.distances(values) for spread, values in pairs if spread.is_narrow == narrow]
        worst = np.sort(np.nan_to_num(np.fmax.reduce(each)))[::-1]
        # The very worst row may itself be a slip, so it never sets the limit.
        seen = worst[min(max(1, len(worst) // 200), len(worst) - 1)]
        reach[narrow] = np.clip(1.5 * seen, _LEAST_REACH, _MOST_NARROW_REACH if narrow else None)
    return [spread.range(reach[spread.is_narrow]) for spread in spreads]


def range_from_moments(name: str, median: float, mean: float, scale: float, columns: int) -> Range:
    """For a model that stored no range. Its tails are unknown, so more columns get more room."""
    low, high = min(mean - 2 * scale, median), max(mean + 2 * scale, median)
    spread = _Spread(
        low, median, high, abs(median) or scale, columns <= _FEW_COLUMNS or is_age(name)
    )
    return spread.range(_LEAST_REACH + (0 if spread.is_narrow else np.log10(columns)))


def _spread(values: np.ndarray, may_be_narrow: bool) -> _Spread:
    """Each end is the mean of several patients, without the most extreme, so it is no one's."""
    ordered = np.sort(values[~np.isnan(values)])
    inner = ordered[1:-1] if len(ordered) >= 10 else ordered
    count = max(3, round(_TAIL * len(ordered)))
    median = float(np.median(ordered))
    sizes = np.abs(ordered[ordered != 0])
    unit = float(np.median(sizes)) if len(sizes) else 1.0
    low, high = min(inner[:count].mean(), median), max(inner[-count:].mean(), median)
    floor = low / _FAR_BELOW if may_be_narrow and ordered[0] > low / _NARROW > 0 else -np.inf
    return _Spread(low, median, high, unit, may_be_narrow, floor)


def _rounded(low: float, high: float) -> tuple[float, float]:
    return float(f"{low:.3g}"), float(f"{high:.3g}")
