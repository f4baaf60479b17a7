"""Cutting regions out of a pyramid of stored tiles, decoding each tile once."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from pylorus.core.progress import pulse
from pylorus.slides.formats.source import BACKGROUND, Box, CorruptTile, Level, Pixels
from pylorus.slides.images import resize

_NEAR_ENOUGH = 1.03  # 0.2527 um halved must still serve a request for 0.5 um
_KEPT_BYTES = 256 << 20


class StoredTile:
    """Decoded by the first thread that needs it, and freed with the last region that does."""

    def __init__(self, view: View, column: int, row: int) -> None:
        self.view, self.column, self.row = view, column, row
        self.corrupt = False
        self._lock = threading.Lock()
        self._decoded = False
        self._pixels: Pixels | None = None

    def pixels(self) -> Pixels | None:
        with self._lock:
            if not self._decoded:
                try:
                    self._pixels = self.view.decode(self.column, self.row)
                except CorruptTile:
                    self.corrupt = True
                self._decoded = True
            return self._pixels


@dataclass(frozen=True)
class Cutout:
    """A region that is planned and not yet decoded."""

    view: View
    box: tuple[int, int, int, int]  # in the view's pixels
    tiles: list[StoredTile]

    def render(self, size: tuple[int, int]) -> Pixels:
        pulse()
        left, top, right, bottom = self.box
        canvas = np.full((bottom - top, right - left, 3), BACKGROUND, np.uint8)
        # Stored tiles are padded past the slide's edge, often with black.
        right, bottom = min(right, self.view.size[0]), min(bottom, self.view.size[1])
        for tile in self.tiles:
            if (pixels := tile.pixels()) is not None:
                x, y = tile.column * self.view.tile[0], tile.row * self.view.tile[1]
                x0, y0 = max(left, x), max(top, y)
                part = pixels[y0 - y : bottom - y, x0 - x : right - x]
                canvas[y0 - top :, x0 - left :][: part.shape[0], : part.shape[1]] = part
        return resize(canvas, size)

    @property
    def corrupt(self) -> bool:
        """Known once rendered."""
        return any(tile.corrupt for tile in self.tiles)


class View:
    """The level, and the reduction within it, that gives a scale for the least decoding."""

    def __init__(self, levels: Sequence[Level], downsample: float, lost: set[Box]) -> None:
        most = max(1, downsample) * _NEAR_ENOUGH
        *self._finer, self.level = [level for level in levels if level.downsample <= most]
        width, height = self.level.tile
        self.reduction = max(
            factor
            for factor in self.level.reductions
            if self.level.downsample * factor <= most and width % factor == height % factor == 0
        )
        self.downsample = self.level.downsample * self.reduction
        self.tile = width // self.reduction, height // self.reduction
        self.size = [max(1, side // self.reduction) for side in self.level.size]
        self._lost = lost

    def decode(self, column: int, row: int) -> Pixels | None:
        width, height = (side * self.downsample for side in self.tile)
        box = column * width, row * height, (column + 1) * width, (row + 1) * height
        levels = *self._finer, self.level
        absent = [level.absent_tiles(box) for level in levels if level.unscanned is not None]
        if levels[0].unscanned is not None and absent[0].all():
            return None
        # A tile that was shrunk from absent ones shows whatever its writer put in their place.
        if not any(tiles.any() for tiles in absent):
            try:
                return self.level.decode(column, row, self.reduction)
            except CorruptTile:
                if not self._finer:
                    self._lost.add(box)
                    raise
        # A coarse tile covers millimetres of tissue, which a finer level still holds.
        cutout = next(View(self._finer, self.downsample, self._lost).cutouts([box]))
        pixels = cutout.render(self.tile)
        if cutout.tiles and all(tile.corrupt for tile in cutout.tiles):
            raise CorruptTile
        return pixels

    def cutouts(self, boxes: Sequence[Box] | np.ndarray) -> Iterator[Cutout]:
        """In the order given. Regions share the stored tiles that they have in common."""
        edges = np.floor(np.reshape(boxes, (-1, 4)) / self.downsample + 0.5).astype(np.int64)
        edges[:, 2:] = np.maximum(edges[:, 2:], edges[:, :2] + 1)
        first = np.maximum(edges[:, :2], 0) // self.tile
        ends = (np.minimum(edges[:, 2:], self.size) - 1) // self.tile + 1
        ends = np.where(edges[:, :2] < self.size, np.maximum(ends, first), first)
        spans = np.hstack([first, ends])
        last_use = np.zeros(ends.max(axis=0, initial=0), np.int32)
        for index, (column, row, end_column, end_row) in enumerate(spans):
            last_use[column:end_column, row:end_row] = index
        # Strips span the slide, so dropping one would mean decoding it again for every region.
        strips = self.tile[0] >= self.size[0]
        room = np.inf if strips else _KEPT_BYTES // (3 * self.tile[0] * self.tile[1])
        kept: dict[tuple[int, int], StoredTile] = {}
        for index, span in enumerate(spans):
            column, row, end_column, end_row = span.tolist()
            tiles = []
            for key in product(range(column, end_column), range(row, end_row)):
                tiles.append(kept.pop(key) if key in kept else StoredTile(self, *key))
                if last_use[key] > index and len(kept) < room:
                    kept[key] = tiles[-1]
            yield Cutout(self, tuple(edges[index].tolist()), tiles)
