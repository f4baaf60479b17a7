"""A slide's map while it is taught: a picture with one pixel for each tile."""

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import shapely

from pylorus.slides.outlines import outline
from pylorus.viewer.teaching.learning import Estimate
from pylorus.viewer.teaching.marks import Areas
from pylorus.viewer.teaching.slide import TaughtTiles


class LiveMap:
    def __init__(self, estimate: Estimate, tiles: TaughtTiles) -> None:
        """A tile that is not yet read takes the class of the nearest that is."""
        from scipy.ndimage import distance_transform_edt

        self._classes, self._tiles = estimate.classes, tiles
        chances, cells = (
            estimate.chances(tiles),
            tuple((tiles.grid.coords // tiles.grid.span).T[::-1]),
        )
        read = np.full([axis.max() + 1 for axis in cells], -1)
        read[cells] = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        nearest = distance_transform_edt(read < 0, return_distances=False, return_indices=True)
        #: For each tile, and over the slide, where -1 is no tissue.
        self.labels = read[tuple(nearest)][cells]
        self._raster = np.full_like(read, -1)
        self._raster[cells] = self.labels

    def describe(self, colours: Mapping[str, str]) -> dict[str, Any]:
        shades = [[*bytes.fromhex(colours[name][1:])[::-1], 255] for name in self._classes]
        picture = cv2.imencode(".png", np.array([*shades, [0] * 4], np.uint8)[self._raster])[1]
        areas = [self._tiles.areas_mm2[self.labels == n].sum() for n in range(len(self._classes))]
        return {
            "picture": f"data:image/png;base64,{base64.b64encode(picture.tobytes()).decode()}",
            "size": [side * self._tiles.grid.span for side in self._raster.shape[::-1]],
            "areas": dict(zip(self._classes, areas, strict=True)),
        }

    def outlines(self) -> Areas:
        scale = (self._tiles.grid.span,) * 2
        each = {name: outline(self._raster == n, scale) for n, name in enumerate(self._classes)}
        return {name: shapely.union_all(own) for name, own in each.items() if len(own)}
