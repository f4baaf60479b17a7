"""Coarse features of every tile of a slide. They need no label, so every model shares them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from pylorus.core.recipe import Recipe, Tiling
from pylorus.engine.measures import Arrays, key_of_arrays
from pylorus.engine.runtime import Network, Runner
from pylorus.slides.opened import CachedPixelMeasure, OpenInput

SCOUT_PX = 64
_RUNNERS: dict[tuple[str, ...], Runner] = {}


class Coarse(NamedTuple):
    """Of each planned tile. One that is corrupt at low power counts as an average one."""

    coords: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Glance(CachedPixelMeasure[Coarse]):
    tiling: Tiling
    rule: str
    network: str  # a digest of the weights
    precision: str
    weights: Arrays = field(repr=False)
    device: str = field(repr=False)
    activity = "Scouting"
    folder = "scout"
    runs_network = True

    @classmethod
    def of(cls, recipe: Recipe, options: Mapping[str, Any], weights: Arrays | None = None) -> Self:
        weights = weights or _shipped_weights()
        precision, device = options.get("precision", "auto"), options.get("device", "auto")
        return cls(
            recipe.tiling, recipe.tissue_rule, key_of_arrays(weights), precision, weights, device
        )

    def take(self, opened: OpenInput) -> Coarse:
        grid = replace(opened.plan(self.tiling, self.rule), size=SCOUT_PX)
        found = {tile.index: row for tile, row in opened.through(self.runner(), grid)}
        values = np.stack(list(found.values()))
        filled = np.tile(values.mean(axis=0).astype(np.float16), (len(grid), 1))
        filled[list(found)] = values
        return Coarse(grid.coords, filled)

    def pack(self, value: Coarse) -> Arrays:
        return value._asdict()

    def unpack(self, arrays: Arrays) -> Coarse:
        return Coarse(**arrays)

    def runner(self) -> Runner:
        """Each job has its own copy of the measure, and a process should compile it once."""
        if (key := (self.network, self.device, self.precision)) not in _RUNNERS:
            network = Network(partial(_build, self.weights), key=f"scout {self.network}")
            _RUNNERS[key] = Runner(network, {"device": self.device, "precision": self.precision})
        return _RUNNERS[key]


def _build(weights: Arrays) -> Any:
    from pylorus.learn.scout.network import ScoutNetwork

    return ScoutNetwork(weights)


@cache
def _shipped_weights() -> Arrays:
    """They come with Pylorus, so nothing is downloaded, and they did as well as ImageNet's."""
    from pylorus.learn.nuclei.model import NucleusFinder

    return {
        name.removeprefix("encoder."): values
        for name, values in NucleusFinder.find().weights.items()
        if name.startswith("encoder.") and not name.startswith("encoder.layer3.")
    }
