"""Every nucleus of a slide, once: tiles overlap, and each answers only for its core."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import Field

from pylorus.core.errors import InputError
from pylorus.core.settings import Frozen
from pylorus.engine.runtime import Runner
from pylorus.learn.nuclei.maps import PEAK_GAP_PX, Nuclei, decode
from pylorus.slides.opened import OpenInput
from pylorus.slides.reader import Slide
from pylorus.slides.stream import Tile
from pylorus.slides.tiling import TileGrid, covered_share

# The core is a multiple of the network's stride, so that neighbours see their seam alike.
_TILE_PX, _MARGIN_PX = 512, 24
_SCALE_TOLERANCE = 0.05  # well inside the zoom seen in training
_COARSEST = 1.5  # times the model's pixel size


class NucleusRules(Frozen):
    """How a network's maps are to be read."""

    mpp: float = Field(gt=0)
    classes: tuple[str, ...]
    lymphocytes: tuple[str, ...]  # the classes that count as such
    threshold: float = Field(gt=0, lt=1)
    outlined: bool


class Core(NamedTuple):
    box: np.ndarray  # left, top, right and bottom, in level-0 pixels like the nuclei
    nuclei: Nuclei


@dataclass(frozen=True)
class Detector:
    rules: NucleusRules
    runner: Runner
    key: str = ""  # changes whenever the results may; empty for a model that is not stored

    def detect(self, opened: OpenInput, mask: np.ndarray, shift: int = 0) -> Iterator[Core]:
        """The nuclei whose centres lie under `mask`, a raster of any size over the whole slide.

        `shift` moves the grid by that many level-0 pixels, to measure how little that matters.
        """
        grid = self.plan(slide := opened.slide, mask, shift)
        scale, margin = grid.span / grid.size, (grid.span - grid.stride) / 2
        seams = _Seams(grid.stride, PEAK_GAP_PX * scale)
        for tile, maps in opened.as_slide().through(self.runner, grid):
            corner = np.array([tile.x, tile.y])
            found = decode(maps, self.rules.threshold, self.rules.outlined).placed(corner, scale)
            box = np.r_[corner + margin, corner + margin + grid.stride]
            found = found[_under(mask, slide.size, found.centres)]
            yield Core(box, found[seams.claim(tile.x, tile.y, box, found.centres)])

    def look_again(self, slide: Slide, centre: np.ndarray, factor: float) -> Core:
        """One tile around a point, read as if the slide's pixels were `factor` times larger."""
        span = round(_TILE_PX * self.rules.mpp / (slide.mpp * factor))
        corner = (centre - span / 2).astype(int).clip(0)
        x, y = corner.tolist()
        tile = Tile(0, x, y, slide.read(x, y, span, _TILE_PX))
        ((_, maps),) = self.runner.map_tiles([tile])
        found = decode(maps, self.rules.threshold, outlined=False).placed(corner, span / _TILE_PX)
        return Core(np.r_[corner, corner + span], found)

    def plan(self, slide: Slide, mask: np.ndarray, shift: int = 0) -> TileGrid:
        require_resolution(slide, self.rules.mpp)
        scale = self.rules.mpp / slide.mpp
        if abs(round(scale) / scale - 1) < _SCALE_TOLERANCE:
            scale = round(scale)  # whole factors need no resampling
        span, margin = round(_TILE_PX * scale), round(_MARGIN_PX * scale)
        stride = span - 2 * margin
        xs, ys = (np.arange(-(shift % stride), side, stride) for side in slide.size)
        rows, columns = np.nonzero(covered_share(mask, slide.size, xs, ys, stride))
        return TileGrid(np.column_stack([xs[columns], ys[rows]]) - margin, span, _TILE_PX, stride)


def require_resolution(slide: Slide, model_mpp: float) -> None:
    if slide.mpp > _COARSEST * model_mpp:
        raise InputError(
            f"{slide.path.name} has pixels of {slide.mpp:.3g} um, too coarse for a nucleus model "
            f"made for {model_mpp:g}: check its pixel size (--mpp), or use a finer scan."
        )


class _Seams:
    """Two tiles may put one nucleus on different sides of their border.

    So each looks a little past its core, and yields what an earlier neighbour has not.
    """

    def __init__(self, stride: int, gap: float) -> None:
        self.stride, self.gap = stride, gap
        self.claimed: dict[tuple[int, int], np.ndarray] = {}

    def claim(self, x: int, y: int, box: np.ndarray, centres: np.ndarray) -> np.ndarray:
        depth = np.minimum(centres - box[:2], box[2:] - centres).min(1)
        keep = depth > -self.gap
        on_seam = np.flatnonzero(keep & (depth < 2 * self.gap))
        for across, down in product((-self.stride, 0, self.stride), repeat=2):
            if (taken := self.claimed.get((x + across, y + down))) is not None:
                apart = np.linalg.norm(centres[on_seam, None] - taken, axis=2)
                keep[on_seam] &= ~(apart < self.gap).any(1)
        self.claimed[x, y] = centres[on_seam[keep[on_seam]]]
        return keep


def _under(mask: np.ndarray, size: tuple[int, int], centres: np.ndarray) -> np.ndarray:
    inside = np.asarray(((centres >= 0) & (centres < size)).all(1))
    columns, rows = (centres[inside] / size * mask.shape[::-1]).astype(int).T
    inside[inside] = mask[rows, columns]
    return inside
