"""What is outlined on one slice, kept small so that a long history costs little."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pylorus.ct.volume import Box, bounding_box


@dataclass(frozen=True, eq=False)
class Patch:
    box: Box  # rows and columns of the slice
    pixels: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray) -> Self:
        """`plane` is not empty."""
        box = bounding_box(plane[None])[1:]
        return cls(box, plane[box].copy())

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def corner(self) -> np.ndarray:
        return np.array([part.start for part in self.box])

    def plane(self, shape: tuple[int, ...]) -> np.ndarray:
        plane = np.zeros(shape, bool)
        plane[self.box] = self.pixels
        return plane
