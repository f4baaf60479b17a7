"""How infiltrated each tile is: from our own nuclei, or from an imported TIL map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pylorus.core.errors import InputError
from pylorus.learn.nuclei.census import Census
from pylorus.slides.images import read_image
from pylorus.slides.tile_shares import tile_shares

DENSITY, TIL_SHARE = "Lymphocytes per mm²", "TIL map value"
_PATCH_UM = 20, 256  # published maps have a pixel for every 50 or 100 um
_SLACK_PX = 1.5  # their makers round the number of patches in either direction


@dataclass(frozen=True)
class Infiltration:
    """Rasters over the whole slide, whose `size` is in level-0 pixels."""

    amount: np.ndarray  # uint8
    tissue: np.ndarray
    per_amount: float  # the value of tissue that has an amount of one in each cell
    unit: str
    size: tuple[int, int]

    @classmethod
    def counted(cls, census: Census, size: tuple[int, int]) -> Self:
        amount = census.lymphocytes.clip(max=255).astype(np.uint8)
        return cls(amount, census.examined, 1 / census.cell_mm2, DENSITY, size)

    @classmethod
    def imported(cls, path: Path, size: tuple[int, int], mpp: float) -> Self:
        """Red is lymphocytes, as a call or a probability. Black and white are not tissue."""
        pixels = read_image(path)
        shape = np.array(pixels.shape[1::-1])
        patch = max(size) / shape[np.argmax(size)]
        misfit = np.abs(np.divide(size, patch) - shape).max()
        if misfit > _SLACK_PX or not _PATCH_UM[0] <= patch * mpp <= _PATCH_UM[1]:
            raise InputError(
                f"The TIL map {path.name} has {shape[0]} x {shape[1]} pixels, which does not fit a "
                f"slide of {size[0] * mpp / 1000:.1f} x {size[1] * mpp / 1000:.1f} mm. It needs "
                f"a pixel for each square of {_PATCH_UM[0]} to {_PATCH_UM[1]} um of the whole slide."
            )
        bright = pixels > 127
        tissue = (bright[..., 0] | bright[..., 2]) & ~(pixels.min(2) > 250)
        if not tissue.any():
            raise InputError(f"The TIL map {path.name} shows no tissue: it has no red or blue.")
        return cls(pixels[..., 0] * tissue, tissue, 1 / 255, TIL_SHARE, size)

    def of_tiles(self, coords: np.ndarray, span: float, least_tissue: float = 0.05) -> np.ndarray:
        """The mean over each tile's tissue; NaN for a tile that has next to none."""
        amount, tissue = (
            tile_shares(raster, self.size, coords, span) for raster in (self.amount, self.tissue)
        )
        return self.per_amount * amount / np.where(tissue >= least_tissue, tissue, np.nan)
