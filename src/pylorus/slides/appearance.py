"""What a slide or image looks like, in a dozen numbers that need no network: colour and texture."""

from dataclasses import dataclass

import cv2
import numpy as np

from pylorus.core.recipe import Tiling
from pylorus.slides.opened import CachedPixelMeasure, OpenInput

# Models store these numbers, so a change needs a new field on their cards.
_TILING = Tiling(size_um=128, size_px=128)
_TISSUE_RULE = "colour-and-focus-2"
_TILES = 32
_SCALES_PX = (1, 2, 4, 8)
_GLASS = 0.15  # optical density
_SMALL = 1e-3


@dataclass(frozen=True)
class ColourAndTexture(CachedPixelMeasure[np.ndarray]):
    activity = "Looking at images"

    def take(self, opened: OpenInput) -> np.ndarray:
        grid = opened.plan(_TILING, _TISSUE_RULE)
        spread = np.unique(np.linspace(0, len(grid) - 1, _TILES).astype(int))
        return np.mean(
            [_of_tile(tile.pixels) for tile in opened.tiles(grid.select(spread))], axis=0
        )


def _of_tile(pixels: np.ndarray) -> np.ndarray:
    """All are logarithms, so that each counts alike: the stain's depth and hue, then its grain."""
    density = -np.log((pixels.astype(np.float32) + 1) / 256)
    depth = density.mean(axis=2)
    stained = depth >= min(_GLASS, depth.max())
    mean = depth[stained].mean() + _SMALL
    red, green, blue = density[stained].mean(axis=0) + _SMALL
    haematoxylin = (density[..., 0] / (density[..., 1] + _GLASS))[stained]
    blurred = [depth, *(cv2.GaussianBlur(depth, (0, 0), scale) for scale in _SCALES_PX)]
    grain = np.abs(np.diff(blurred, axis=0))[:, stained].mean(axis=1)
    tails = np.percentile(depth[stained], [10, 99])
    ratios = [*(np.r_[tails, grain] / mean), haematoxylin.std()]
    return np.log(np.array([mean, red / green, blue / green, *ratios]) + _SMALL)
