"""StainNet, applied as a table of colours so that its cost is that of a look-up."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from pylorus.slides.stain.density import is_blank
from pylorus.slides.stain.networks import StainNet, recolour, with_weights
from pylorus.slides.stain.normalisers import Convert, Pixels, Reference

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

STANDARD = None
# Red and green are interpolated between every 15th level. Blue has all 256.
_STEP = 15
_NODES = 255 // _STEP + 1
_COLOUR_TO_TABLE = np.array([[0, 1 / _STEP, 0], [1 / _STEP, 0, _NODES], [0, 0, 0]])


def prepare(reference: Reference, slide: Slide | None) -> Convert:
    blue, red, green = np.mgrid[:256, :256:_STEP, :256:_STEP].astype(np.uint8)
    colours = np.stack([red, green, blue], axis=-1).reshape(-1, _NODES, 3)
    table = recolour(with_weights(StainNet(), reference), colours)

    def convert(pixels: Pixels) -> Pixels:
        if is_blank(pixels):
            return pixels
        x, y, _ = cv2.split(cv2.transform(pixels.astype(np.float32), _COLOUR_TO_TABLE))
        found = cv2.remap(table, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(found, np.uint8)

    return convert
