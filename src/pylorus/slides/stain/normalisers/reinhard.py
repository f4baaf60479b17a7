"""Reinhard, with the statistics of each tile."""

from typing import TYPE_CHECKING

from pylorus.slides.stain.lab import Colours, estimate_colours, match_colours
from pylorus.slides.stain.normalisers import Apply, Convert, Pixels, Reference, reinhard_slide

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = reinhard_slide.STANDARD
fit = reinhard_slide.fit


def prepare(reference: Reference, slide: Slide | None, apply: Apply = match_colours) -> Convert:
    target = Colours.of(reference)
    as_slide = None if slide is None else reinhard_slide.prepare(reference, slide, apply)

    def convert(pixels: Pixels) -> Pixels:
        if source := estimate_colours(pixels):
            return apply(pixels, source, target)
        return as_slide(pixels) if as_slide else pixels

    return convert
