"""Statistics that turn a bag of tile features into one vector, and each tile's pull on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_TAIL = 0.1


@dataclass(frozen=True)
class Statistic:
    #: From features x tiles, each row sorted.
    value: Callable[[np.ndarray], np.ndarray]
    #: From those and tiles x features: how the value moves per unit of weight given to each tile.
    influence: Callable[[np.ndarray, np.ndarray], np.ndarray]


def _tail(ranked: np.ndarray) -> np.ndarray:
    return ranked[:, -max(1, round(_TAIL * ranked.shape[1])) :]


def _tail_influence(ranked: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    excess = np.maximum(tiles - _tail(ranked)[:, 0], 0) / _TAIL
    return excess - excess.mean(axis=0)


def _spread_influence(ranked: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    spread = ranked.std(axis=1)
    return ((tiles - ranked.mean(axis=1)) ** 2 - spread**2) / np.maximum(2 * spread, 1e-12)


def _median(ranked: np.ndarray) -> np.ndarray:
    return (ranked[:, ranked.shape[1] // 2] + ranked[:, (ranked.shape[1] - 1) // 2]) / 2


STATISTICS = {
    "mean": Statistic(
        lambda ranked: ranked.mean(axis=1), lambda ranked, tiles: tiles - ranked.mean(axis=1)
    ),
    "spread": Statistic(lambda ranked: ranked.std(axis=1), _spread_influence),
    "top": Statistic(lambda ranked: _tail(ranked).mean(axis=1), _tail_influence),
    "bottom": Statistic(
        lambda ranked: _tail(ranked[:, ::-1]).mean(axis=1),
        lambda ranked, tiles: -_tail_influence(-ranked[:, ::-1], -tiles),
    ),
    "median": Statistic(
        _median, lambda ranked, tiles: np.sign(tiles - _median(ranked)) * ranked.std(axis=1)
    ),
}


def rank(tiles: np.ndarray) -> np.ndarray:
    ranked = np.array(tiles.T, np.float32, order="C")
    ranked.sort(axis=1)
    return ranked


def pool(tiles: np.ndarray) -> dict[str, np.ndarray]:
    ranked = rank(tiles)
    return {name: statistic.value(ranked) for name, statistic in STATISTICS.items()}
