"""Which of an input's tiles to learn from, and what each one shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from pylorus.core.errors import InputError
from pylorus.learn.tiles.settings import TileSettings
from pylorus.slides.annotations import Region, class_shares, read_annotations
from pylorus.slides.annotations.regions import IGNORE, AnnotationRules
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid

#: Rising positions in the grid, and columns that say what those tiles show.
Chosen = tuple[np.ndarray, dict[str, np.ndarray]]


@dataclass(frozen=True)
class AnyTiles:
    """A sample of the tissue, with no class of its own."""

    most: int
    seed: int = 0

    def __call__(self, opened: OpenInput, grid: TileGrid) -> Chosen:
        return _sampled(np.full(len(grid), "", object), self.most, self.seed)


@dataclass(frozen=True)
class AnnotatedTiles:
    """A sample of the tiles that one annotated class mostly covers."""

    settings: TileSettings
    seed: int = 0

    def regions(self, opened: OpenInput) -> list[Region]:
        path = opened.item.annotation
        assert path is not None
        return read_annotations(path, opened.slide, self.rules(path, opened), opened.item.region)

    def rules(self, path: Path, opened: OpenInput) -> AnnotationRules:
        return self.settings.annotations

    def __call__(self, opened: OpenInput, grid: TileGrid) -> Chosen:
        settings, regions = self.settings, self.regions(opened)
        truth, is_bare = tile_classes(regions, grid, settings.min_share)
        if not truth.astype(bool).any():
            raise InputError(_why_none(opened, regions, grid))
        # On a microarray, what lies outside this patient's regions is another patient's.
        if settings.unannotated and not opened.item.region:
            truth[is_bare] = settings.unannotated
        return _sampled(truth, settings.tiles_per_class, self.seed)


def tile_classes(
    regions: Sequence[Region], grid: TileGrid, min_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The class that covers enough of each tile, or None; and which tiles no region touches."""
    names = sorted({IGNORE, *(region.label for region in regions)})
    shares = class_shares(regions, names, grid.coords, grid.span)
    truth = np.array(names, object)[shares.argmax(1)]
    truth[(shares.max(1) < min_share) | (truth == IGNORE)] = None
    return truth, shares.sum(1) == 0


def _sampled(truth: np.ndarray, most: int, seed: int) -> Chosen:
    rng = np.random.default_rng(seed)
    names = sorted(set(truth) - {None})
    each = [rng.permutation(np.flatnonzero(truth == name))[:most] for name in names]
    kept = np.sort(np.concatenate(each))
    return kept, {"truth": truth[kept]}


def _why_none(opened: OpenInput, regions: list[Region], grid: TileGrid) -> str:
    reach = shapely.total_bounds([region.shape for region in regions])[2:]
    shrunk = (opened.size / np.maximum(reach, 1)).min()
    remedy = "If its regions are smaller than a tile, lower --tile-um or the setting min_share."
    if shrunk >= 4:
        remedy += (
            " They all lie in the slide's top left corner: if they were drawn on a reduced image, "
            f"set annotations.scale (perhaps to {2 ** math.floor(math.log2(shrunk))})."
        )
    name = Path(opened.item.annotation or "").name
    return f"{name} covers none of the {len(grid):,} tiles of tissue. {remedy}"
