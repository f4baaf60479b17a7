"""Outlines for the slices between those that were drawn."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import center_of_mass, distance_transform_edt, shift

from pylorus.viewer.outlining.patch import Patch


def fill_between(drawn: Mapping[int, Patch], shape: tuple[int, ...]) -> dict[int, Patch]:
    """One outline's shape turns into the next one's, while its area follows a smooth curve.

    Blending the shapes alone would make a ball into two cones, with half of its volume.
    """
    indices = sorted(drawn)
    gaps = [(before, after) for before, after in pairwise(indices) if after - before > 1]
    if not gaps:
        return {}
    # This curve never overshoots, so the largest slice stays one that was drawn.
    area_at = PchipInterpolator(indices, [drawn[index].area for index in indices])
    filled = {}
    for before, after in gaps:
        blend = _Blend(drawn[before], drawn[after], shape)
        for index in range(before + 1, after):
            area = int(area_at(index) + 1e-6)
            filled[index] = blend.at((index - before) / (after - before), area)
    return filled


class _Blend:
    """Two outlines' depths, centre on centre, so that they need not overlap on their slices."""

    def __init__(self, first: Patch, second: Patch, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._reach = np.maximum(first.pixels.shape, second.pixels.shape) + 1
        patches = (first, second)
        centres = [np.array(center_of_mass(patch.pixels)) for patch in patches]
        self._centres = [p.corner + centre for p, centre in zip(patches, centres, strict=True)]
        self._depths = list(map(self._depth, patches, centres, strict=True))

    def _depth(self, patch: Patch, centre: np.ndarray) -> np.ndarray:
        """How far inside the outline each pixel is, with the outline's centre in the middle."""
        whole = centre.round().astype(int)
        before = self._reach - whole
        after = 2 * self._reach + 1 - before - patch.pixels.shape
        inside = np.pad(patch.pixels, np.c_[before, after])
        depth = np.where(
            inside, distance_transform_edt(inside) - 0.5, 0.5 - distance_transform_edt(~inside)
        )
        return shift(depth, whole - centre, order=1, mode="nearest")

    def at(self, share: float, area: int) -> Patch:
        """The `area` deepest pixels, that share of the way from the first to the second."""
        centre, depth = (
            (1 - share) * first + share * second for first, second in (self._centres, self._depths)
        )
        whole = centre.round().astype(int)
        depth = shift(depth, centre - whole, order=1, mode="nearest")
        corner = whole - self._reach
        start = np.maximum(corner, 0)
        stop = np.minimum(corner + depth.shape, self._shape)
        depth = depth[tuple(map(slice, start - corner, stop - corner, strict=True))]
        deepest = np.argpartition(-depth, min(area, depth.size) - 1, axis=None)[:area]
        plane = np.zeros(self._shape, bool)
        plane[tuple(map(slice, start, stop, strict=True))].flat[deepest] = True
        return Patch.of(plane)
