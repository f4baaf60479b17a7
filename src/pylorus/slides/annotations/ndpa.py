"""NDP.view's annotations, in nanometres from the centre of the glass."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
import tifffile

from pylorus.core.errors import InputError
from pylorus.slides.annotations.regions import Region
from pylorus.slides.annotations.shapes import MEETING_SHARE, ellipse, stroke_length, through

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

_OFFSET_TAGS = (65422, 65423)  # from the centre of the glass to the centre of the scan


def read_ndpa(root: Element) -> Iterator[Region]:
    for view in root.iter("ndpviewstate"):
        title = view.findtext("title", "").strip()
        for item in view.iter("annotation"):
            yield Region(_shape(item), "", title, item.get("color", "").lower())


def ndpi_frame(path: Path, slide: Slide) -> tuple[np.ndarray, np.ndarray]:
    """Pixels per nanometre across and down, and the pixel at the centre of the glass.

    NDP.view goes by the file's two scales, which differ a little, whatever `mpp` the user gives.
    """
    try:
        with tifffile.TiffFile(slide.path) as file:
            page = file.pages.first
            offset = np.array([page.tags[tag].value for tag in _OFFSET_TAGS])
            per_nm = np.full(2, 1 / (1000 * slide.mpp))
            if page.resolutionunit == tifffile.RESUNIT.CENTIMETER:
                per_nm = np.divide(page.resolution, 1e7)
    except KeyError, IsADirectoryError, tifffile.TiffFileError:
        raise InputError(
            f"{path.name} can only be placed on the NDPI slide that it was drawn on, "
            f"and {slide.path.name} is not one."
        ) from None
    return per_nm, np.divide(slide.size, 2) - offset * per_nm


def _shape(item: Element) -> shapely.Geometry:
    if points := [_place(point) for point in item.iter("point")]:
        # An outline drawn with the line tool is still an outline.
        is_loop = math.dist(points[0], points[-1]) <= MEETING_SHARE * stroke_length(points)
        return through(points, closed=item.findtext("closed") != "0" or is_loop)
    if item.find("radius") is not None:
        return ellipse(_place(item), [float(item.findtext("radius", ""))] * 2)
    if item.find("x1") is not None:  # A pointer or a ruler.
        return shapely.LineString([_place(item, "1"), _place(item, "2")])
    return shapely.MultiPoint([] if item.find("x") is None else [_place(item)])


def _place(element: Any, suffix: str = "") -> tuple[float, float]:
    return float(element.findtext(f"x{suffix}")), float(element.findtext(f"y{suffix}"))
