"""`radiomics`: a table of features, a row for each outlined lesion."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import pandas as pd

from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.roles import COMPANIONS, KINDS
from pylorus.cohort.shards import Shard
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import (
    ClusterOptions,
    CtOptions,
    PathArg,
    TableArg,
    TableOptions,
    refuse_unknown,
)
from pylorus.core.result import Exclusion, Result
from pylorus.ct.labels import VOXEL_VALUE
from pylorus.ct.measures import LesionMeasure, OpenScan
from pylorus.ct.plausibility import why_not_hounsfield
from pylorus.ct.radiomics.extract import NO_3D, extract_with_ring, needs_largest_slice
from pylorus.ct.radiomics.params import Convention, Params, parse_params, read_params
from pylorus.engine.jobs import clustered
from pylorus.engine.measures import Arrays
from pylorus.engine.store import Store
from pylorus.results.single_table import check_table_output, write_result_table

FORMAT_VERSION = 1
_MAX_RING_MM = 50


class RadiomicsOptions(TableOptions, CtOptions, ClusterOptions, total=False):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class RadiomicsResult(Result):
    features: pd.DataFrame


class _Row(NamedTuple):
    largest: bool  # whether only the largest slice was measured
    values: dict[str, float]
    not_hounsfield: str  # why not, or ""


@clustered
def radiomics(
    cohort: TableArg,
    output: PathArg | None = None,
    *,
    slice: Literal["auto", "all", "largest"] = "auto",
    params: PathArg | dict[str, Any] | None = None,
    convention: Convention | None = None,
    ring_mm: float = 0,
    shard: str | None = None,
    **options: Unpack[RadiomicsOptions],
) -> RadiomicsResult:
    """Measure each row's `ct` inside its `mask`. `params` is a PyRadiomics parameter file.

    `auto` measures in 3D, unless every outline is of key slices only.
    """
    refuse_unknown(options, RadiomicsOptions)
    if slice not in (extents := ("auto", "all", "largest")):
        raise unknown("--slice", slice, extents)
    if not 0 <= ring_mm <= _MAX_RING_MM:
        raise PylorusError(f"--ring-mm must be from 0 to {_MAX_RING_MM}, not {ring_mm}.")
    recipe = _recipe(params, convention)
    if recipe.setting.label:
        options.setdefault("label", f"{VOXEL_VALUE}{recipe.setting.label}")
    part = Shard.parse(shard)
    file = None if output is None else Path(output).expanduser()
    file = file and part.within(file.parent) / file.name
    inputs = [cohort, options.get("clinical")]
    if file:
        if file.name.casefold() == "excluded.csv":
            raise PylorusError("excluded.csv is written beside the features: choose another name.")
        check_table_output(file, inputs)
    read = part.of(read_cohort(cohort, options, ("ct",), allow_copies=True))
    if not {"ct", "mask"} <= set(read.rows):
        raise PylorusError("The table needs 'ct' and 'mask' columns: see --column ct=NAME.")

    measure = _TableRow(recipe, slice, ring_mm)
    taken = Store(options).get(measure, read.rows.drop(columns="mask2", errors="ignore"))
    measured, failed = dict(taken), taken.failures
    if not measured:
        reasons = listing((f"{item.id}: {item.reason}" for item in failed), 3)
        raise PylorusError(f"No lesion could be measured. {reasons}")
    # A column must mean one thing, so CT shares no table with other units, nor 2D with 3D.
    other_units = {name: row.not_hounsfield for name, row in measured.items() if row.not_hounsfield}
    if 2 * len(other_units) <= len(measured):
        failed += [Exclusion(name, f"The scan {why}") for name, why in other_units.items()]
        measured = {name: row for name, row in measured.items() if name not in other_units}
        other_units = {}
    largest = all(row.largest for row in measured.values())
    failed += [Exclusion(name, NO_3D) for name, row in measured.items() if row.largest != largest]
    found = {name: row.values for name, row in measured.items() if row.largest == largest}
    features = pd.DataFrame(list(found.values()), list(found))
    extent = (
        "on the largest slice" if largest else "by slice" if recipe.setting.force2D else "in 3D"
    )
    how = f"{extent}; {recipe.setting.convention}; settings {recipe.digest()}; ring {ring_mm:g} mm"
    carried = read.rows.drop(columns=[*KINDS, *COMPANIONS, *features], errors="ignore")
    carried["recipe"] = f"format {FORMAT_VERSION}; {how}"
    table = carried.join(features, on="id", how="inner").reset_index(drop=True)

    excluded = (*read.excluded, *failed)
    summary = (
        f"RadiomicsResult {features.shape[1]:,} features {extent} for {len(table):,} lesion(s)."
    )
    if gaps := int(features.isna().any(axis=1).sum()):
        summary += f" {gaps} have empty cells: the scan is too thin for LoG, or no voxels touch."
    if other_units:
        summary += (
            f"\n{len(other_units):,} of {len(measured):,} scans are not CT in Hounsfield units "
            f"({listing(other_units, 3)}), and were measured as they are. Their features cannot be "
            "compared with those of CT. Set 'normalize' and a bin width that suits them in --params."
        )
    if file:
        write_result_table(file, table, inputs)
        reasons = pd.DataFrame([vars(item) for item in excluded], columns=["id", "reason"])
        write_result_table(file.with_name("excluded.csv"), reasons, inputs)
        summary += f"\nFeatures: {file}"
    return RadiomicsResult(summary=summary, output=file, excluded=excluded, features=table)


def _recipe(params: PathArg | dict[str, Any] | None, convention: Convention | None) -> Params:
    if isinstance(params, dict):
        recipe = parse_params(params, "params")
    else:
        recipe = Params() if params is None else read_params(Path(params))
    return recipe.changed(convention=convention) if convention else recipe


@dataclass(frozen=True)
class _TableRow(LesionMeasure[_Row]):
    """Of the lesion as its file lies, as PyRadiomics measures it."""

    params: Params
    extent: str
    ring_mm: float

    def take(self, opened: OpenScan) -> _Row:
        (lesion,), params = opened.lesions, self.params
        largest = self.extent == "largest" or (
            self.extent == "auto" and needs_largest_slice(lesion, params)
        )
        units = "" if params.setting.normalize else why_not_hounsfield(lesion)
        return _Row(largest, extract_with_ring(lesion, params, largest, self.ring_mm), units)

    def pack(self, value: _Row) -> Arrays:
        return {"json": np.array(json.dumps(value, default=float).encode())}

    def unpack(self, arrays: Arrays) -> _Row:
        return _Row(*json.loads(arrays["json"].item()))
