"""One CT, upright, with its outlines and the cube that a model is given."""

from typing import Any

import numpy as np

from pylorus.core.options import CtOptions
from pylorus.ct.cube import cube_sides, cut_cube
from pylorus.ct.lesion import read_lesions
from pylorus.ct.measures import Cube
from pylorus.ct.preview import WINDOWS, as_integers, caption, suited_window
from pylorus.viewer.folder import Folder
from pylorus.viewer.sources import Viewable


class Scan:
    """Axes run from foot to head, from front to back, and from the patient's right to left."""

    def __init__(self, folder: Folder, source: Viewable) -> None:
        files = folder.moved.files(source)
        masks = ["mask", *["mask2"] * ("mask2" in files and files["mask2"].exists())]
        self._readings = [
            each.upright() for each in read_lesions(source.cells | files, CtOptions(), *masks)
        ]
        self._lesion = self._readings[0]
        cubes = folder.setting("cube")
        self._cube, self._is_used = (
            Cube.parse(cubes[0], "the model") if cubes else Cube(),
            bool(cubes),
        )

    def describe(self) -> dict[str, Any]:
        lesion, ct = self._lesion, self._lesion.ct
        axis, largest = lesion.slice_axis, lesion.key_slices[1]
        box = lesion.on_slices(lesion.key_slices).box
        centre = np.array([(part.start + part.stop) / 2 for part in box])
        half = cube_sides(box, ct.spacing, self._cube.margin_mm) / 2
        inside = lesion.mask[lesion.box]
        areas = [inside.sum(tuple({0, 1, 2} - {each})) for each in range(3)]
        return {
            "shape": ct.voxels.shape,
            "spacing": ct.spacing,
            "axis": axis,
            "outlined": [
                np.flatnonzero(a) + part.start for a, part in zip(areas, lesion.box, strict=True)
            ],
            "largest": [a.argmax() + part.start for a, part in zip(areas, lesion.box, strict=True)],
            "readings": len(self._readings),
            "windows": WINDOWS,
            "window": suited_window(ct.voxels.take(largest, axis), lesion.mask.take(largest, axis)),
            "cube": {"from": centre - half, "to": centre + half, "size": self._cube.size}
            | {"used": self._is_used},
            "caption": caption(lesion),
        }

    def slice(self, axis: int, index: int) -> bytes:
        """Hounsfield units as 16-bit integers, then a byte for each pixel with a bit per outline."""
        where = (slice(None),) * axis + (index,)
        marks = sum(each.mask[where].astype(np.uint8) << n for n, each in enumerate(self._readings))
        return as_integers(self._lesion.ct.voxels[where]) + np.asarray(marks, np.uint8).tobytes()

    def cube(self) -> bytes:
        return as_integers(cut_cube(self._lesion, self._cube.size, self._cube.margin_mm))
