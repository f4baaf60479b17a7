"""One reference from many slides or images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pylorus.core.errors import InputError, PylorusError
from pylorus.slides.images import read_image
from pylorus.slides.inputs import Input
from pylorus.slides.reader import open_slide
from pylorus.slides.stain import as_rgb
from pylorus.slides.stain.normalisers import Normaliser, Reference, StainExample

# A median settles long before these counts.
_MOST_SLIDES, _MOST_IMAGES = 24, 200
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp"}


def fit_reference(
    normaliser: Normaliser, sources: Sequence[StainExample], fallback_mpp: float | None
) -> Reference:
    """The median of each number, so that one odd slide does not colour the rest."""
    most = _MOST_IMAGES if _is_image(sources[0]) else _MOST_SLIDES
    fits, problem = [], "It needs tissue that shows both haematoxylin and eosin."
    for index in np.random.default_rng(0).permutation(len(sources)):
        try:
            if fit := _fit_one(normaliser, sources[index], fallback_mpp):
                fits.append(fit)
        except InputError as error:  # reported against that input when its turn comes
            problem = str(error)
        if len(fits) == most:
            break
    if not fits:
        raise PylorusError(f"No stain reference could be fitted. {problem}")
    medians = {name: np.median([fit[name] for fit in fits], axis=0) for name in fits[0]}
    # Rounded so that the recipe, and so the cache, is the same on every machine.
    return {name: tuple(values.round(4).tolist()) for name, values in medians.items()}


def _is_image(source: StainExample) -> bool:
    if isinstance(source, Input):
        return source.kind == "image"
    return isinstance(source, np.ndarray) or Path(source).suffix.lower() in _IMAGE_SUFFIXES


def _fit_one(
    normaliser: Normaliser, source: StainExample, fallback_mpp: float | None
) -> Reference | None:
    if isinstance(source, np.ndarray):
        return normaliser.fit(as_rgb(source))
    path = source.path if isinstance(source, Input) else Path(source)
    if _is_image(source):
        return normaliser.fit(read_image(path))
    try:
        slide = (
            source.open_slide()
            if isinstance(source, Input)
            else open_slide(path, None, fallback_mpp)
        )
    except InputError as not_a_slide:
        if isinstance(source, Input) or path.suffix.lower() not in {".tif", ".tiff"}:
            raise
        try:  # a TIFF may equally be one field with no scale
            return normaliser.fit(read_image(path))
        except InputError:
            raise not_a_slide from None
    with slide:
        return normaliser.fit(slide)
