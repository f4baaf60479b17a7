"""`radiomics`: a table of features, a row for each outlined lesion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import nan
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack

import pandas as pd

from pylorus import __version__
from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.roles import COMPANIONS, KINDS
from pylorus.cohort.shards import Shard
from pylorus.core.cache import stamps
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
from pylorus.ct.itk_files import HEADERS_ONLY
from pylorus.ct.labels import VOXEL_VALUE
from pylorus.ct.lesion import choices, read_lesion
from pylorus.ct.plausibility import why_not_hounsfield
from pylorus.ct.radiomics.extract import NO_3D, extract_with_ring, needs_largest_slice
from pylorus.ct.radiomics.params import Convention, Params, parse_params, read_params
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.engine.memo import key_of, remembered
from pylorus.workflows._result_table import check_table_output, write_result_table

FORMAT_VERSION = 1
_MAX_RING_MM = 50
_READING_RULE = 2  # In the cache's key. Raise it when the same files may give other voxels.


class RadiomicsOptions(TableOptions, CtOptions, ClusterOptions, total=False):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class Measured(Result):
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
) -> Measured:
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

    rows = {row["id"]: row for row in read.rows.to_dict("records")}
    work = partial(_measure_once, recipe, slice, ring_mm, options)
    measured, failed = run_jobs(work, rows, "Measuring", "lesions")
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
    summary = f"Measured {features.shape[1]:,} features {extent} for {len(table):,} lesion(s)."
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
    return Measured(summary=summary, output=file, excluded=excluded, features=table)


def _recipe(params: PathArg | dict[str, Any] | None, convention: Convention | None) -> Params:
    if isinstance(params, dict):
        recipe = parse_params(params, "params")
    else:
        recipe = Params() if params is None else read_params(Path(params))
    return recipe.changed(convention=convention) if convention else recipe


def _measure_once(
    params: Params, extent: str, ring_mm: float, options: CtOptions, row: Mapping[Any, Any]
) -> _Row:
    """Through the cache, so that a rerun measures only what is left."""
    measure = partial(_measure, params, extent, ring_mm, options, row)
    paths = [Path(row[name]) for name in ("ct", "mask") if row[name]]
    # The second file of such a pair may change unseen.
    if any(path.suffix.lower() in HEADERS_ONLY for path in paths):
        return measure()
    files = [(path, stamps(path)) for path in paths]
    key = key_of(
        __version__, _READING_RULE, params.digest(), extent, ring_mm, choices(row, options), files
    )
    largest, values, units = remembered(key, measure)
    return _Row(largest, {name: nan if v is None else v for name, v in values.items()}, units)


def _measure(
    params: Params, extent: str, ring_mm: float, options: CtOptions, row: Mapping[Any, Any]
) -> _Row:
    lesion = read_lesion(row, options)
    largest = extent == "largest" or (extent == "auto" and needs_largest_slice(lesion, params))
    units = "" if params.setting.normalize else why_not_hounsfield(lesion)
    return _Row(largest, extract_with_ring(lesion, params, largest, ring_mm), units)
