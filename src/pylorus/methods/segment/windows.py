"""The overlapping windows through which the network sees a slide or an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from pylorus.core.errors import InputError
from pylorus.core.settings import Frozen
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import MAX_POSITIONS, TileGrid, covered_share

CELLS = 4  # along a window's side; neighbouring windows share one
_SLIDE_UM, _SLIDE_PX = 512, 256


class Window(Frozen):
    """Unless `scaled`, the images' own pixels stand in for microns."""

    width_um: float = Field(gt=0)
    size_px: int
    scaled: bool

    @classmethod
    def suiting(
        cls,
        images: Sequence[tuple[int, float]],
        scaled: bool,
        width_um: float | None,
        size_px: int | None,
    ) -> Self:
        """`images` gives each one's shorter side and mpp, and is empty for a cohort with slides."""
        if not images:
            return cls(width_um=width_um or _SLIDE_UM, size_px=size_px or _SLIDE_PX, scaled=True)
        side, mpp = np.median(images, axis=0)
        width = width_um or min(side, max(_SLIDE_PX, size_px or 0)) * mpp
        own = np.clip(round(width / mpp / 32) * 32, 64, _SLIDE_PX)
        return cls(width_um=float(width), size_px=size_px or int(own), scaled=scaled)


def as_windowed(opened: OpenInput, scaled: bool) -> OpenInput:
    return opened.for_model(scaled, stand_in_mpp=1).as_slide()


@dataclass(frozen=True)
class Plan:
    """Where one input's windows lie."""

    grid: TileGrid
    tissue: np.ndarray  # the clean tissue, at any scale; all of an image counts
    size: tuple[int, int]
    cell_px: int  # a cell's side in the result: an image's own pixels, but a slide's as seen

    @classmethod
    def of(cls, view: OpenInput, window: Window) -> Self:
        item, slide = view.item, view.slide
        cell = max(1, round(window.width_um / slide.mpp / CELLS))
        span, stride = cell * CELLS, cell * (CELLS - 1)
        xs, ys = (np.arange(0, max(1, side - cell), stride) for side in slide.size)
        if len(xs) * len(ys) > MAX_POSITIONS:
            raise InputError(f"{item.path.name} needs too many windows: raise --tile-um.")
        is_slide = item.kind == "slide"
        tissue = view.tissue().mask if is_slide else np.ones((1, 1), bool)
        rows, columns = np.nonzero(covered_share(tissue, slide.size, xs, ys, span))
        grid = TileGrid(np.column_stack([xs[columns], ys[rows]]), span, window.size_px, stride)
        cell_px = min(cell, window.size_px // CELLS) if is_slide else cell
        return cls(grid, tissue, slide.size, cell_px)

    @property
    def cell(self) -> int:
        """A cell's side in level-0 pixels."""
        return self.grid.span // CELLS

    def is_tissue(self, x: int, y: int, span: int, size: int) -> np.ndarray:
        """For each of `size` x `size` pixels over this square. Nothing past the edge is tissue."""
        offsets = (np.arange(size) + 0.5) * span / size
        across, down = (x + offsets) / self.size[0], (y + offsets) / self.size[1]
        rows, columns = (
            np.minimum(share * count, count - 1).astype(int)
            for share, count in zip((down, across), self.tissue.shape, strict=True)
        )
        return self.tissue[np.ix_(rows, columns)] & (down < 1)[:, None] & (across < 1)
