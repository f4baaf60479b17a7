"""ImageScope's XML, and that of the tools which imitate it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import openslide
import shapely

from pylorus.slides.annotations.regions import IGNORE, Region
from pylorus.slides.annotations.shapes import MEETING_SHARE, ellipse, stroke_length, through, vertex

_FREEHAND, _RECTANGLE, _ELLIPSE, _COUNTER = "0", "1", "2", "5"
_ANALYSIS_LAYER = "3"
_NUMBERED_LAYER = re.compile(r"Layer \d+")


def read_imagescope(root: Element) -> Iterator[Region]:
    layers = [layer for layer in root.iter("Annotation") if layer.find(".//Region") is not None]
    # An analysis copies the regions that it ran on into a layer of its own.
    drawn = [layer for layer in layers if layer.get("Type") != _ANALYSIS_LAYER]
    for layer in drawn or layers:
        yield from _layer(layer)


def onto_leica_scan(points: np.ndarray, slide: Path) -> np.ndarray:
    """ImageScope shows only the scanned part of a Leica SCN slide, a quarter turn clockwise."""
    if slide.is_dir() or openslide.OpenSlide.detect_format(slide) != "leica":
        return points
    with openslide.OpenSlide(slide) as opened:
        left, top, width, height = (
            int(opened.properties[f"openslide.bounds-{key}"])
            for key in ("x", "y", "width", "height")
        )
    turned = np.column_stack([left + points[:, 1], top + height - points[:, 0]])

    def on_scan(placed: np.ndarray) -> int:
        return shapely.intersects_xy(
            shapely.box(left, top, left + width, top + height), placed
        ).sum()

    # Scripts write this format too, in OpenSlide's own pixels.
    return points if on_scan(points) > on_scan(turned) else turned


def _layer(layer: Element) -> Iterator[Region]:
    colour = "#" + (int(layer.get("LineColor", 0)) & 0xFFFFFF).to_bytes(3, "little").hex()
    name, items = layer.get("Name", ""), list(layer.iter("Region"))
    drawn, holes = (
        _shapes([item for item in items if (item.get("NegativeROA") == "1") == negative])
        for negative in (False, True)
    )
    tree = shapely.STRtree([hole for hole, _ in holes])
    idle = set(range(len(holes)))
    for shape, text in drawn:
        # A region drawn inside a hole is an island, and stays. A ruler keeps its length.
        near = tree.query(shape, "intersects") if shape.area else []
        cuts = [n for n in near if not holes[n][0].covers(shape)]
        idle -= set(cuts)
        if cuts:
            shape = shape.difference(shapely.union_all(tree.geometries[cuts]))
        label = text if text and _NUMBERED_LAYER.fullmatch(name) else name
        yield Region(shape, label, text, colour)
    # With nothing around it in its own layer, the negative pen still means "not this".
    yield from (Region(holes[n][0], IGNORE) for n in sorted(idle))


def _shapes(items: list[Element]) -> list[tuple[shapely.Geometry, str]]:
    """The vertices decide the shape: writers agree on `Type` only where there are two of them."""
    shapes = {}
    strokes: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for number, item in enumerate(items):
        points = np.array([vertex(each) for each in item.iter("Vertex")]).reshape(-1, 2)
        kind = item.get("Type", _FREEHAND)
        if len(points) == 2 and kind == _RECTANGLE:
            shapes[number] = shapely.MultiPoint(points).envelope
        elif len(points) == 2 and kind == _ELLIPSE:
            shapes[number] = ellipse(points.mean(0), np.ptp(points, axis=0) / 2)
        elif kind == _COUNTER and item.get("GeoShape", "Points") == "Points":
            shapes[number] = shapely.MultiPoint(points)
        elif kind == _FREEHAND and len(points) > 2 and (points[0] != points[-1]).any():
            strokes[_text(item)][number] = points
        else:
            shapes[number] = through(points)
    for own in strokes.values():
        numbers = list(own)
        shapes |= {numbers[first]: through(points) for first, points in _joined([*own.values()])}
    return [(shapes[number], _text(items[number])) for number in sorted(shapes)]


def _text(item: Element) -> str:
    """What was typed in the region's Text column, or else in its Description."""
    described = item.find("Attributes/Attribute[@Name='1']")
    texts = item.get("Text", ""), "" if described is None else described.get("Value", "")
    return next((text for text in map(str.strip, texts) if text not in ("", "null")), "")


def _joined(strokes: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Strokes that lead from one to the next and back to the first are one outline.

    The pen is lifted to pan. Closed one by one, such strokes would lose all that lies between.
    Each outline comes with the position of its first stroke.
    """
    from scipy.spatial import KDTree

    ends = np.concatenate([stroke[[0, -1]] for stroke in strokes])  # stroke n has 2n and 2n + 1
    gaps, nearest = KDTree(ends).query(ends, 2)
    others = np.where(nearest[:, 0] == np.arange(len(ends)), nearest[:, 1], nearest[:, 0])
    reach = np.repeat([MEETING_SHARE * stroke_length(stroke) for stroke in strokes], 2)
    is_mutual = others[others] == np.arange(len(ends))
    meets = is_mutual & (gaps[:, 1] <= np.maximum(reach, reach[others]))
    left = set(range(len(strokes)))
    for first in range(len(strokes)):
        chain, entry = {}, 2 * first
        while entry // 2 in left:
            left.remove(entry // 2)
            chain[entry // 2] = strokes[entry // 2][:: -1 if entry % 2 else 1]
            entry = others[entry ^ 1] if meets[entry ^ 1] else -1
        if chain and entry == 2 * first:
            yield first, np.concatenate([*chain.values()])
        else:
            yield from chain.items()
