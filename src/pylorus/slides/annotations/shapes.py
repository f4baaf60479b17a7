"""Shapes from the vertices that viewers write."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.affinity import scale

Points = Sequence[tuple[float, float]] | np.ndarray
#: Two ends of freehand strokes meet if they are within this share of a stroke's length.
MEETING_SHARE = 0.05


def mended(shape: shapely.Geometry) -> shapely.Geometry:
    """A valid shape. Both lobes of an outline that crosses itself stay."""
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def vertex(element: Element) -> tuple[float, float]:
    # ASAP and ImageScope write decimal commas where the computer's language has them.
    x, y = (float(element.attrib[axis].replace(",", ".")) for axis in "XY")
    return x, y


def through(points: Points, closed: bool = True) -> shapely.Geometry:
    """A point, a line or, if `closed` and the vertices enclose anything, an area."""
    if len(points) < 2:
        return shapely.MultiPoint(points)
    if closed and len(points) > 2 and (area := mended(shapely.Polygon(points))).area:
        return area
    return shapely.LineString(points)


def ellipse(centre: Any, radii: Any) -> shapely.Geometry:
    return scale(shapely.Point(centre).buffer(1, quad_segs=32), *radii)


def stroke_length(points: Points) -> float:
    return float(np.hypot(*np.diff(points, axis=0).T).sum())
