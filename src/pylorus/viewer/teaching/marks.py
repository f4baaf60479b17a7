"""What is marked on one slide. Its GeoJSON file is the only record, and is written at each change."""

from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

import shapely

from pylorus.core.cache import stamps
from pylorus.core.errors import PylorusError
from pylorus.slides.annotations import NoAnnotations, Region, read_annotations
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.reader import Slide

#: The area of each class, in level-0 pixels. No two overlap, and none is empty.
type Areas = Mapping[str, shapely.Geometry]
NOTHING = shapely.Polygon()
_UNDO_STEPS = 100
_MOST_VERTICES = 2_000_000


class Marks:
    """Until its file is first written, they are those of the user's own `annotation`."""

    def __init__(self, path: Path, annotation: Path | None) -> None:
        self.path, self._annotation = path, annotation
        self.areas: Areas = {}
        #: Lines and points, such as a depth of invasion. They teach nothing, and are kept as they are.
        self._others: list[Region] = []
        self._earlier: deque[Areas] = deque(maxlen=_UNDO_STEPS)
        self._stamp: object = None
        #: Changes whenever the areas do.
        self.revision = 0

    @property
    def last(self) -> Areas | None:
        """What `undo` would bring back."""
        return self._earlier[-1] if self._earlier else None

    def refresh(self, slide: Slide) -> None:
        """Another program may have changed the file, and must not be overwritten or undone."""
        source = self.path if self.path.exists() else self._annotation
        if (stamp := source and stamps(source)) != self._stamp:
            regions = read_regions(source, slide) if source else []
            self.areas, self._stamp = areas_of(regions), stamp
            self._others = [each for each in regions if not each.shape.area]
            self._earlier.clear()
            self.revision += 1

    def change(self, areas: Areas, slide: Slide, colours: Mapping[str, str]) -> None:
        if shapely.get_num_coordinates([NOTHING, *areas.values()]).sum() > _MOST_VERTICES:
            raise PylorusError(f"A slide's marks may have up to {_MOST_VERTICES:,} corners.")
        before = self.areas
        self._write(areas, slide, colours)
        self._earlier.append(before)

    def undo(self, slide: Slide, colours: Mapping[str, str]) -> None:
        if not self._earlier:
            raise PylorusError("There is nothing to undo on this slide.")
        self._write(self._earlier[-1], slide, colours)
        self._earlier.pop()

    def rename(self, old: str, new: str, slide: Slide, colours: Mapping[str, str]) -> None:
        def renamed(areas: Areas) -> Areas:
            return {new if name == old else name: area for name, area in areas.items()}

        self._write(renamed(self.areas), slide, colours)
        self._earlier = deque(map(renamed, self._earlier), _UNDO_STEPS)

    def _write(self, areas: Areas, slide: Slide, colours: Mapping[str, str]) -> None:
        parts = {name: shapely.get_parts(area) for name, area in areas.items()}
        groups = [Objects("annotation", own, [name] * len(own)) for name, own in parts.items()]
        labels = [each.label for each in self._others]
        groups.append(Objects("annotation", [each.shape for each in self._others], labels))
        write_geojson(
            self.path, groups, dict.fromkeys(labels, "#000000") | dict(colours), slide.origin
        )
        self.areas, self._stamp = areas, stamps(self.path)
        self.revision += 1


def painted(areas: Areas, shape: shapely.Geometry, name: str | None) -> Areas:
    """With `shape` given to one class and taken from the others. With no name, it is erased."""
    changed = {
        other: area.difference(shape) if other != name and area.intersects(shape) else area
        for other, area in areas.items()
    }
    if name is not None:
        changed[name] = areas.get(name, NOTHING).union(shape)
    return {other: area for other, area in changed.items() if area.area > 0}


def read_regions(path: Path, slide: Slide) -> list[Region]:
    try:
        return read_annotations(path, slide)
    except NoAnnotations:
        return []


def areas_of(regions: Iterable[Region]) -> Areas:
    """Where regions overlap the smaller wins, as in training."""
    regions = sorted(
        (each for each in regions if each.shape.area), key=lambda each: each.shape.area
    )
    shapes = shapely.make_valid([NOTHING, *(each.shape for each in regions)], method="structure")[
        1:
    ]
    tree, parts = shapely.STRtree(shapes), dict[str, list[shapely.Geometry]]()
    for number, (region, shape) in enumerate(zip(regions, shapes, strict=True)):
        smaller = [shapes[at] for at in tree.query(shape, "intersects") if at < number]
        parts.setdefault(region.label, []).append(shape.difference(joined(smaller)))
    return {name: area for name, own in parts.items() if (area := joined(own)).area > 0}


def joined(shapes: Iterable[shapely.Geometry]) -> shapely.Geometry:
    return shapely.union_all([NOTHING, *shapes])
