"""The mask that `segment` predicted."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from pylorus.report.maps import colours_on_background
from pylorus.slides.formats.tiff_level import tiff_level
from pylorus.slides.pyramid import View
from pylorus.viewer.layers import Layer, class_keys
from pylorus.viewer.layers.shares import FindTissue, shares
from pylorus.viewer.slide_tiles import TILE_PX, Square

_OVERVIEW_PX = 4096


class SegmentationLayer(Layer):
    """The mask has no pyramid: from afar a thinned copy is shown, and close by the file itself."""

    def __init__(self, path: Path, size: tuple[int, int], tissue: FindTissue) -> None:
        self._path, self._size, self._tissue = path, size, tissue
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            named = json.loads(page.description)["classes"]
            self._shape = height, width = page.imagelength, page.imagewidth
            # A power of two, so that it divides a stored tile.
            step = self._step = 2 ** max(
                0, int(np.ceil(np.log2(max(height, width) / _OVERVIEW_PX)))
            )
            self._overview = np.zeros((-(-height // step), -(-width // step)), np.uint8)
            for tile, (*_, top, left, _), _ in page.segments(maxworkers=1):
                assert tile is not None
                part = self._overview[top // step :, left // step :]
                thinned = tile[0, ::step, ::step, 0][: part.shape[0], : part.shape[1]]
                part[: thinned.shape[0], : thinned.shape[1]] = thinned + np.uint8(1)
        self.colours = colours_on_background(
            [name for code, name in named.items() if code != "255"]
        )
        self.palette = list(self.colours.values())

    def paint(self, square: Square) -> np.ndarray:
        cell = self._size[0] / self._shape[1], self._size[1] / self._shape[0]
        if self._step == 1 or square.step > min(self._step / 2, 4) * cell[0]:
            rows, columns = np.multiply(self._overview.shape, self._step)
            return square.sample(self._overview, (columns * cell[0], rows * cell[1]))
        centres = (np.arange(TILE_PX) + 0.5) * square.step
        xs, ys = (((square.box[n] + centres) / cell[n]).astype(int) for n in range(2))
        with tifffile.TiffFile(self._path) as file:
            view = View([tiff_level([file.pages.first], self._shape[::-1])], 1, set())
            cutout = next(view.cutouts([(xs[0], ys[0], xs[-1] + 1, ys[-1] + 1)]))
            part = cutout.render((xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0]))[..., 0]
        # Both the background and "not assessed" are 255, which wraps to clear.
        return part[ys - ys[0]][:, xs - xs[0]] + np.uint8(1)

    def first_legend(self) -> dict[str, Any]:
        return {"classes": class_keys(self.colours), "pending": True}

    def legend(self) -> dict[str, Any]:
        labels, on_tissue = self._overview.astype(np.int16) - 1, None
        if found := self._tissue():
            size = found.mask.shape[::-1]
            on_tissue = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST)[found.mask]
        amounts, note = shares(on_tissue, labels, len(self.palette))
        return {"classes": class_keys(self.colours, amounts), "note": note}
