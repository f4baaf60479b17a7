"""Statistics that turn a bag of tile features into one vector, and each tile's pull on them.

Each is an average over a share of the tissue, never over a count of tiles as a maximum is. A sample
of the tiles therefore estimates the same value as all of them give.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_TAIL = 0.1


class Ranked:
    """Each feature's values in order. A tile's weight is the number of tiles that it stands for."""

    def __init__(self, tiles: np.ndarray, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(tiles)) if weights is None else weights
        self.values, self.total = np.array(tiles.T, np.float32, order="C"), float(weights.sum())
        if np.ptp(weights):
            weights = weights[self.values.argsort(axis=1)]
        self.values.sort(axis=1)
        self._edges = np.cumulative_sum(weights, axis=-1, include_initial=True)
        self.tail = max(1, round(_TAIL * self.total))

    def between(self, first: float, last: float) -> np.ndarray:
        """The mean of the tiles from one place in the order to another."""
        return np.vecdot(self.values, self._shares(first, last))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.between(0, self.total)

    @cached_property
    def spread(self) -> np.ndarray:
        squares = np.square(self.values - self.mean[:, None])
        return np.sqrt(np.vecdot(squares, self._shares(0, self.total)))

    @property
    def median(self) -> np.ndarray:
        return self.between((self.total - 1) / 2, (self.total + 1) / 2)

    def _shares(self, first: float, last: float) -> np.ndarray:
        return (np.diff(self._edges.clip(first, last)) / (last - first)).astype(np.float32)


@dataclass(frozen=True)
class Statistic:
    value: Callable[[Ranked], np.ndarray]
    #: Of unweighted tiles x features: how the value moves per unit of weight given to each tile.
    influence: Callable[[Ranked, np.ndarray], np.ndarray]


def _tail_influence(beyond: np.ndarray) -> np.ndarray:
    return (beyond - beyond.mean(axis=0)) / _TAIL


def _spread_influence(ranked: Ranked, tiles: np.ndarray) -> np.ndarray:
    return ((tiles - ranked.mean) ** 2 - ranked.spread**2) / np.maximum(2 * ranked.spread, 1e-12)


STATISTICS = {
    "mean": Statistic(lambda ranked: ranked.mean, lambda ranked, tiles: tiles - ranked.mean),
    "spread": Statistic(lambda ranked: ranked.spread, _spread_influence),
    "top": Statistic(
        lambda ranked: ranked.between(ranked.total - ranked.tail, ranked.total),
        lambda ranked, tiles: _tail_influence(
            np.maximum(tiles - ranked.values[:, -ranked.tail], 0)
        ),
    ),
    "bottom": Statistic(
        lambda ranked: ranked.between(0, ranked.tail),
        lambda ranked, tiles: _tail_influence(
            np.minimum(tiles - ranked.values[:, ranked.tail - 1], 0)
        ),
    ),
    "median": Statistic(
        lambda ranked: ranked.median,
        lambda ranked, tiles: np.sign(tiles - ranked.median) * ranked.spread,
    ),
}


def pool(tiles: np.ndarray, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    ranked = Ranked(tiles, weights)
    return {name: statistic.value(ranked) for name, statistic in STATISTICS.items()}
