"""What a model measures of each lesion. None of it depends on labels or on other patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.core.options import Options
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.ct.cube import cut_cube
from pylorus.ct.lesion import Lesion, choices, read_lesions
from pylorus.ct.plausibility import require_lesion_on_ct
from pylorus.ct.radiomics.params import Params
from pylorus.ct.volume import widened
from pylorus.engine.jobs import run_jobs

_CONTEXT_MM = 30


class Size(Frozen):
    def take(self, readings: Sequence[Lesion]) -> np.ndarray:
        return np.log([readings[0].volume_ml])


class Looks(Frozen):
    """A lesion's density and that of its surroundings, to know one unlike the training lesions."""

    near_mm: float = 10

    def take(self, readings: Sequence[Lesion]) -> np.ndarray:
        lesion = readings[0]
        near = lesion.cropped(
            widened(lesion.box, self.near_mm / lesion.ct.spacing, lesion.mask.shape)
        )
        inside, around = near.ct.voxels[near.mask], near.ct.voxels
        densities = [np.percentile(part, [10, 50, 90]) for part in (inside, around)]
        # A step of 100 HU counts as much as a threefold volume.
        return np.r_[np.concatenate(densities) / 100, np.log(lesion.volume_ml)]


class Cube(Frozen):
    size: int = Field(default=24, ge=8, le=128)
    margin_mm: float = Field(default=8, ge=0, le=100)

    def take(self, readings: Sequence[Lesion]) -> np.ndarray:
        return cut_cube(readings[0], self.size, self.margin_mm).clip(-4000, 4000).astype(np.float16)


class Radiomics(Frozen):
    params: Params
    slice: Literal["largest", "all"]
    ring_mm: float

    def take(self, readings: Sequence[Lesion]) -> list[pd.Series]:
        """The features of each reading. Cropping frees the grid from the scan's field of view."""
        from pylorus.ct.radiomics.extract import extract_with_ring

        found = []
        for lesion in readings:
            margin = (_CONTEXT_MM + self.ring_mm) / lesion.ct.spacing
            near = lesion.cropped(widened(lesion.box, margin, lesion.mask.shape))
            values = extract_with_ring(near, self.params, self.slice == "largest", self.ring_mm)
            found.append(pd.Series(values))
        return found


Measure = Size | Looks | Cube | Radiomics


@dataclass
class Measurements:
    """Shared by the methods of one call, which say what they want first: each CT is read once."""

    options: Options
    _wanted: dict[str, Measure] = field(default_factory=dict)
    _taken: dict[str, dict[str, Any]] = field(default_factory=dict)
    _reasons: dict[str, str] = field(default_factory=dict)

    def want(self, measure: Measure) -> None:
        if (key := measure.digest()) not in self._wanted:
            self._wanted[key] = measure
            self._taken.clear()

    def prepare(self, rows: pd.DataFrame) -> list[Exclusion]:
        records = self._records(rows)
        new = {k: row for k, row in records if k not in self._taken and k not in self._reasons}
        work = partial(_take, self._wanted, self.options)
        taken, failures = run_jobs(work, new, "Measuring", "lesions")
        self._taken |= taken
        self._reasons |= {item.id: item.reason for item in failures}
        return [Exclusion(row["id"], self._reasons[k]) for k, row in records if k in self._reasons]

    def of(self, measure: Measure, rows: pd.DataFrame) -> list[Any]:
        digest = measure.digest()
        return [self._taken[key][digest] for key, _ in self._records(rows)]

    def _records(self, rows: pd.DataFrame) -> list[tuple[str, dict[Any, Any]]]:
        """Keyed by files, since a test cohort may use the training cohort's ids again."""
        return [
            (repr([*map(row.get, ("ct", "mask", "mask2")), choices(row, self.options)]), row)
            for row in rows.to_dict("records")
        ]


def _take(
    wanted: Mapping[str, Measure], options: Options, row: Mapping[Any, Any]
) -> dict[str, Any]:
    columns = ["mask", "mask2"] if pd.notna(row.get("mask2")) else ["mask"]
    # Upright, so that a scan gives the same numbers however its file orders the axes.
    readings = [lesion.upright() for lesion in read_lesions(row, options, *columns)]
    for column, reading in zip(columns, readings, strict=True):
        require_lesion_on_ct(reading, row["ct"].name, row[column].name)
    return {key: measure.take(readings) for key, measure in wanted.items()}
