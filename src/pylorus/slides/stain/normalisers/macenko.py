"""Macenko, with the stains estimated in each tile."""

from typing import TYPE_CHECKING

from pylorus.slides.stain.density import (
    STANDARD_STAINS,
    Stains,
    estimate_as_published,
    is_blank,
    match_stains,
)
from pylorus.slides.stain.normalisers import Apply, Convert, Pixels, Reference
from pylorus.slides.stain.sampling import detail

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = STANDARD_STAINS.reference()


def fit(source: Slide | Pixels) -> Reference | None:
    stains = estimate_as_published(detail(source).pixels)
    return stains.reference() if stains else None


def prepare(reference: Reference, slide: Slide | None, apply: Apply = match_stains) -> Convert:
    target = Stains.of(reference)
    of_slide = None if slide is None else estimate_as_published(detail(slide).pixels)

    def convert(pixels: Pixels) -> Pixels:
        source = estimate_as_published(pixels) or (None if is_blank(pixels) else of_slide)
        return apply(pixels, source, target) if source else pixels

    return convert
