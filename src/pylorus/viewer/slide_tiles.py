"""The squares that the browser lays side by side, at each halving of the slide."""

from collections import deque
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import simplejpeg

from pylorus.slides.formats.source import BACKGROUND, Box, Level, Pixels
from pylorus.slides.images import resize
from pylorus.slides.reader import Slide

TILE_PX = 512
JPEG_QUALITY = 85
_MOST_SHRINK = 4  # of decoded pixels in one step; beyond it, a square is made from its quarters
_DECODED_BYTES = 48 << 20
_JOINED_KEPT = 64
_UNSCANNED_PX = 2048


class Square(NamedTuple):
    """At `level` 0 a pixel is the slide's own; at 1, two of them; at -1, half of one."""

    level: int
    column: int
    row: int

    @property
    def step(self) -> float:
        return 2.0**self.level

    @property
    def box(self) -> Box:
        side = TILE_PX * self.step
        return self.column * side, self.row * side, (self.column + 1) * side, (self.row + 1) * side

    def place(self, points: np.ndarray) -> np.ndarray:
        """Level-0 points in this square's pixels."""
        return (points - self.box[:2]) / self.step

    def sample(self, raster: np.ndarray, extent: tuple[float, float], rim: int = 0) -> np.ndarray:
        """The nearest values of a raster that covers `extent`, with `rim` more pixels all round."""
        centres = (np.arange(-rim, TILE_PX + rim) + 0.5) * self.step
        columns, rows = (
            np.floor((start + centres) * (cells / length)).astype(int)
            for start, cells, length in zip(self.box[:2], raster.shape[::-1], extent, strict=True)
        )
        values = raster.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        values[(rows < 0) | (rows >= raster.shape[0])] = 0
        values[:, (columns < 0) | (columns >= raster.shape[1])] = 0
        return values


class SlideTiles:
    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        width, height = slide.view(1).tile
        # Neighbouring squares share the stored tiles along their edges.
        self._decode = lru_cache(max(1, _DECODED_BYTES // (3 * width * height)))(_decode)
        self._joined: deque[tuple[Square, Pixels]] = deque(maxlen=_JOINED_KEPT)
        shrink = max(slide.size) / _UNSCANNED_PX
        unscanned = slide.unscanned(*(max(1, round(side / shrink)) for side in slide.size))
        self._unscanned = unscanned if unscanned.any() else None

    def pixels(self, square: Square) -> Pixels:
        if square.box[0] >= self.slide.size[0] or square.box[1] >= self.slide.size[1]:
            return np.full((TILE_PX, TILE_PX, 3), BACKGROUND, np.uint8)
        view = self.slide.view(square.step)
        if square.step > _MOST_SHRINK * view.downsample:
            return self._from_quarters(square)
        view.level = replace(view.level, decode=partial(self._decode, view.level))
        pixels = next(view.cutouts([square.box])).render((TILE_PX, TILE_PX))
        if self._unscanned is not None and view.level.downsample > 1:
            pixels[square.sample(self._unscanned, self.slide.size)] = BACKGROUND
        return pixels

    def _from_quarters(self, square: Square) -> Pixels:
        """So that a file with no pyramid is never in memory whole."""
        if (kept := dict(self._joined.copy()).get(square)) is not None:
            return kept
        half, pixels = TILE_PX // 2, np.empty((TILE_PX, TILE_PX, 3), np.uint8)
        for y, x in product(range(2), repeat=2):
            quarter = Square(square.level - 1, 2 * square.column + x, 2 * square.row + y)
            shrunk = resize(self.pixels(quarter), (half, half))
            pixels[y * half :, x * half :][:half, :half] = shrunk
        self._joined.append((square, pixels))
        return pixels


def _decode(level: Level, column: int, row: int, reduction: int) -> Pixels | None:
    return level.decode(column, row, reduction)


def as_jpeg(pixels: Pixels) -> bytes:
    return simplejpeg.encode_jpeg(
        np.ascontiguousarray(pixels), JPEG_QUALITY, colorsubsampling="420"
    )
