"""What is measured of each lesion."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus import __version__
from pylorus.core.cache import stamps
from pylorus.core.settings import Frozen
from pylorus.ct.cube import cut_cube
from pylorus.ct.itk_files import HEADERS_ONLY
from pylorus.ct.lesion import Lesion, choices, read_lesions
from pylorus.ct.plausibility import require_lesion_on_ct
from pylorus.ct.radiomics.params import Params
from pylorus.ct.volume import widened
from pylorus.engine.measures import Arrays, CachedMeasure, Opened

_CONTEXT_MM = 30
_READING_RULE = 2  # In the cache's keys. Raise it when the same files may give other voxels.


@dataclass(frozen=True)
class OutlinedScan:
    """A CT and its outlines, with the series and the label to read."""

    ct: Path | None
    mask: Path | None
    mask2: Path | None
    series: str | None
    label: str | None


class OpenScan(Opened):
    def __init__(self, item: OutlinedScan) -> None:
        self.item = item
        self._files = {k: v for k, v in vars(item).items() if isinstance(v, Path)}
        # The second file of such a pair may change unseen.
        super().__init__(
            not any(path.suffix.lower() in HEADERS_ONLY for path in self._files.values())
        )

    @property
    def identity(self) -> object:
        return __version__, _READING_RULE, self.item, list(map(stamps, self._files.values()))

    @cached_property
    def lesions(self) -> list[Lesion]:
        """One for each outline."""
        chosen: Any = {"series": self.item.series, "label": self.item.label}
        return read_lesions(self._files, chosen, "mask", *(["mask2"] if self.item.mask2 else []))

    @cached_property
    def for_model(self) -> list[Lesion]:
        """Upright, so that a scan gives the same numbers however its file orders the axes."""
        upright = [lesion.upright() for lesion in self.lesions]
        for lesion, column in zip(upright, ("mask", "mask2"), strict=False):
            require_lesion_on_ct(lesion, self._files["ct"].name, self._files[column].name)
        return upright


class LesionMeasure[T](CachedMeasure[T]):
    activity = "Measuring"
    folder = "lesions"

    def inputs(self, rows: pd.DataFrame, options: Any) -> dict[str, OutlinedScan]:
        inputs = {}
        for row in rows.filter(regex="(?i)^(id|ct|mask2?|ct_series|mask_label)$").to_dict(
            "records"
        ):
            files = (row.get(name) for name in ("ct", "mask", "mask2"))
            ct, mask, second = (path if isinstance(path, Path) else None for path in files)
            chosen = choices(row, options)
            inputs[row["id"]] = OutlinedScan(
                ct, mask, second, chosen.get("series"), chosen.get("label")
            )
        return inputs

    def open(self, item: OutlinedScan) -> OpenScan:
        return OpenScan(item)


@dataclass(frozen=True)
class LogVolume(LesionMeasure[np.ndarray]):
    def take(self, opened: OpenScan) -> np.ndarray:
        return np.log([opened.for_model[0].volume_ml])


@dataclass(frozen=True)
class Densities(LesionMeasure[np.ndarray]):
    """Of a lesion and its surroundings, to know one unlike the training lesions."""

    near_mm: float = 10

    def take(self, opened: OpenScan) -> np.ndarray:
        lesion = opened.for_model[0]
        near = _with_margin(lesion, self.near_mm)
        inside, around = near.ct.voxels[near.mask], near.ct.voxels
        densities = [np.percentile(part, [10, 50, 90]) for part in (inside, around)]
        # A step of 100 HU counts as much as a threefold volume.
        return np.r_[np.concatenate(densities) / 100, np.log(lesion.volume_ml)]


class Cube(Frozen):
    size: int = Field(default=24, ge=8, le=128)
    margin_mm: float = Field(default=8, ge=0, le=100)


@dataclass(frozen=True)
class CubeVoxels(LesionMeasure[np.ndarray]):
    cube: Cube

    def take(self, opened: OpenScan) -> np.ndarray:
        voxels = cut_cube(opened.for_model[0], self.cube.size, self.cube.margin_mm)
        return voxels.clip(-4000, 4000).astype(np.float16)


class Extraction(Frozen):
    params: Params
    slice: Literal["largest", "all"]
    ring_mm: float


@dataclass(frozen=True)
class RadiomicsFeatures(LesionMeasure[tuple[list[str], np.ndarray]]):
    """The features' names, and a row of values for each outline."""

    how: Extraction

    def take(self, opened: OpenScan) -> tuple[list[str], np.ndarray]:
        from pylorus.ct.radiomics.extract import extract_with_ring

        how, rows = self.how, []
        for lesion in opened.for_model:
            # Cropping frees the resampling grid from the scan's field of view.
            near = _with_margin(lesion, _CONTEXT_MM + how.ring_mm)
            rows.append(extract_with_ring(near, how.params, how.slice == "largest", how.ring_mm))
        names = list(rows[0])
        return names, np.array([[row.get(name, np.nan) for name in names] for row in rows])

    def pack(self, value: tuple[list[str], np.ndarray]) -> Arrays:
        return {"names": np.array(" ".join(value[0]).encode()), "values": value[1]}

    def unpack(self, arrays: Arrays) -> tuple[list[str], np.ndarray]:
        return _names(arrays["names"].item()), arrays["values"]


@lru_cache(maxsize=4)
def _names(joined: bytes) -> list[str]:
    return joined.decode().split()


def _with_margin(lesion: Lesion, margin_mm: float) -> Lesion:
    return lesion.cropped(widened(lesion.box, margin_mm / lesion.ct.spacing, lesion.mask.shape))
