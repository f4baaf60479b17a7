"""The conventions of the HiESD download: classes as colours, drawn at 1/64 scale."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from pylorus.cohort.companions import only_one, pair_by_name
from pylorus.cohort.folders import scan
from pylorus.core.errors import InputError
from pylorus.slides.annotations import AnnotationRules, read_annotations
from pylorus.slides.images import read_image
from pylorus.slides.reader import Slide

COLOURS = {
    "#8b0000": "tub1",
    "#ff00ff": "tub2",
    "#800080": "pap",
    "#008000": "complete metaplasia",
    "#ffff00": "incomplete metaplasia",
    "#8a2be2": "normal gland",
    "#0000ff": "chronic gastritis",
    "#4682b4": "atrophic gastritis",
    "#00ff00": "lymphoid follicle",
    "#4b0082": "others",
}
_SCALE = 64


def hiesd_rules(path: Path, slide: Slide, rules: AnnotationRules) -> AnnotationRules:
    """`rules`, with HiESD's colours and scale if the file is a PNG, or an XML on its grid.

    In any other file a colour is a matter of taste, and must not decide a class.
    """
    coloured = COLOURS | rules.classes
    if path.suffix.lower() == ".png":
        return AnnotationRules(classes=coloured)
    if path.suffix.lower() == ".xml":
        reach = shapely.total_bounds([each.shape for each in read_annotations(path, slide)])[2:]
        if (reach * _SCALE < 1.05 * np.array(slide.size)).all():
            return AnnotationRules(
                classes=coloured, scale=_SCALE if rules.scale == 1 else rules.scale
            )
    return rules


def find_annotations(folder: Path, slides: Mapping[str, Path]) -> dict[str, Path]:
    """By id: the one annotation file, or else the one painted mask, named after each slide.

    Thumbnails and quality masks have that name too, so a mask is known by its colours.
    """
    files = scan(folder)
    outlines, pictures = (
        pair_by_name(slides.values(), paths)
        for paths in (
            [item.path for item in files if item.kind == "annotation"],
            [item.path for item in files if item.path.suffix == ".png"],
        )
    )
    found = {}
    for name, slide in slides.items():
        paths = outlines.get(slide) or list(filter(_is_painted, pictures.get(slide, [])))
        if path := only_one(paths, slide, "annotation"):
            found[name] = path
    return found


def _is_painted(path: Path) -> bool:
    try:
        codes = read_image(path) @ np.array([1 << 16, 1 << 8, 1])
    except InputError:
        return False
    painted = np.isin(codes, [int(colour[1:], 16) for colour in COLOURS])
    return bool(painted.sum() > 0.8 * np.count_nonzero(codes))
