"""Every feature of one lesion."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from pylorus.core.errors import InputError
from pylorus.ct.lesion import Lesion, refuse_small
from pylorus.ct.radiomics.cooccurrence import cooccurrence
from pylorus.ct.radiomics.filters import Filters
from pylorus.ct.radiomics.intensity import first_order, grey_levels
from pylorus.ct.radiomics.lattice import Lattice
from pylorus.ct.radiomics.names import FEATURES, REDUNDANT, SHAPES
from pylorus.ct.radiomics.params import Params, Setting
from pylorus.ct.radiomics.prepare import prepared, resegmented
from pylorus.ct.radiomics.shape import shape_2d, shape_3d
from pylorus.ct.radiomics.size_matrices import dependences, runs, zones
from pylorus.ct.radiomics.tone_difference import tone_difference
from pylorus.ct.volume import bounding_box

FeatureValues = Iterator[
    tuple[str, str, Any]
]  # image, feature class, values in the order of FEATURES

NO_3D = (
    "It is outlined on one slice or on key slices only, so it has no 3D shape or texture. "
    "Measure every lesion on its largest slice: --slice largest, or slice = 'largest' in --config."
)


def extract(lesion: Lesion, params: Params, largest_slice: bool = False) -> dict[str, float]:
    """Features by name, such as `wavelet-LLH_glcm_Contrast`."""
    wanted = params.featureClass
    if largest_slice:
        params = params.changed(force2D=True, force2Ddimension=lesion.slice_axis)
        lesion = lesion.largest_slice()
        refuse_small(lesion.mask[lesion.box], "The largest slice")
        wanted = _with_flat_shape(wanted)
    elif needs_largest_slice(lesion, params):
        raise InputError(NO_3D)
    whole = prepared(lesion, params.setting)
    kept = resegmented(whole, params.setting)
    _refuse_thin(kept, params.setting)
    features: dict[str, float] = {}
    for source in (_shapes(whole, kept, params.setting, wanted), _textures(kept, params)):
        for image, kind, values in source:
            names, order = _columns(image, kind, wanted[kind])
            features.update(zip(names, np.take(values, order).tolist(), strict=True))
    return features


def extract_with_ring(
    lesion: Lesion, params: Params, largest_slice: bool, ring_mm: float
) -> dict[str, float]:
    """Also, as `ring_...`, the intensity and texture of the tissue within `ring_mm` of it."""
    features = extract(lesion, params, largest_slice)
    if ring_mm:
        # On the largest slice the ring is flat, and so is its own largest slice.
        ring = (lesion.largest_slice() if largest_slice else lesion).ring(ring_mm)
        kinds = {kind: names for kind, names in params.featureClass.items() if kind not in SHAPES}
        around = extract(ring, params.model_copy(update={"featureClass": kinds}), largest_slice)
        features |= {f"ring_{name}": value for name, value in around.items()}
    return features


def needs_largest_slice(lesion: Lesion, params: Params) -> bool:
    """One slice under `force2D` is how PyRadiomics is asked for 2D, and is taken as it stands."""
    return lesion.is_partial and not (params.setting.force2D and len(lesion.areas) == 1)


def _with_flat_shape(wanted: dict[str, Any]) -> dict[str, Any]:
    flat = {kind: names for kind, names in wanted.items() if kind != "shape"}
    return {"shape2D": None} | flat if "shape" in wanted else flat


@cache
def _columns(image: str, kind: str, chosen: tuple[str, ...] | None) -> tuple[list[str], np.ndarray]:
    # PyRadiomics' order is that of its methods' names.
    names = chosen or sorted(set(FEATURES[kind]) - REDUNDANT, key="{}Feature".format)
    order = np.array([FEATURES[kind].index(name) for name in names])
    return [f"{image}_{kind}_{name}" for name in names], order


def _refuse_thin(lesion: Lesion, setting: Setting) -> None:
    inside = lesion.mask[lesion.box]
    if (dimensions := sum(size > 1 for size in inside.shape)) < setting.minimumROIDimensions:
        raise InputError(
            f"The outline is too small to measure: it extends in {dimensions} direction(s), and "
            f"minimumROIDimensions is {setting.minimumROIDimensions}."
        )
    if setting.minimumROISize and inside.sum() <= setting.minimumROISize:
        raise InputError(
            f"The outline is too small to measure: it has {inside.sum()} voxels, and "
            f"minimumROISize is {setting.minimumROISize}."
        )


def _shapes(whole: Lesion, kept: Lesion, setting: Setting, wanted: dict[str, Any]) -> FeatureValues:
    mask = (kept if setting.resegmentShape else whole).mask
    # PyRadiomics cuts the outline to the box of the voxels that resegmentation kept.
    mask = mask[kept.box if setting.convention == "pyradiomics" else bounding_box(mask)]
    spacing, axis = whole.ct.spacing, setting.force2Ddimension
    sample = setting.convention == "ibsi"
    if "shape" in wanted:
        yield "original", "shape", shape_3d(mask, spacing, sample)
    if "shape2D" in wanted and setting.force2D and mask.shape[axis] == 1:
        yield "original", "shape2D", shape_2d(mask.squeeze(axis), np.delete(spacing, axis), sample)


def _textures(lesion: Lesion, params: Params) -> FeatureValues:
    kinds = [kind for kind in params.featureClass if kind not in SHAPES]
    filters, voxel_mm3 = Filters(lesion), float(lesion.ct.spacing.prod())
    lattice_for = cache(partial(Lattice, filters.inside))
    for image_type in params.imageType if kinds else ():
        setting = params.setting_for(image_type)
        flat_axis = setting.force2Ddimension if setting.force2D else None
        lattice = lattice_for(setting.distances, flat_axis)
        for image, values in filters.images(image_type, setting):
            yield from _measure(image, values, kinds, lattice, setting, voxel_mm3)


def _measure(
    image: str,
    values: np.ndarray,
    kinds: list[str],
    lattice: Lattice,
    setting: Setting,
    voxel_mm3: float,
) -> FeatureValues:
    ordered = np.sort(values).astype(float)
    levels = grey_levels(values, ordered[0], ordered[-1], setting, image == "original")
    histogram = np.bincount(levels).astype(float)
    grid, places, steps = lattice.filled(levels), lattice.places, lattice.steps
    top = len(histogram) - 1
    ibsi = setting.convention == "ibsi"
    shift = float(setting.voxelArrayShift)
    lines = lattice.touching if ibsi else lattice.lined_up
    measures = {
        "firstorder": lambda: first_order(ordered, histogram, shift, voxel_mm3, ibsi),
        "glcm": lambda: cooccurrence(grid, places, steps, top),
        "glrlm": lambda: runs(grid, places, lines, top, lattice.longest),
        "glszm": lambda: zones(grid, places, lattice.touching, top),
        "gldm": lambda: dependences(grid, places, steps, top, setting.gldm_a),
        "ngtdm": lambda: tone_difference(grid, places, steps, top, not ibsi),
    }
    for kind in kinds:
        yield image, kind, measures[kind]()
