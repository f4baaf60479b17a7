"""ASAP's XML, in level-0 pixels."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from pylorus.slides.annotations.regions import Region
from pylorus.slides.annotations.shapes import Points, through, vertex

_NUMBERED = re.compile(r"(Annotation)?[ _]*\d*")
_SPLINE_STEPS = 8


def read_asap(root: Element) -> Iterator[Region]:
    for item in root.iter("Annotation"):
        corners = sorted(item.iter("Coordinate"), key=lambda at: int(at.get("Order", 0)))
        points = [vertex(corner) for corner in corners]
        match item.get("Type"):
            case "Dot" | "PointSet":
                shape = shapely.MultiPoint(points)
            case "Spline":
                shape = through(_closed_spline(points))
            case "Rectangle" if len(points) == 2:
                shape = shapely.MultiPoint(points).envelope
            case kind:
                shape = through(points, closed=kind != "Measurement")
        name, colour = item.get("Name", ""), item.get("Color", "").lower()
        group = item.get("PartOfGroup", "None")
        if group in ("None", ""):
            # A name that ASAP gave is only a number, and then the colour is the class.
            group = colour if _NUMBERED.fullmatch(name) else ""
        yield Region(shape, group, name, colour)


def _closed_spline(points: Points) -> Points:
    """The centripetal Catmull-Rom curve that ASAP shows through the clicked points."""
    knots = np.reshape(points, (-1, 2))
    knots = knots[(knots != np.roll(knots, 1, 0)).any(1)]
    if len(knots) < 3:
        return points
    chords = np.roll(knots, -1, 0) - knots
    spans = np.sqrt(np.hypot(*chords.T))[:, None]
    slopes, earlier_spans = chords / spans, np.roll(spans, 1, 0)
    tangents = (np.roll(slopes, 1, 0) * spans + slopes * earlier_spans) / (spans + earlier_spans)
    leaving, arriving = tangents * spans, np.roll(tangents, -1, 0) * spans
    t = np.arange(_SPLINE_STEPS)[:, None, None] / _SPLINE_STEPS
    curve = knots + chords * t**2 * (3 - 2 * t) + t * (1 - t) * (leaving * (1 - t) - arriving * t)
    return curve.swapaxes(0, 1).reshape(-1, 2)
