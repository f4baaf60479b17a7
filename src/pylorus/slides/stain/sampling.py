"""What a whole slide or image looks like, from a bounded sample of its pixels."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from pylorus.slides.stain.density import GLASS, Floats, densities, sample
from pylorus.slides.stain.normalisers import Pixels

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

DETAIL_MPP = 0.5
THUMBNAIL_MPP = 4.0
THUMBNAIL_PX = 64  # a 256 um tile's footprint in the thumbnail
_OVERVIEW_MPP = 16.0
_PATCHES = 48


class Sample(NamedTuple):
    pixels: Pixels
    glass: Floats


def detail(source: Slide | Pixels) -> Sample:
    """Tissue at a scale where nuclei are resolved."""
    if not isinstance(source, np.ndarray):
        source = _mosaic(source, _tissue_places(source), DETAIL_MPP)
    return Sample(source, glass_colour(source))


def thumbnail(source: Slide | Pixels) -> Sample:
    if isinstance(source, np.ndarray):
        return Sample(footprint(source), glass_colour(source))
    places = _tissue_places(source)
    glass = glass_colour(_mosaic(source, places, DETAIL_MPP))
    return Sample(_mosaic(source, places, THUMBNAIL_MPP), glass)


def footprint(tile: Pixels) -> Pixels:
    size = THUMBNAIL_PX, THUMBNAIL_PX
    # Area averaging is fast only by whole factors.
    factor = min(4, max(1, min(tile.shape[:2]) // THUMBNAIL_PX))
    whole = cv2.resize(tile, (size[0] * factor, size[1] * factor))
    return np.asarray(cv2.resize(whole, size, interpolation=cv2.INTER_AREA), np.uint8)


def glass_colour(image: Pixels) -> Floats:
    """The scanner's white: the brightest pixels, in lumens and clefts.

    The darker or more coloured those are, the more the usual 240 is believed instead.
    """
    pixels = sample(np.asarray(cv2.blur(image, (3, 3)))).reshape(
        -1, 3
    )  # sharpening overshoots white
    brightness = pixels @ np.ones(3, np.float32)
    # Pure white is padding, where the scanner stored nothing.
    brightness[sample(image).reshape(-1, 3).min(axis=1) == 255] = 0
    count = len(pixels) // 50 + 1
    brightest = pixels[np.argpartition(brightness, -count)[-count:]].mean(axis=0) + 1
    trust = np.clip(min((brightest.min() - 150) / 30, (70 - np.ptp(brightest)) / 25), 0, 1)
    return trust * brightest + (1 - trust) * GLASS


def _tissue_places(slide: Slide) -> np.ndarray:
    """Level-0 points spread over the stained tissue."""
    overview = slide.thumbnail(_OVERVIEW_MPP)
    red, green, blue = densities(overview, glass_colour(overview))
    # Both stains absorb green most. Pen, dust and coverslip edges do not.
    stained = np.flatnonzero((green > 0.1) & (green > 0.85 * red) & (green > 1.15 * blue))
    if len(stained) < _PATCHES:  # a field with no glass makes its palest tissue look like some
        stained = np.arange(len(green))
    cells = np.column_stack(np.divmod(stained, overview.shape[1])[::-1])
    # Each cell has a fixed rank, so a slightly different mask picks nearly the same ones.
    order = np.random.default_rng(0).random(len(green))[stained]
    return (cells[np.argsort(order)[:_PATCHES]] + 0.5) * (slide.size[0] / overview.shape[1])


def _mosaic(slide: Slide, places: np.ndarray, mpp: float) -> Pixels:
    span = min(max(1, round(THUMBNAIL_PX * mpp / slide.mpp)), *slide.size)
    corners = (places - span / 2).clip(0, np.subtract(slide.size, span)).astype(int)
    return np.concatenate([slide.read(x, y, span, THUMBNAIL_PX) for x, y in corners.tolist()])
