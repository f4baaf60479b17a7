"""From an annotation file to valid, classified regions on its slide."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from defusedxml import ElementTree

from pylorus.core.errors import InputError, listing
from pylorus.slides.annotations import qupath
from pylorus.slides.annotations.asap import read_asap
from pylorus.slides.annotations.imagescope import onto_leica_scan, read_imagescope
from pylorus.slides.annotations.masks import read_mask
from pylorus.slides.annotations.ndpa import ndpi_frame, read_ndpa
from pylorus.slides.annotations.regions import (
    IGNORE,
    MOST_BYTES,
    UNCLASSIFIED,
    AnnotationRules,
    Region,
)
from pylorus.slides.annotations.shapes import mended

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

_MASKS = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
_LARGEST_NUCLEUS_UM2 = 2000
# Regions that spill over the edge are trimmed. Past this share, the file is not for this slide.
_MOST_OUTSIDE = 0.5


class NoAnnotations(InputError):
    """The file is sound, but nothing is drawn in it."""


def read_annotations(
    path: Path, slide: Slide, rules: AnnotationRules | None = None, region: str | None = None
) -> list[Region]:
    """Every region has a label. One labelled "ignore" still cuts a hole in any around it.

    `region` keeps only what lies in the annotations of that name: one patient's cores on a
    microarray. Several names are separated by semicolons.
    """
    rules = rules or AnnotationRules()
    if region and rules.scale != 1:
        raise InputError(
            "A microarray's regions must be in level-0 pixels: drop annotations.scale."
        )
    regions = _read(path, slide, rules)
    if region:
        cores = _cores(path, regions, region)
        regions = [part for name, core in cores.items() for part in _within(regions, name, core)]
    if classified := _classified(path, regions, rules):
        return classified
    raise InputError(
        f"{path.name} holds only microarray cores or outlines of class Region*, and no annotations. "
        "For a microarray, name each patient's cores in a 'region' column."
    )


def read_nuclei(path: Path, image: Slide) -> list[Region]:
    """An outline or a point for each nucleus. Of QuPath's cells, that is the nucleus alone."""
    rules = AnnotationRules()
    return _classified(path, _read(path, image, rules, nuclei=True), rules)


def read_core(path: Path, slide: Slide, region: str) -> shapely.Geometry:
    """All of one patient's part of a microarray, whether or not it has a class."""
    regions = _read(path, slide, AnnotationRules())
    return shapely.union_all(list(_cores(path, regions, region).values()))


def _read(path: Path, slide: Slide, rules: AnnotationRules, nuclei: bool = False) -> list[Region]:
    try:
        regions = _placed(path, slide, rules, nuclei)
    except FileNotFoundError:
        raise InputError(f"The annotation file {path} does not exist.") from None
    except InputError:
        raise
    except Exception as error:  # Parsers and codecs fail on damage in every way that there is.
        raise InputError(
            f"{path.name} cannot be read as annotations ({error}). Export it again."
        ) from None
    return _on_slide(path, regions, slide.size)


def _placed(path: Path, slide: Slide, rules: AnnotationRules, nuclei: bool) -> list[Region]:
    suffix, scale = path.suffix.lower(), rules.scale
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path.name} is over 1 GB. Export annotations alone, without detections.")
    if suffix in _MASKS:
        return list(read_mask(path, slide.size, rules.classes))
    if suffix in qupath.ENDINGS:
        read = qupath.read_qupath_nuclei if nuclei else qupath.read_qupath_regions
        regions = read(path, _LARGEST_NUCLEUS_UM2 / (slide.mpp * scale) ** 2)
        return _moved(regions, lambda at: at * scale + slide.origin)
    if suffix == ".qpdata":
        raise InputError(
            f"{path.name} is QuPath's own data file. Open its image in QuPath, and use "
            "File > Export objects as GeoJSON."
        )
    root: Any = ElementTree.parse(path).getroot() if suffix in (".xml", ".ndpa") else None
    tag = getattr(root, "tag", None)
    # Other tools use the same outer tags. Their files must not pass for empty ones.
    if tag == "ASAP_Annotations" and _has_only(root, "Coordinate"):
        return _moved(read_asap(root), lambda at: at * scale)
    if tag == "Annotations" and _has_only(root, "Vertex"):
        return _moved(read_imagescope(root), lambda at: onto_leica_scan(at * scale, slide.path))
    if tag == "annotations" and all(child.tag == "ndpviewstate" for child in root):
        per_nm, centre = ndpi_frame(path, slide)
        return _moved(read_ndpa(root), lambda at: at * per_nm + centre)
    raise InputError(
        f"{path.name} is not QuPath GeoJSON, ASAP XML, ImageScope XML, NDPA or a mask image."
    )


def _has_only(root: Any, vertex_tag: str) -> bool:
    """Whether the file's vertices, if it has any, are written as this format writes them."""
    tags = {each.tag for each in root.iter() if "X" in each.attrib or "x" in each.attrib}
    return not tags or vertex_tag in tags


def _moved(regions: Iterable[Region], move: Callable[[np.ndarray], np.ndarray]) -> list[Region]:
    regions = list(regions)
    shapes = shapely.transform([each.shape for each in regions], move)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError("a coordinate is not a number")
    moved = [replace(r, shape=shape) for r, shape in zip(regions, mended(shapes), strict=True)]
    if moved and all(region.shape.is_empty for region in moved):
        raise ValueError("none of its objects has an outline")
    return moved


def _on_slide(path: Path, regions: list[Region], size: tuple[int, int]) -> list[Region]:
    regions = [region for region in regions if not region.shape.is_empty]
    if not regions:
        raise NoAnnotations(f"{path.name} holds no annotations.")
    kept = _clipped(regions, shapely.box(0, 0, *size))
    inside, drawn = (sum(each.shape.area for each in group) for group in (kept, regions))
    if not kept or inside < (1 - _MOST_OUTSIDE) * drawn:
        right, bottom = shapely.total_bounds([region.shape for region in regions])[2:]
        raise InputError(
            f"The annotations in {path.name} lie outside the slide: they reach {right:,.0f} x "
            f"{bottom:,.0f}, and it is {size[0]:,} x {size[1]:,}. Check that they are this "
            "slide's, and the setting annotations.scale."
        )
    return kept


def _clipped(regions: list[Region], limit: shapely.Geometry) -> list[Region]:
    shapely.prepare(limit)
    kept = []
    for region in regions:
        if limit.covers(region.shape):
            kept.append(region)
        elif limit.intersects(region.shape):
            parts = shapely.get_parts(region.shape.intersection(limit))
            same = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(region.shape)]
            kept += [replace(region, shape=part) for part in same]
    return kept


def _cores(path: Path, regions: list[Region], wanted: str) -> dict[str, shapely.Geometry]:
    """By name, less any that QuPath has marked as missing."""
    cores = {}
    for name in filter(None, map(str.strip, wanted.split(";"))):
        named = [each for each in regions if _key(name) in (_key(each.name), _key(each.label))]
        if not named:
            known = sorted({each.name or each.label for each in regions})
            raise InputError(f"{path.name} has no region '{name}'. It has: {listing(known)}.")
        if present := [each.shape for each in named if each.role != "missing core"]:
            cores[name] = shapely.union_all(present)
    if not cores:
        raise InputError(
            f"{path.name} marks '{wanted}' as missing. If it has tissue, set it as valid in "
            "QuPath and export again."
        )
    return cores


def _within(regions: list[Region], name: str, core: shapely.Geometry) -> list[Region]:
    # An outline that only says whose tissue this is carries no class.
    classed = [
        each
        for each in regions
        if each.role == "drawn"
        and _key(each.label or each.name) != _key(name)
        and (each.label or core.covers(each.shape))
    ]
    return _clipped(classed, core) or [Region(core, UNCLASSIFIED, name)]


def _classified(path: Path, regions: list[Region], rules: AnnotationRules) -> list[Region]:
    mapping = {_key(name): name for name in [IGNORE, UNCLASSIFIED, *rules.classes.values()]}
    mapping |= {_key(drawn): mapping[_key(name)] for drawn, name in rules.classes.items()}
    classified, unknown = [], set()
    for region in regions:
        if region.role != "drawn" and _key(region.label) not in mapping:
            continue
        drawn = (region.label or region.name or region.colour or UNCLASSIFIED).strip()
        # In QuPath, a star marks a class to ignore, and "Tumor: Positive" derives from "Tumor".
        ignored = IGNORE if region.label.endswith("*") else drawn
        keys = map(_key, (drawn, ignored, region.name, *drawn.split(":")[::-1], region.colour))
        label = next((mapping[key] for key in keys if key in mapping), None)
        if label is None and rules.classes and region.shape.area > 0:
            unknown.add(drawn)
        classified.append(replace(region, label=label or drawn))
    if unknown:
        raise InputError(
            f"{path.name} has unknown classes: {listing(sorted(unknown))}. Under "
            f'[annotations.classes] in --config, map each to a class or to "{IGNORE}".'
        )
    return classified


def _key(name: str) -> str:
    return name.strip().casefold()
