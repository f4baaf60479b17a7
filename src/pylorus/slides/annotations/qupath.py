"""QuPath's GeoJSON, from 0.2 on. Coordinates start at the corner of the scanned area."""

import gzip
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import shapely
from shapely.geometry import shape as from_geojson

from pylorus.core.errors import InputError
from pylorus.slides.annotations.regions import MOST_BYTES, Region, Role
from pylorus.slides.annotations.shapes import mended

ENDINGS = (".geojson", ".json", ".gz", ".zip")
# Each kind under the names that QuPath has used. As in QuPath, any other is an annotation.
_KINDS = {
    **dict.fromkeys(("cell", "PathCellObject"), "cell"),
    **dict.fromkeys(("detection", "PathDetectionObject"), "detection"),
    **dict.fromkeys(("tile", "PathTileObject"), "tile"),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), "core"),
    **dict.fromkeys(("root", "PathRootObject"), "root"),
}

Feature = dict[str, Any]


def read_qupath_regions(path: Path, largest_nucleus: float) -> list[Region]:
    """What was drawn. Detected objects stand in only where no area was given a class by hand.

    `largest_nucleus` is an area in the file's units, below which a detection is not a region.
    """
    objects = _objects(path)
    drawn = [*objects["core"], *objects["annotation"]]
    regions = _regions(path, drawn)
    areas = [each for each in regions if each.shape.area and each.role == "drawn"]
    if any(each.label and not each.label.endswith("*") for each in areas):
        return regions
    classed = {
        kind: _regions(path, [each for each in objects[kind] if _label(each)])
        for kind in ("tile", "detection", *([] if areas else ["cell"]))
    }
    patches = classed["tile"] + [r for r in classed["detection"] if r.shape.area > largest_nucleus]
    if patches:
        # An outline with no class is the one that they were detected in.
        return [_as_frame(r) if r.shape.area and not r.label else r for r in regions] + patches
    cells = [] if areas else classed["detection"] + classed["cell"]
    if not (regions or cells) and any(objects[kind] for kind in classed):
        raise InputError(
            f"{path.name} holds only detections that have no class. Export its annotations."
        )
    return regions + cells


def read_qupath_nuclei(path: Path, largest_nucleus: float) -> list[Region]:
    """Detected nuclei, and those added by hand, but not the regions around them."""
    objects = _objects(path)
    cells = [c | {"geometry": c.get("nucleusGeometry") or c["geometry"]} for c in objects["cell"]]
    detected = _regions(path, cells + objects["detection"], same_class_may_repeat=False)
    drawn = _regions(path, objects["annotation"], same_class_may_repeat=False)
    parts = [replace(r, shape=part) for r in drawn for part in shapely.get_parts(r.shape)]
    small = [r for r in parts if r.role == "drawn" and r.shape.area <= largest_nucleus]
    if not detected:
        return small
    # A point on a detection is there to teach QuPath's classifier, and is not a second nucleus.
    tree = shapely.STRtree([each.shape for each in detected])
    return detected + [r for r in small if not tree.query(r.shape.centroid, "intersects").size]


def _objects(path: Path) -> dict[str, list[Feature]]:
    objects = defaultdict(list)
    for feature in _flattened(_loaded(path)):
        properties = feature["properties"]
        names = (*map(properties.get, ("objectType", "object_type", "type")), feature.get("id"))
        kind = next((_KINDS[name] for name in map(str, names) if name in _KINDS), "annotation")
        if feature["geometry"]:  # The root's is null or {}.
            objects[kind].append(feature | {"kind": kind})
    return objects


def _loaded(path: Path) -> Any:
    def parsed(file: IO[bytes] | gzip.GzipFile) -> Any:
        text = file.read(MOST_BYTES)
        if file.read(1):
            raise InputError(f"{path.name} unpacks to over 1 GB. Export its annotations alone.")
        return json.loads(text)

    if path.suffix.lower() != ".zip":
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return parsed(file)
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith("json") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path.name} must hold one GeoJSON file, and has {len(names)}.")
        with archive.open(names[0]) as packed:
            return parsed(packed)


def _flattened(content: Any) -> Iterator[Feature]:
    """Every feature of a list, a collection or a hierarchy, with a geometry and properties."""
    if isinstance(content, list):
        for item in content:
            yield from _flattened(item)
    elif "features" in content or "root" in content:
        yield from _flattened(content.get("features", content.get("root")))
    elif content["type"] == "Feature":
        properties = content.get("properties") or {}
        yield {"geometry": None, **content, "properties": properties}
        yield from _flattened(properties.get("childObjects") or properties.get("children") or [])
    else:
        yield {"geometry": content, "properties": {}}


def _regions(
    path: Path, features: Iterable[Feature], same_class_may_repeat: bool = True
) -> list[Region]:
    # By region, so that one which is exported both alone and as a child counts once.
    planes: dict[Region, tuple[int, int]] = {}
    for feature in features:
        properties, plane = feature["properties"], feature["geometry"].get("plane") or {}
        colour = _colour(_classification(feature)) or _colour(properties)
        name, label = str(properties.get("name") or ""), _label(feature)
        for shape in _parts(shapely.force_2d(from_geojson(feature["geometry"]))):
            region = Region(shape, label, name, colour, _role(feature, label))
            planes[region] = plane.get("z", 0), plane.get("t", 0)
    if len(set(planes.values())) > 1:
        _refuse_clashing_planes(path, planes, same_class_may_repeat)
    return list(planes)


def _parts(shape: shapely.Geometry) -> Iterator[shapely.Geometry]:
    """Merged areas are parted, since each part's own size decides which of two is the inner."""
    if shape.geom_type in ("MultiPolygon", "GeometryCollection"):
        for part in shape.geoms:
            yield from _parts(part)
    else:
        yield shape


def _refuse_clashing_planes(
    path: Path, planes: dict[Region, tuple[int, int]], same_class_may_repeat: bool
) -> None:
    """Focal planes show the same tissue, so their objects are used together if they agree."""
    regions = [region for region in planes if region.role == "drawn"]
    shapes = mended([region.shape for region in regions])
    for first, second in shapely.STRtree(shapes).query(shapes, "intersects").T:
        one, other = regions[first], regions[second]
        if planes[one] != planes[other] and not (
            same_class_may_repeat and one.label == other.label
        ):
            raise InputError(
                f"{path.name} has objects that overlap on different z-slices or time points. "
                "Export those of one plane."
            )


def _role(feature: Feature, label: str) -> Role:
    if feature["properties"].get("isMissing") is True:
        return "missing core"
    return "frame" if label == "Region*" or (feature["kind"] == "core" and not label) else "drawn"


def _as_frame(region: Region) -> Region:
    return replace(region, role="frame") if region.role == "drawn" else region


def _classification(feature: Feature) -> dict[str, Any]:
    kind = feature["properties"].get("classification") or {}
    if isinstance(kind, dict):
        return kind
    return {"names": kind} if isinstance(kind, list) else {"name": kind}


def _label(feature: Feature) -> str:
    """A derived class is written as QuPath shows it: `Tumor: Positive`."""
    kind = _classification(feature)
    label = str(kind.get("name") or ": ".join(kind.get("names", []))).strip()
    return "" if label == "Unclassified" else label


def _colour(owner: dict[str, Any]) -> str:
    colour = owner.get("color", owner.get("colorRGB"))
    if isinstance(colour, int):
        return f"#{colour & 0xFFFFFF:06x}"
    return "#" + bytes(colour[:3]).hex() if isinstance(colour, list) else ""
