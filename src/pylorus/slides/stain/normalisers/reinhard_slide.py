"""Reinhard, with one set of statistics for a whole slide."""

from typing import TYPE_CHECKING

from pylorus.slides.stain.density import is_blank
from pylorus.slides.stain.lab import STANDARD_COLOURS, Colours, estimate_colours, match_colours
from pylorus.slides.stain.normalisers import Apply, Convert, Pixels, Reference
from pylorus.slides.stain.sampling import detail

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = STANDARD_COLOURS.reference()


def fit(source: Slide | Pixels) -> Reference | None:
    colours = estimate_colours(detail(source).pixels)
    return colours.reference() if colours else None


def prepare(reference: Reference, slide: Slide | None, apply: Apply = match_colours) -> Convert:
    target = Colours.of(reference)
    of_slide = None if slide is None else estimate_colours(detail(slide).pixels)

    def convert(pixels: Pixels) -> Pixels:
        source = estimate_colours(pixels) if slide is None else of_slide
        if source is None or is_blank(pixels):
            return pixels
        return apply(pixels, source, target)

    return convert
