"""A scan as the page shows it, and the way back to the order in which its file holds the voxels."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pylorus.core.errors import InputError, PylorusError
from pylorus.ct.volume import Volume
from pylorus.viewer.outlining.outline import Outline


class Stack:
    """Upright, with the axis across the scanner's slices first. Only those slices are drawn on."""

    def __init__(self, ct: Volume) -> None:
        self.ct, self.upright = ct, ct.upright()
        self.axis = self.upright.slice_axis
        self.units = self.view(ct.voxels)
        self.pixel_mm = np.delete(self.upright.spacing, self.axis)
        down, across = np.ix_(*map(range, self.units.shape[1:]))
        self.pixel_centres_mm = (down + 0.5) * self.pixel_mm[0], (across + 0.5) * self.pixel_mm[1]
        #: Tells this scan from another that is given its name.
        self.checksum = zlib.crc32(self.units[len(self.units) // 2].astype("<f4").tobytes())

    def view(self, voxels: np.ndarray) -> np.ndarray:
        """An array on the file's grid, as a stack. What is written to the result reaches it."""
        return np.moveaxis(self.ct.holding(voxels).upright().voxels, self.axis, 0)

    def section(self, outline: Outline, axis: int, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The scan and the outline's marks, cut across any axis of the upright scan."""
        if axis not in range(3):
            raise PylorusError("A scan has three planes, numbered from 0.")
        order = [self.axis, *(each for each in range(3) if each != self.axis)]
        marks = outline.section(order.index(axis), index)
        down, across = (each for each in order if each != axis)
        units = self.upright.voxels[(slice(None),) * axis + (index,)]
        return units, marks if down < across else marks.T


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """DICOM libraries fail on a broken file in many ways, and none should reach the user as it is."""
    try:
        yield
    except PylorusError:
        raise
    except Exception as error:
        raise InputError(
            f"{path.name} could not be read ({error}). Export or copy it again."
        ) from error
