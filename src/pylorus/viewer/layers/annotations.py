"""What was drawn on a slide. The browser draws these itself, so that lines stay thin."""

from pathlib import Path
from typing import Any

import shapely

from pylorus.slides.annotations import AnnotationRules, NoAnnotations, read_annotations, read_nuclei
from pylorus.slides.reader import Slide
from pylorus.viewer.layers import class_keys
from pylorus.viewer.layers.model_maps import Palette


def outlines(
    path: Path | None,
    slide: Slide,
    rules: dict[str, Any],
    core: str | None,
    palette: Palette,
    nuclei: bool = False,
) -> dict[str, Any]:
    """As the run read them. On a microarray, those in the patient's `core`, and where it lies."""
    parsed = AnnotationRules.parse(rules, "the run's settings")
    try:
        if path and nuclei:
            regions = read_nuclei(path, slide)
        else:
            regions = read_annotations(path, slide, parsed, core) if path else []
    except NoAnnotations:
        regions = []
    names = sorted({region.label for region in regions})
    shapes = [region.shape for region in regions]
    return {
        "classes": class_keys(palette(names)),
        "shapes": [
            {"class": names.index(region.label), "geometry": geometry}
            for region, geometry in zip(regions, shapely.to_geojson(shapes), strict=True)
        ],
        "focus": shapely.total_bounds(shapes) if core and shapes else None,
        "note": "" if regions else "Nothing is drawn in its file.",
    }
