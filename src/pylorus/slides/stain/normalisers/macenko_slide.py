"""Macenko, with one estimate of the stains for a whole slide."""

from typing import TYPE_CHECKING

from pylorus.slides.stain.density import (
    STANDARD_STAINS,
    Stains,
    estimate_stains,
    is_blank,
    match_stains,
)
from pylorus.slides.stain.normalisers import Apply, Convert, Pixels, Reference
from pylorus.slides.stain.sampling import detail

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = STANDARD_STAINS.reference()


def fit(source: Slide | Pixels) -> Reference | None:
    stains = estimate_stains(*detail(source))
    return stains.reference() if stains else None


def prepare(reference: Reference, slide: Slide | None, apply: Apply = match_stains) -> Convert:
    target = Stains.of(reference)
    of_slide = None if slide is None else estimate_stains(*detail(slide))

    def convert(pixels: Pixels) -> Pixels:
        source = estimate_stains(pixels) if slide is None else of_slide
        if source is None or is_blank(pixels, source.glass):
            return pixels
        return apply(pixels, source, target)

    return convert
