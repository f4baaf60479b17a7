"""What every format provides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil, log2

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # height x width x RGB
Box = tuple[float, float, float, float]  # left, top, right, bottom in level-0 pixels
BACKGROUND = 255
CONVERT = (
    "Export it from the scanner's software as SVS or TIFF, or convert it with Bio-Formats: "
    "bfconvert -noflat -bigtiff -tilex 512 -tiley 512 -compression LZW SLIDE NEW.ome.tif"
)


class CorruptTile(Exception):
    """One stored tile cannot be decoded."""


class Incomplete(Exception):
    """The file ends before its contents do."""


class Unsupported(Exception):
    """The file is not a slide that can be read. The message says why."""

    def __init__(self, reason: str, remedy: str = "Export it as an 8-bit RGB SVS or TIFF.") -> None:
        super().__init__(reason)
        self.remedy = remedy

    def explained(self, name: str) -> str:
        return f"{name} is not a supported slide: {self}. {self.remedy}"


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution. `decode(column, row, reduction)` may be called from several threads."""

    size: tuple[int, int]
    downsample: float
    tile: tuple[int, int]
    decode: Callable[[int, int, int], Pixels | None]  # None where nothing was scanned
    reductions: tuple[int, ...] = (1,)  # shrink factors that make decoding cheaper
    unscanned: NDArray[np.bool_] | None = None  # rows x columns, where the file says so up front

    def absent_tiles(self, box: Box) -> NDArray[np.bool_]:
        """For each stored tile under the box, whether the file leaves it out."""
        assert self.unscanned is not None
        left, top, right, bottom = (np.divide(box, self.tile * 2) / self.downsample).round(6)
        return self.unscanned[int(top) : ceil(bottom), int(left) : ceil(right)]


@dataclass(frozen=True)
class Source:
    levels: list[Level]  # finest first; never a label or macro image
    close: Callable[[], None]
    mpp: tuple[float, float] | None = None
    magnification: float | None = None  # the nominal one, at which 40x means about 0.25 um
    origin: tuple[int, int] = (0, 0)
    scanner: str | None = None


def number(text: object) -> float | None:
    """A positive number from metadata, in which scanners also write 0, commas and words."""
    try:
        value = float(str(text).replace(",", "."))
    except ValueError:
        return None
    return value if 0 < value < np.inf else None


def level_scale(
    full: tuple[int, int], size: tuple[int, int], tile: tuple[int, int], stated: float | None
) -> float | None:
    """How many times smaller a level is than the full image. None if that cannot be known.

    Some writers pad each level to whole tiles, so only the scale that they state is true. Others
    state the full image's scale on every level, so a statement must fit the size.
    """

    def fits(scale: float) -> bool:
        return bool(np.abs(np.subtract(size, np.divide(full, scale))).max() <= 1)

    ratio = max(full) / max(size)
    if stated and stated > 1.03:
        stated = round(stated) if abs(round(stated) / stated - 1) < 0.002 else stated
        # The full image's own padding makes a level look up to a tile too small.
        excess = np.subtract(size, np.divide(full, stated))
        if np.all((excess > np.divide(tile, -stated) - 1) & (excess <= tile)):
            return stated
    # Scanners shrink by a whole number and round the size, so the plain ratio would drift.
    if fits(halvings := 2 ** max(0, round(log2(ratio)))):
        return halvings
    if size[0] % tile[0] == size[1] % tile[1] == 0:
        return None
    if fits(whole := max(1, round(ratio))):
        return whole
    shrink = np.divide(size, full)
    return ratio if np.ptp(shrink) <= 2 / min(full) + 0.01 * shrink[0] else None


def bits_in_use(samples: Iterable[np.ndarray], stated: int = 16) -> int:
    """Cameras of 10 to 14 bits store their values in 16, and not every file says so.

    Glass is nearly white, so the brightest value shows the depth. The very top value is left out,
    because writers fill with it.
    """
    brightest = 0
    for sample in samples:
        brightest = max(brightest, int(sample.max(where=sample < 0xFFFF, initial=0)))
        if brightest.bit_length() >= stated - 1:
            break
    needed = brightest.bit_length()
    return stated if needed in (0, stated - 1, stated) else max(8, needed + needed % 2)


def as_rgb(pixels: np.ndarray, bits: int = 16, premultiplied: bool = False) -> Pixels:
    """Grey, RGB or either with alpha, as 8-bit RGB over the background.

    `bits` is how many of the bits of 16-bit values are in use.
    """
    if pixels.dtype.itemsize == 2:
        pixels = np.minimum(pixels >> (bits - 8), 255).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if premultiplied:
            pixels = np.minimum(pixels, alpha) + (BACKGROUND - alpha)
        elif alpha.min() < 255:
            absorbed = (BACKGROUND - pixels).astype(np.uint16) * alpha // 255
            pixels = (BACKGROUND - absorbed).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def from_ycbcr(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
