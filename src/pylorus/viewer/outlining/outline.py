"""One lesion's outline: the slices that were drawn, and whether those between are filled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pylorus.viewer.outlining.filling import fill_between
from pylorus.viewer.outlining.patch import Patch


@dataclass(frozen=True, eq=False)
class Outline:
    shape: tuple[int, ...]  # slices, rows, columns
    drawn: Mapping[int, Patch]  # by slice
    fill: bool

    @classmethod
    def of(cls, stack: np.ndarray) -> Self:
        """A mask as it stands, with nothing added."""
        indices = np.flatnonzero(stack.any((1, 2))).tolist()
        return cls(stack.shape, {index: Patch.of(stack[index]) for index in indices}, fill=False)

    @cached_property
    def filled(self) -> Mapping[int, Patch]:
        return fill_between(self.drawn, self.shape[1:]) if self.fill else {}

    @property
    def saved(self) -> Mapping[int, Patch]:
        return {**self.filled, **self.drawn}

    def with_slice(self, index: int, plane: np.ndarray) -> Self:
        others = {each: patch for each, patch in self.drawn.items() if each != index}
        return replace(self, drawn=others | ({index: Patch.of(plane)} if plane.any() else {}))

    def plane(self, index: int, with_filling: bool) -> np.ndarray:
        patch = (self.saved if with_filling else self.drawn).get(index)
        return patch.plane(self.shape[1:]) if patch else np.zeros(self.shape[1:], bool)

    def paint(self, stack: np.ndarray) -> None:
        for index, patch in self.saved.items():
            stack[index][patch.box] = patch.pixels

    def section(self, axis: int, index: int) -> np.ndarray:
        """A cut across any axis: 1 where it was drawn, and 2 where it was filled."""
        marks = np.zeros(self.shape[:axis] + self.shape[axis + 1 :], np.uint8)
        for mark, patches in enumerate((self.drawn, self.filled), 1):
            for each, patch in patches.items():
                if axis == 0 and each == index:
                    marks[patch.box] = mark * patch.pixels
                elif axis and (span := patch.box[axis - 1]).start <= index < span.stop:
                    line = patch.pixels.take(index - span.start, axis - 1)
                    marks[each, patch.box[2 - axis]] = mark * line
        return marks
