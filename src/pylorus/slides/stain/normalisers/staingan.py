"""StainGAN's generator, from the source slides' colours to the target's."""

from typing import TYPE_CHECKING

from pylorus.slides.stain.density import is_blank
from pylorus.slides.stain.networks import Generator, recolour, with_weights
from pylorus.slides.stain.normalisers import Apply, Convert, Reference

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = None


def prepare(reference: Reference, slide: Slide | None, apply: Apply = recolour) -> Convert:
    network = with_weights(Generator(), reference)
    return lambda pixels: pixels if is_blank(pixels) else apply(network, pixels)
