"""The `[nuclei]` table of a configuration file."""

from typing import Literal

from pydantic import Field

from pylorus.core.settings import Frozen
from pylorus.learn.loop.schedule import Schedule

# The numbers in three public datasets' label files, grouped as their papers group them.
SCHEMES = {
    "consep": {"other": [1], "inflammatory": [2], "epithelial": [3, 4], "spindle": [5, 6, 7]},
    "glysac": {"other": [1, 2, 9, 10], "lymphocyte": [4, 5, 6, 7], "epithelial": [3, 8]},
    "brca-m2c": {"inflammatory": [1], "epithelial": [2], "spindle": [3]},
}
_LYMPHOCYTE_NAMES = ("lymphocyte", "lymphocytes", "inflammatory")


class NucleiSettings(Frozen):
    # A scheme's name, or a table from each number or name in the labels to the class to learn.
    classes: Literal["consep", "glysac", "brca-m2c"] | dict[str, str] = Field(default_factory=dict)
    lymphocytes: tuple[str, ...] | None = None
    start: Literal["shipped", "imagenet"] = "shipped"
    mpp: float = Field(default=0.5, ge=0.2, le=0.7)
    crop_px: int = Field(default=160, ge=64, le=512, multiple_of=16)
    batch: int = Field(default=8, ge=2, le=256)
    epochs: int = Field(default=10, ge=1, le=10_000)
    steps: int = Field(default=100, ge=1, le=100_000)  # batches in an epoch
    rate: float = Field(default=5e-4, gt=0)
    floor: float = Field(default=0.01, ge=0, le=1)  # the share of the rate left at the end

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            epochs=self.epochs, rate=self.rate, decay=0.05, warmup=0.02, floor=self.floor, clip=5
        )

    @property
    def renames(self) -> dict[str, str]:
        if isinstance(self.classes, dict):
            return self.classes
        return {str(code): name for name, codes in SCHEMES[self.classes].items() for code in codes}

    def lymphocytes_among(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        if self.lymphocytes is not None:
            return self.lymphocytes
        return tuple(name for name in classes if name.casefold() in _LYMPHOCYTE_NAMES)
