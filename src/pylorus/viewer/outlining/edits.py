"""What the page can ask for. Each edit makes a new outline from the one that the server holds."""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
from skimage.draw import polygon2mask
from skimage.filters import median
from skimage.morphology import remove_small_holes
from skimage.segmentation import flood

from pylorus.core.errors import PylorusError, unknown
from pylorus.core.settings import Frozen
from pylorus.viewer.outlining.outline import Outline
from pylorus.viewer.outlining.stack import Stack

_MOST_POINTS = 5000
_SPECK_MM2 = 5  # A hole up to this size in a grown region is noise.

type _Coordinate = Annotated[float, Field(ge=-20_000, le=20_000)]
#: A column and a row of the slice. The first pixel's centre is (0.5, 0.5).
type _Point = tuple[_Coordinate, _Coordinate]


class Edit(Frozen):
    def apply(self, outline: Outline, stack: Stack) -> Outline:
        raise NotImplementedError


class Fill(Edit):
    fill: bool

    def apply(self, outline: Outline, stack: Stack) -> Outline:
        return outline if outline.fill == self.fill else replace(outline, fill=self.fill)


class ClearAll(Edit):
    def apply(self, outline: Outline, stack: Stack) -> Outline:
        return replace(outline, drawn={}) if outline.drawn else outline


class _OnSlice(Edit):
    index: int = Field(ge=0)

    def apply(self, outline: Outline, stack: Stack) -> Outline:
        if self.index >= outline.shape[0]:
            raise PylorusError(f"The scan has {outline.shape[0]} slices, not {self.index + 1}.")
        before = self.start(outline)
        after = self.change(before, stack)
        return outline if np.array_equal(before, after) else outline.with_slice(self.index, after)

    def start(self, outline: Outline) -> np.ndarray:
        return outline.plane(self.index, with_filling=False)

    def change(self, plane: np.ndarray, stack: Stack) -> np.ndarray:
        raise NotImplementedError


class Clear(_OnSlice):
    def change(self, plane: np.ndarray, stack: Stack) -> np.ndarray:
        return np.zeros_like(plane)


class _Adding(_OnSlice):
    threshold: tuple[float, float] | None = None  # the lowest and highest HU

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        if self.threshold and self.threshold[0] > self.threshold[1]:
            raise PylorusError("The threshold's first value is above its second. Swap them.")
        return self

    def change(self, plane: np.ndarray, stack: Stack) -> np.ndarray:
        return plane | (self.region(stack) & self.allowed(stack))

    def allowed(self, stack: Stack) -> np.ndarray:
        low, high = self.threshold or (-np.inf, np.inf)
        return (stack.units[self.index] >= low) & (stack.units[self.index] <= high)

    def region(self, stack: Stack) -> np.ndarray:
        raise NotImplementedError


class Polygon(_Adding):
    points: list[_Point] = Field(min_length=3, max_length=_MOST_POINTS)

    def region(self, stack: Stack) -> np.ndarray:
        return np.asarray(polygon2mask(stack.units.shape[1:], np.fliplr(self.points) - 0.5))


class Brush(_Adding):
    points: list[_Point] = Field(min_length=1, max_length=_MOST_POINTS)
    width_mm: float = Field(gt=0, le=100)

    def start(self, outline: Outline) -> np.ndarray:
        """A filled slice is corrected as it is seen, and from then on counts as drawn."""
        return outline.plane(self.index, with_filling=True)

    def region(self, stack: Stack) -> np.ndarray:
        """In millimetres, so that the brush is round where pixels are not square."""
        path = np.fliplr([self.points[0], *self.points]) * stack.pixel_mm
        # A narrower one could pass between the pixels' centres.
        radius = max(self.width_mm, float(np.hypot(*stack.pixel_mm))) / 2
        region = np.zeros(stack.units.shape[1:], bool)
        down, across = stack.pixel_centres_mm
        # Step by step: one shape for a stroke that crosses itself many times takes seconds.
        for step in shapely.linestrings(np.stack([path[:-1], path[1:]], axis=1)):
            reach = step.buffer(radius)
            top, left, bottom, right = (np.array(reach.bounds) / np.tile(stack.pixel_mm, 2)).clip(0)
            rows, columns = slice(int(top), int(bottom) + 1), slice(int(left), int(right) + 1)
            region[rows, columns] |= shapely.contains_xy(reach, down[rows], across[:, columns])
        return region


class Eraser(Brush):
    def change(self, plane: np.ndarray, stack: Stack) -> np.ndarray:
        return plane & ~self.region(stack)


class Grow(_Adding):
    """Pixels joined to the click: inside the threshold if there is one, or else of like density."""

    point: _Point
    tolerance: float = Field(ge=0, le=5000)
    reach_mm: float = Field(gt=0, le=500)

    def region(self, stack: Stack) -> np.ndarray:
        units, place = stack.units[self.index], np.flip(self.point)
        if ((place < 0) | (place >= units.shape)).any():
            raise PylorusError("Click inside the scan.")
        seed = tuple(place.astype(int))
        if self.threshold:
            if not (alike := self.allowed(stack))[seed]:
                raise PylorusError(
                    f"That pixel, of {units[seed]:.0f} HU, is outside the threshold."
                )
        else:
            smooth = median(units.astype(np.float32), np.ones((3, 3), bool))
            alike = np.abs(smooth - smooth[seed]) <= self.tolerance
        down, across = stack.pixel_centres_mm
        near = np.hypot(down - down[seed[0], 0], across - across[0, seed[1]]) <= self.reach_mm
        grown = flood(alike & near, seed, connectivity=1)
        speck = int(_SPECK_MM2 / stack.pixel_mm.prod())
        return np.asarray(remove_small_holes(grown, max_size=speck))


_EDITS: dict[str, type[Edit]] = {
    "brush": Brush,
    "eraser": Eraser,
    "polygon": Polygon,
    "grow": Grow,
    "clear": Clear,
    "clear-all": ClearAll,
    "fill": Fill,
}


def parse_edit(tool: str, values: dict[str, Any]) -> Edit:
    if tool not in _EDITS:
        raise unknown("tool", str(tool), _EDITS)
    return _EDITS[tool].parse(values, f"the settings of '{tool}'")
