"""What a map is drawn on."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from pylorus.core.units import Mpp
from pylorus.engine.measures import Arrays
from pylorus.slides.opened import CachedPixelMeasure, OpenInput
from pylorus.slides.reader import Slide

_MAP_PX = 1400


@dataclass(frozen=True)
class Backdrop:
    """`size` is in the coordinates' units, and `mpp` is their scale."""

    size: tuple[float, float]
    mpp: float | None = None
    thumbnail: np.ndarray | None = None
    #: The slide's, to which QuPath crops. None without a slide.
    origin: tuple[float, float] | None = None

    @classmethod
    def of(cls, slide: Slide) -> Self:
        shrink = max(1, max(slide.size) / _MAP_PX)
        return cls(slide.size, slide.mpp, slide.thumbnail(Mpp(slide.mpp * shrink)), slide.origin)

    @classmethod
    def around(cls, coords: np.ndarray, span: float, mpp: float | None = None) -> Self:
        """A blank canvas, for tiles whose slide is not at hand."""
        width, height = coords.max(0) + span
        return cls((float(width), float(height)), mpp)

    @property
    def shape(self) -> tuple[int, int]:
        width, height = (math.ceil(side * _MAP_PX / max(self.size)) for side in self.size)
        return height, width


@dataclass(frozen=True)
class Thumbnail(CachedPixelMeasure[Backdrop]):
    """In grey: under an overlay, the stain would change every colour from the one in the legend."""

    folder = "thumbnails"

    def take(self, opened: OpenInput) -> Backdrop:
        whole = Backdrop.of(opened.slide)
        assert whole.thumbnail is not None
        return replace(whole, thumbnail=cv2.cvtColor(whole.thumbnail, cv2.COLOR_RGB2GRAY))

    def pack(self, value: Backdrop) -> Arrays:
        return vars(value)

    def unpack(self, arrays: Arrays) -> Backdrop:
        size, origin = (tuple(arrays[name].tolist()) for name in ("size", "origin"))
        return Backdrop(size, float(arrays["mpp"]), arrays["thumbnail"], origin)
