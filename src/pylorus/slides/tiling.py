"""Where the tiles of a slide lie."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pylorus.core.errors import InputError
from pylorus.core.recipe import Tiling
from pylorus.core.units import Microns, span_in_pixels
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import Slide
from pylorus.slides.tissue import TissueMarks

MAX_POSITIONS = 20_000_000
_ROW_BY_ROW = np.array([1, 1 << 32])


@dataclass(frozen=True, eq=False)
class TileGrid:
    coords: NDArray[np.int64]  # N x 2: top-left x and y in level-0 pixels, row by row
    span: int  # a tile's side in level-0 pixels
    size: int  # its side in the pixels delivered
    stride: int  # between neighbours, in level-0 pixels
    black_fill: bool = False  # whether black stands for what was never scanned

    def __len__(self) -> int:
        return len(self.coords)

    def select(self, which: np.ndarray | slice) -> Self:
        return replace(self, coords=self.coords[which])

    @property
    def boxes(self) -> NDArray[np.int64]:
        return np.hstack([self.coords, self.coords + self.span])


def rows_among(planned: np.ndarray, coords: np.ndarray) -> np.ndarray:
    """Where some of a grid's tiles stand in its `planned` coords."""
    return np.searchsorted(planned @ _ROW_BY_ROW, coords @ _ROW_BY_ROW)


def plan_tiles(slide: Slide, tissue: TissueMarks, tiling: Tiling) -> TileGrid:
    """The tiles with enough clean tissue. Those at the far edges are padded with background."""
    span = span_in_pixels(Microns(tiling.size_um), slide.mpp)
    stride = max(1, round(span * (1 - tiling.overlap)))
    xs, ys = (np.arange(0, max(1, side - span + stride), stride) for side in slide.size)
    if len(xs) * len(ys) > MAX_POSITIONS:
        raise InputError(
            f"{slide.path.name} has room for {len(xs) * len(ys):,} tiles of {tiling.size_um:g} um, "
            f"and the limit is {MAX_POSITIONS:,}: use larger tiles or less overlap."
        )
    share = covered_share(tissue.mask, slide.size, xs, ys, span)
    kept = (share >= tiling.min_tissue) & (share > 0)
    if is_restricted := (other := tissue.marks == Mark.OTHER_CLASS).any():
        # The network sees the whole tile, so the class that was asked for must prevail in it.
        kept &= share >= covered_share(other, slide.size, xs, ys, span)
    rows, columns = np.nonzero(kept)
    if not len(rows):
        what = "the class given by --within" if is_restricted else "clean tissue"
        enough = "half" if is_restricted else f"{tiling.min_tissue:.0%}"
        raise InputError(
            f"{slide.path.name} has {tissue.area_mm2:.2g} mm2 of {what}, too little to fill "
            f"{enough} of any {tiling.size_um:g} um tile: use a smaller --tile-um."
        )
    coords = np.column_stack([xs[columns], ys[rows]])
    return TileGrid(coords, span, tiling.size_px, stride, tissue.black_fill)


def covered_share(
    mask: np.ndarray, size: tuple[int, int], xs: np.ndarray, ys: np.ndarray, span: float
) -> np.ndarray:
    """The share of each square (ys x xs) under a boolean mask that covers the whole slide."""
    sums = cv2.integral(np.ascontiguousarray(mask).view(np.uint8))
    area = 1.0
    # Interpolating the running sums is exact, even for squares smaller than a mask pixel.
    for starts, side in ((ys, size[1]), (xs, size[0])):
        scale = (len(sums) - 1) / side
        sums = (_rows_at(sums, (starts + span) * scale) - _rows_at(sums, starts * scale)).T
        area *= span * scale
    return np.round(sums / area, 6)


def _rows_at(sums: np.ndarray, positions: np.ndarray) -> np.ndarray:
    positions = np.clip(positions, 0, len(sums) - 1)
    below = np.minimum(positions.astype(int), len(sums) - 2)
    return sums[below] + (sums[below + 1] - sums[below]) * (positions - below)[:, None]
