"""A slide or an image while it is measured: its tissue, its tiles, and their way through a network."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.progress import progress
from pylorus.core.recipe import TISSUE_RULE, TISSUE_RULES, Stain, Tiling
from pylorus.core.units import Microns, Mpp, span_in_pixels
from pylorus.engine.measures import Arrays, CachedMeasure, Measure, Opened
from pylorus.slides.images import read_image, resize
from pylorus.slides.inputs import Input, pixel_inputs
from pylorus.slides.reader import Slide
from pylorus.slides.stain import tile_transform
from pylorus.slides.stream import Tile, Transform, stream_tiles
from pylorus.slides.tiling import TileGrid, plan_tiles
from pylorus.slides.tissue import KeptTissue, TissueMarks

if TYPE_CHECKING:
    import pandas as pd

    from pylorus.engine.runtime import Runner


MAX_UNSCALED_SIDE = 4096
ONE_TILE = 1.25  # an image up to this many tiles wide is itself a tile


class OpenInput(Opened):
    def __init__(self, item: Input, uses_cache: bool = True) -> None:
        super().__init__(uses_cache)
        self.item = item
        self._transforms: dict[tuple[str, bool], Transform | None] = {}
        self._rescaled: dict[float | None, Any] = {}

    @cached_property
    def slide(self) -> Slide:
        return self.resources.enter_context(self.item.open_slide())

    @property
    def mpp(self) -> float | None:
        return self.slide.mpp if self.item.is_scaled else None

    @property
    def size(self) -> tuple[int, int]:
        return self.slide.size if self.item.is_scaled else self._image.shape[1::-1]

    @cached_property
    def fingerprint(self) -> str:
        return self.item.fingerprint()

    @property
    def identity(self) -> object:
        return self.fingerprint, self.item.kind, self.item.mpp, self.item.fallback_mpp

    def for_model(
        self, scaled: bool, rule: str = TISSUE_RULE, stand_in_mpp: float | None = None
    ) -> Self:
        """This input as a model's recipe reads it. Every path from a stored model to pixels starts here.

        A model that is not `scaled` learnt from images of unknown scale, and ignores any other's.
        """
        if rule not in TISSUE_RULES:
            raise PylorusError(
                f"This recipe finds tissue by the rule '{rule}', which this Pylorus does not have. "
                "Use the release that made it, or train again."
            )
        if scaled:
            return self
        if self.item.kind == "slide" or self.item.restriction:
            raise InputError(
                f"The model learnt from images of unknown scale, so it cannot tile {self.item.path.name}. "
                "Train it again with the images' microns per pixel: --mpp, or an 'mpp' column."
            )
        return self._with_mpp(stand_in_mpp)

    def as_slide(self) -> Self:
        """For work that needs a pixel size, which an image may record itself."""
        return self if self.item.is_scaled else self._with_mpp(self.slide.mpp)

    def _with_mpp(self, mpp: float | None) -> Self:
        if mpp not in self._rescaled:
            item = replace(self.item, mpp=mpp, fallback_mpp=None)
            self._rescaled[mpp] = self.resources.enter_context(type(self)(item))
        return self._rescaled[mpp]

    def tissue(self, rule: str = TISSUE_RULE) -> TissueMarks:
        return self.take(CleanTissue(rule))

    def is_whole(self, tiling: Tiling) -> bool:
        """Whether all of it is used, with no search for tissue."""
        if not self.item.is_scaled:
            return True
        is_field = self.item.kind == "image" and not self.item.restriction
        return is_field and max(self.size) <= ONE_TILE * self._span(tiling)

    def plan(self, tiling: Tiling, rule: str = TISSUE_RULE) -> TileGrid:
        if not self.item.is_scaled:
            return self._plan_unscaled(tiling.size_px)
        if self.is_whole(tiling):
            span = self._span(tiling)
            return TileGrid(np.zeros((1, 2), np.int64), span, tiling.size_px, span)
        return plan_tiles(self.slide, self.tissue(rule), tiling)

    def stain_transform(self, stain: Stain, on_device: bool = False) -> Transform | None:
        """Fitted to the slide once."""
        if (key := (stain.digest(), on_device)) not in self._transforms:
            slide = self.slide if self.item.is_scaled else None
            self._transforms[key] = tile_transform(stain, slide, on_device)
        return self._transforms[key]

    def tiles(self, grid: TileGrid, transform: Transform | None = None) -> Generator[Tile]:
        if self.item.is_scaled:
            self.slide.corrupt.clear()  # What is lost is weighed against these tiles alone.
            yield from stream_tiles(self.slide, grid, transform)
            return
        for index, (x, y) in enumerate(grid.coords.tolist()):
            pixels = resize(self._image[y : y + grid.span, x : x + grid.span], (grid.size,) * 2)
            yield Tile(index, x, y, transform(pixels, x, y) if transform else pixels)

    def through(
        self,
        runner: Runner,
        grid: TileGrid,
        stains: Sequence[Stain] = (Stain(),),
        augment: Callable[[Tile], np.ndarray] | None = None,
    ) -> Generator[tuple[Tile, np.ndarray]]:
        """The one loop of tiles through a network: each readable tile, once in each of the `stains`."""
        on_device = runner.device != "cpu" and not augment
        transforms = [self.stain_transform(stain, on_device) for stain in stains]

        def variants(pixels: np.ndarray, x: int, y: int) -> Any:
            return [apply(pixels, x, y) if apply else pixels for apply in transforms]

        with (
            closing(self.tiles(grid, variants)) as tiles,
            progress(self.item.id, len(grid) * len(stains), "tiles") as advance,
        ):
            each = (tile._replace(pixels=pixels) for tile in tiles for pixels in tile.pixels)
            if augment:
                each = (tile._replace(pixels=augment(tile)) for tile in each)
            for pair in runner.map_tiles(each):
                yield pair
                advance(1)

    def _span(self, tiling: Tiling) -> int:
        return span_in_pixels(Microns(tiling.size_um), self.slide.mpp)

    @cached_property
    def _image(self) -> np.ndarray:
        return read_image(self.item.path)

    def _plan_unscaled(self, size_px: int) -> TileGrid:
        """Squares that cover the image, as near to its own resolution as whole squares allow."""
        width, height = self.size
        if max(self.size) > MAX_UNSCALED_SIDE:
            raise InputError(
                f"{self.item.path.name} is {width:,} x {height:,} pixels, too large to be one "
                "field, and records no pixel size: add an 'mpp' column or pass --mpp."
            )
        span = min(self.size) // max(1, round(min(self.size) / size_px))
        xs, ys = (
            np.linspace(0, side - span, math.ceil(side / span - 0.1)).astype(np.int64)
            for side in self.size
        )
        return TileGrid(np.array([(x, y) for y in ys for x in xs]), span, size_px, span)


class PixelMeasure[T](Measure[T]):
    def inputs(self, rows: pd.DataFrame, options: Mapping[str, Any]) -> dict[str, Input]:
        return pixel_inputs(rows, options)

    def open(self, item: Input) -> OpenInput:
        return OpenInput(item)


class CachedPixelMeasure[T](PixelMeasure[T], CachedMeasure[T]):
    pass


@dataclass(frozen=True)
class CleanTissue(CachedPixelMeasure[TissueMarks]):
    rule: str
    folder = "tissue"
    compressible = True

    def take(self, opened: OpenInput) -> TissueMarks:
        return opened.item.find_tissue(opened.slide, self.rule)

    def pack(self, value: TissueMarks) -> Arrays:
        return {name: getattr(value, name) for name in ("marks", "mpp", "black_fill", "solid")}

    def unpack(self, arrays: Arrays) -> TissueMarks:
        mpp, fill = Mpp(float(arrays["mpp"])), bool(arrays["black_fill"])
        return KeptTissue(arrays["marks"], mpp, fill, arrays["solid"])
