"""Nuclei: dots from afar, and their own outlines from close by."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from pylorus.slides.reader import Slide
from pylorus.viewer.layers import Layer, class_keys
from pylorus.viewer.once import once
from pylorus.viewer.slide_tiles import TILE_PX, Square

# Okabe and Ito's again, but without the pink that H&E would hide.
_COLOURS = "#d55e00", "#f0e442", "#56b4e9", "#009e73", "#0072b2", "#e69f00", "#000000"
_OUTLINED_MPP = 0.75
_WIDEST_UM = 30
_USUAL_RADIUS_UM = 3
_BITS = 4  # of OpenCV's fractions of a pixel
_BLOCK_BYTES = 1 << 24


class NucleiLayer(Layer):
    def __init__(
        self, table: Path, outlines: Path | None, model: Mapping[str, Sequence[str]], slide: Slide
    ):
        """`model` has its `classes`, and those of them that count as `lymphocytes`."""
        classes, self._lymphocytes = model.get("classes", ()), model.get("lymphocytes", ())
        rows = pd.read_csv(
            table, dtype={"class": "category"}, keep_default_na=False, na_values={"area_um2": [""]}
        )
        names = list(dict.fromkeys([*classes, *rows["class"].cat.categories]))
        self.colours = dict(zip(names, cycle(_COLOURS), strict=False))
        self.palette = list(self.colours.values())
        self.mpp, self.origin, self._outlines = slide.mpp, slide.origin, outlines
        # From top to bottom, so that a square's band of the slide is one slice.
        self._order = rows["y"].to_numpy(np.float32).argsort()
        self._x, self._y, self._areas = (
            rows[name].to_numpy(np.float32)[self._order] for name in ("x", "y", "area_um2")
        )
        codes = rows["class"].cat.set_categories(names).cat.codes.to_numpy()
        self._values = (codes[self._order] + 1).astype(np.uint8)
        self._lines = once(partial(_line_starts, outlines, len(rows)))

    def legend(self) -> dict[str, Any]:
        counts = np.bincount(self._values, minlength=len(self.palette) + 1)[1:]
        keys, counted = (
            class_keys(self.colours, [f"{n:,}" for n in counts]),
            " and ".join(self._lymphocytes),
        )
        return {
            "classes": keys,
            "note": counted and f"The results count {counted} nuclei as lymphocytes.",
        }

    def paint(self, square: Square) -> np.ndarray:
        near, mpp = self._near(square), self.mpp * square.step
        centres = square.place(np.column_stack([self._x[near], self._y[near]]))
        canvas = np.zeros((TILE_PX, TILE_PX), np.uint8)
        if mpp > _USUAL_RADIUS_UM:
            inside = ((centres >= 0) & (centres < TILE_PX)).all(axis=1)
            columns, rows = centres[inside].astype(int).T
            canvas[rows, columns] = self._values[near[inside]]
            return canvas
        values, width = self._values[near].tolist(), 2 if mpp < 0.4 else 1
        if mpp <= _OUTLINED_MPP and (rings := self._rings(near)):
            for ring, value in zip(rings, values, strict=True):
                cv2.polylines(canvas, [_fixed(square.place(ring))], True, value, width, shift=_BITS)
            return canvas
        radii = np.nan_to_num(np.sqrt(self._areas[near] / np.pi), nan=_USUAL_RADIUS_UM) / mpp
        # Further out, a ring would be all line: a dot of half the size leaves the tissue in sight.
        radii, width = (radii, width) if mpp <= _OUTLINED_MPP else (radii / 2, cv2.FILLED)
        for centre, radius, value in zip(_fixed(centres).tolist(), radii, values, strict=True):
            cv2.circle(canvas, centre, round(radius * 2**_BITS), value, width, shift=_BITS)
        return canvas

    def _near(self, square: Square) -> np.ndarray:
        reach = _WIDEST_UM / self.mpp
        left, top, right, bottom = square.box
        start, stop = self._y.searchsorted(np.array([top - reach, bottom + reach], np.float32))
        band = self._x[start:stop]
        return start + np.flatnonzero((band >= left - reach) & (band <= right + reach))

    def _rings(self, near: np.ndarray) -> list[np.ndarray]:
        """None at all unless each is by its centre, since the table may have been sorted."""
        if not self._outlines or (lines := self._lines()) is None:
            return []
        rings = []
        with self._outlines.open("rb") as file:
            for start in lines[self._order[near]].tolist():
                file.seek(start)
                shape = json.loads(file.readline().rstrip(b",\r\n"))["geometry"]
                ring = shape["coordinates"][0]
                rings.append(np.add(ring if shape["type"] == "Polygon" else ring[0], self.origin))
        corners = np.reshape([ring[0] for ring in rings], (-1, 2))
        away = np.hypot(corners[:, 0] - self._x[near], corners[:, 1] - self._y[near])
        return rings if (away * self.mpp <= _WIDEST_UM).all() else []


def _fixed(points: np.ndarray) -> np.ndarray:
    """OpenCV counts from the centre of a pixel."""
    return ((points - 0.5) * 2**_BITS).round().astype(np.int32)


def _line_starts(path: Path | None, count: int) -> np.ndarray | None:
    """Our GeoJSON has a line for each row of the table. One saved again by QuPath has not."""
    if path is None:
        return None
    ends = []
    with path.open("rb") as file:
        for number, block in enumerate(iter(partial(file.read, _BLOCK_BYTES), b"")):
            ends.append(
                np.flatnonzero(np.frombuffer(block, np.uint8) == 10) + number * _BLOCK_BYTES
            )
    starts = np.concatenate([np.empty(0, int), *ends])[:-2] + 1
    return starts if len(starts) == count else None
