"""Opening each of a cohort's files as `train` would, but doing no work on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pylorus.cohort.cohort import Cohort
from pylorus.core.options import Options
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs

if TYPE_CHECKING:
    from pylorus.slides.features import Origin

# Reading a large cohort's features is much of `train`'s own work, and it names bad ones first.
_MOST_READ_WHOLE, _SAMPLED = 500, 20


@dataclass(frozen=True)
class Inspected:
    #: Words that like inputs share, such as a scanner and its resolution.
    description: str
    #: Of annotations.
    classes: frozenset[str] = frozenset()
    #: Of features.
    tiles: int = 0
    origin: Origin | None = None


def inspect_files(
    cohort: Cohort, options: Options, for_model: bool
) -> tuple[dict[str, Inspected], list[Exclusion]]:
    """A model needs Hounsfield units, though `radiomics` alone does not."""
    if (kind := cohort.kind) is None:
        return {}, []
    # Each imports its own reader, so that checking features does not load the CT libraries.
    inspectors: dict[str, Callable[..., Inspected]] = {
        "features": _features,
        "slide": _slide,
        "image": _image,
        "ct": partial(_ct, for_model),
    }
    rows = {row["id"]: row for row in cohort.rows.to_dict("records")}
    if sampled := kind == "features" and len(rows) > _MOST_READ_WHOLE:
        rows = dict(list(rows.items())[:: len(rows) // _SAMPLED])
    return run_jobs(partial(inspectors[kind], options), rows, "Checking", here=sampled)


def _features(options: Options, row: Mapping[str, Any]) -> Inspected:
    from pylorus.slides.features import read_features

    features = read_features(row["features"])
    return Inspected(str(features.origin), tiles=len(features.values), origin=features.origin)


def _slide(options: Options, row: Mapping[str, Any]) -> Inspected:
    from pylorus.slides.annotations import read_annotations
    from pylorus.slides.reader import open_slide

    with open_slide(row["slide"], row.get("mpp"), options.get("mpp")) as slide:
        drawn = row.get("annotation")
        regions = read_annotations(drawn, slide, region=row.get("region")) if drawn else []
        description = f"{slide.scanner or 'unknown scanner'}, {slide.mpp:.2f} µm per pixel"
    return Inspected(description, frozenset(region.label for region in regions))


def _image(options: Options, row: Mapping[str, Any]) -> Inspected:
    from pylorus.slides.images import read_image

    height, width = read_image(row["image"]).shape[:2]
    mpp = row.get("mpp") or options.get("mpp")
    return Inspected(f"{width} × {height} pixels" + (f" of {mpp:.2f} µm" if mpp else ", no scale"))


def _ct(for_model: bool, options: Options, row: Mapping[str, Any]) -> Inspected:
    from pylorus.ct.lesion import read_lesions
    from pylorus.ct.plausibility import require_lesion_on_ct

    lesion, *_ = read_lesions(row, options, "mask", *(["mask2"] if row.get("mask2") else []))
    if for_model:
        require_lesion_on_ct(lesion, row["ct"].name, row["mask"].name)
    outline = "key slices outlined" if lesion.is_partial else "whole lesion outlined"
    return Inspected(f"slices {lesion.ct.spacing[lesion.slice_axis]:.2g} mm apart, {outline}")
