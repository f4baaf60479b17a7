"""EBV-TRACER's normaliser: the slide's thumbnail to the reference, then each tile to that.

Stage one changes each pixel by its colour alone, so a tile's footprint in the normalised
thumbnail is the shrunken tile put through the same change. No thumbnail need be kept.
"""

from typing import TYPE_CHECKING

from pylorus.slides.stain.density import (
    STANDARD_STAINS,
    Stains,
    estimate_stains,
    is_blank,
    match_stains,
)
from pylorus.slides.stain.normalisers import Apply, Convert, Pixels, Reference
from pylorus.slides.stain.sampling import footprint, thumbnail

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = STANDARD_STAINS.reference()


def fit(source: Slide | Pixels) -> Reference | None:
    stains = _thumbnail_stains(source)
    return stains.reference() if stains else None


def prepare(reference: Reference, slide: Slide | None, apply: Apply = match_stains) -> Convert:
    target = Stains.of(reference)
    of_slide = None if slide is None else _thumbnail_stains(slide)

    def convert(pixels: Pixels) -> Pixels:
        whole = _thumbnail_stains(pixels) if slide is None else of_slide
        if whole is None or is_blank(pixels, whole.glass):
            return pixels
        own = estimate_stains(pixels, whole.glass)
        if own is None:
            return pixels if slide is None else apply(pixels, whole, target)
        in_thumbnail = match_stains(footprint(pixels), whole, target)
        if local_target := estimate_stains(in_thumbnail, shrunk=True):
            return apply(pixels, own, local_target)
        return apply(pixels, whole, target)

    return convert


def _thumbnail_stains(source: Slide | Pixels) -> Stains | None:
    return estimate_stains(*thumbnail(source), shrunk=True)
