"""Which slides make up each specimen, from a cohort table or a folder of predictions."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.columns import numbers
from pylorus.cohort.ids import input_id, patient_id, patient_key
from pylorus.cohort.roles import chosen_roles, find_roles
from pylorus.cohort.spelling import tidy
from pylorus.cohort.table import read_table
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import SlideOptions, TableArg
from pylorus.core.result import Exclusion
from pylorus.core.stored import refuse_newer_results
from pylorus.slides.lesion.section import SectionFiles


class SeriesSlide(NamedTuple):
    id: str
    first_strip: int | None


@dataclass(frozen=True)
class Series:
    """`specimens` also lists the slides that have no `files`, so that their gaps are shown."""

    specimens: dict[str, list[SeriesSlide]]
    files: dict[str, SectionFiles]
    excluded: list[Exclusion]

    @property
    def unplaced(self) -> list[str]:
        """The lost slides whose specimen is not known."""
        placed = {member.id for members in self.specimens.values() for member in members}
        return [item.id for item in self.excluded if item.failed and item.id not in placed]

    def with_tumour_free(self, slides: Collection[str]) -> Series:
        files = {
            name: replace(own, is_tumour_free=name in slides and not own.annotation)
            for name, own in self.files.items()
        }
        return replace(self, files=files)


def read_series(source: TableArg, options: SlideOptions) -> Series:
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        return _from_predictions(Path(source), options.get("mpp"))
    cohort = read_cohort(source, options, ("slide",), need_patients=False)
    if cohort.kind != "slide" or "annotation" not in cohort.rows:
        raise PylorusError(
            "A map needs a table with 'slide' and 'annotation' columns, or the folder that "
            "`pylorus predict` wrote. With --files, each annotation must be named after its slide."
        )
    rows = cohort.rows.to_dict("records")
    files = {
        row["id"]: SectionFiles(
            row["id"],
            row["slide"],
            row["annotation"],
            None,
            row.get("artefacts"),
            row.get("mpp"),
            options.get("mpp"),
        )
        for row in rows
    }
    if cohort.excluded:
        rows = _with_lost_rows(rows, source, options)
    return Series(_grouped(rows), files, list(cohort.excluded))


def _with_lost_rows(rows: list[Any], source: TableArg, options: SlideOptions) -> list[Any]:
    """A cohort drops the rows whose files are absent, but they still hold a place in the series."""
    table = read_table(source, options.get("sheet"), options.get("missing", ()))
    roles = find_roles(table.columns, chosen_roles(options.get("column")))
    if "slide" not in roles:
        return rows
    kept = {row["id"]: row for row in rows}
    listed = []
    for number, cells in enumerate(table.to_dict("records"), 1):
        row = {role: cells[name] for role, name in roles.items()}
        name = input_id(row["slide"]) if row["slide"] else f"row {number}"
        name = row["id"] if row.get("id") in kept else name
        patient = patient_id(row.get("patient") or name)
        listed.append(kept.pop(name, None) or row | {"id": name, "patient": patient})
    return [*listed, *kept.values()]


def _from_predictions(folder: Path, fallback_mpp: float | None) -> Series:
    if not (folder / "inputs.csv").is_file():
        raise PylorusError(
            f"{folder} has no inputs.csv. Give the folder that `pylorus predict` wrote for slides, "
            "or a table with 'slide' and 'annotation' columns."
        )
    refuse_newer_results(folder)
    table = read_table(folder / "inputs.csv")
    if "id" not in table or table["id"].isna().any():
        raise PylorusError(f"Every row of {folder / 'inputs.csv'} needs an id. Run predict again.")
    rows = table.to_dict("records")
    scales = table.reindex(columns=["mpp", "fallback_mpp"]).apply(numbers).fillna(0)
    files, excluded, maps = {}, [], _folder_of_maps(folder)
    for row, (mpp, as_predicted) in zip(rows, scales.to_numpy().tolist(), strict=True):
        name = row["id"]
        slide, drawn, artefacts = (
            row.get(role) and folder / row[role] for role in ("slide", "annotation", "artefacts")
        )
        if (tiles := maps / name / "tiles.csv").is_file():
            files[name] = SectionFiles(
                name,
                slide,
                drawn,
                tiles,
                artefacts,
                mpp or None,
                fallback_mpp or as_predicted or None,
            )
        else:
            excluded.append(Exclusion(name, f"There are no tile predictions at {tiles}."))
    unlisted = [item for item in _failed_in(folder) if item.id not in set(table["id"])]
    return Series(_grouped(rows), files, excluded + unlisted)


def _folder_of_maps(folder: Path) -> Path:
    """Where several models predicted, each has a folder of its own."""
    if any(folder.glob("*/tiles.csv")):
        return folder
    found = {path.parents[1] for path in folder.glob("[!.]*/*/tiles.csv")}
    if len(found) > 1:
        raise PylorusError(
            f"{folder} holds the maps of several models ({listing(sorted(p.name for p in found))}). "
            "Run predict with --method or --target to choose one."
        )
    return found.pop() if found else folder


def _failed_in(folder: Path) -> list[Exclusion]:
    try:
        failures = read_table(folder / "excluded.csv")
    except PylorusError:  # there were none
        return []
    return [Exclusion(name, reason) for name, reason in failures.iloc[:, :2].to_numpy()]


def _grouped(rows: list[Any]) -> dict[str, list[SeriesSlide]]:
    """By specimen, or by patient. Two patients' specimens never merge for sharing a name."""
    strips = numbers(pd.Series([row.get("strip") for row in rows], name="strip", dtype=object))
    if not ((strips.dropna() % 1 == 0) & strips.dropna().between(0, 10_000)).all():
        raise PylorusError("The 'strip' column must hold whole numbers: each slide's first strip.")
    # In a table that names no patients, each slide stands in for one.
    no_patients = all(row.get("patient") in (None, patient_id(row["id"])) for row in rows)
    groups: dict[tuple[str, str], list[SeriesSlide]] = {}
    names: dict[tuple[str, str], tuple[str, str]] = {}
    for row, strip in zip(rows, strips, strict=True):
        patient, specimen = row.get("patient") or row["id"], tidy(row.get("specimen") or "")
        key = "" if specimen and no_patients else patient_key(patient), specimen.casefold()
        names.setdefault(key, (patient, specimen))
        groups.setdefault(key, []).append(
            SeriesSlide(row["id"], None if pd.isna(strip) else int(strip))
        )
    plain = [specimen or patient for patient, specimen in names.values()]
    return {
        name if plain.count(name) == 1 else " ".join(names[key]).strip(): groups[key]
        for key, name in zip(names, plain, strict=True)
    }
