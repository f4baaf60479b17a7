"""What a pixel of a thumbnail shows, and reading the same from a GrandQC mask."""

from enum import IntEnum
from pathlib import Path

import numpy as np
from PIL import Image

from pylorus.core.errors import InputError
from pylorus.slides.images import load_image


class Mark(IntEnum):
    """The numbers are GrandQC's, but for the first."""

    OTHER_CLASS = 0  # clean tissue that `--within` leaves out
    TISSUE = 1
    FOLD = 2
    DARK_SPOT = 3
    PEN = 4
    BUBBLE_OR_EDGE = 5
    BLUR = 6
    GLASS = 7


ARTEFACTS = Mark.PEN, Mark.BLUR, Mark.FOLD, Mark.DARK_SPOT, Mark.BUBBLE_OR_EDGE


def read_grandqc(path: Path, slide_size: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """A mask of the whole slide at any scale, as marks of `size`."""
    with load_image(path) as image:
        if image.mode not in ("L", "P") or any(image.histogram()[Mark.GLASS + 1 :]):
            raise InputError(
                f"{path.name} is not a GrandQC mask: use the one-channel file with values 0 to 7, "
                "not the coloured map."
            )
        expected = image.width * slide_size[1] / slide_size[0]
        if abs(image.height - expected) > 2 + 0.03 * expected:
            raise InputError(
                f"{path.name} is {image.width:,} x {image.height:,}, not the shape of its "
                f"{slide_size[0]:,} x {slide_size[1]:,} slide: check the 'artefacts' column."
            )
        marks = np.array(image.resize(size, Image.Resampling.NEAREST))
    marks[marks == 0] = Mark.GLASS  # GrandQC's padding
    return marks
