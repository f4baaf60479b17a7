"""The cohort: one row for each input, with its patient, its files and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pylorus.cohort.cells import is_workbook, table_name
from pylorus.cohort.clinical import join_clinical, join_results
from pylorus.cohort.columns import numbers, with_plain_decimals
from pylorus.cohort.identity import refuse_copied_files, refuse_duplicates, row_ids
from pylorus.cohort.ids import barcode_site, input_id, kind_by_extension, patient_id, patient_key
from pylorus.cohort.labels import one_spelling
from pylorus.cohort.matching import match_files
from pylorus.cohort.paths import locate_files, why_absent
from pylorus.cohort.roles import (
    COMPANIONS,
    KINDS,
    ChosenColumns,
    chosen_roles,
    find_roles,
    header_key,
    is_site_heading,
)
from pylorus.cohort.table import as_column, mark_missing, missing_words, read_text
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import Names, TableArg, TableOptions
from pylorus.core.progress import note
from pylorus.core.result import Exclusion


@dataclass(frozen=True)
class Cohort:
    """`rows` has `id`, `patient` and each role under its own name; a missing cell is None.

    File columns hold absolute paths, `mpp` holds floats, and all else is text.
    """

    rows: pd.DataFrame
    excluded: tuple[Exclusion, ...] = ()

    @property
    def kind(self) -> str | None:
        """The column that holds the inputs; None for a table of covariates alone."""
        return next((name for name in self.rows.columns if name in KINDS), None)


def read_cohort(
    source: TableArg,
    options: TableOptions | None = None,
    kinds: Sequence[str] = KINDS,
    need_patients: bool = True,
    allow_copies: bool = False,
) -> Cohort:
    """Read a cohort table. Where it has several of `kinds`, the first is its input.

    Where patients are needed, two may not have the same content, unless `allow_copies`.
    """
    options = options or {}
    clinical, folder = options.get("clinical"), options.get("files")
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir() and clinical is not None:
        source, clinical, folder = clinical, None, source
    rows, clinical_rows = _read_tables(source, clinical, options)
    rows, excluded = _with_patients(rows, table_name(source), need_patients, folder is not None)
    patients = rows["patient"].tolist()

    bases = [Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser().parent]
    if folder is not None:
        bases.append(Path(folder).expanduser())
        rows, unmatched = match_files(rows, bases[-1], kinds)
        excluded += unmatched
    rows, absent = _with_files(rows, bases, kinds, options.get("missing", ()))
    excluded += absent
    if need_patients and not allow_copies:
        refuse_copied_files(rows)

    if clinical_rows is not None:
        rows, unlisted = join_clinical(rows, clinical_rows, patients)
        excluded += unlisted
    return Cohort(with_typed_roles(rows), tuple(excluded))


def read_rows(source: TableArg, options: TableOptions) -> Cohort:
    """A table of results, whose files are not looked for. Rows may share an `id`."""
    rows, clinical = _read_tables(source, options.get("clinical"), options)
    rows, excluded = _with_patients(rows, table_name(source), needed=False, matching=False)
    files = [name for name in (*KINDS, *COMPANIONS) if name in rows]
    ids = rows["patient"]
    if "id" in rows:
        ids = rows["id"].fillna(ids)
    elif files:
        ids = rows[files[0]].map(input_id, na_action="ignore").fillna(ids)
    rows = rows.drop(columns=files).assign(id=ids)
    if clinical is not None:
        rows = join_results(rows, clinical)
    return Cohort(with_typed_roles(rows), tuple(excluded))


def with_typed_roles(rows: pd.DataFrame) -> pd.DataFrame:
    """One spelling for each site and fold, sites from barcodes, and `mpp` as numbers."""
    if "site" not in rows and (hospital := next(filter(is_site_heading, rows), None)):
        rows = rows.assign(site=rows[hospital])
    typed = {role: one_spelling(rows[role]) for role in ("site", "fold") if role in rows}
    sites = [barcode_site(patient) for patient in rows["patient"]]
    if "site" in typed:
        typed["site"] = as_column((a or b for a, b in zip(typed["site"], sites, strict=True)), rows)
    elif any(sites):
        typed["site"] = as_column(sites, rows)
    if "mpp" in rows:
        typed["mpp"] = as_column((None if pd.isna(x) else x for x in numbers(rows["mpp"])), rows)
    return rows.assign(**typed).reset_index(drop=True)


def _read_tables(
    source: TableArg, clinical: TableArg | None, options: TableOptions
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    sheet, missing = options.get("sheet"), options.get("missing", ())
    chosen = chosen_roles(options.get("column"))
    ids = [name for role in ("id", "patient", *KINDS) for name in chosen.get(role, [])]
    tables = [read_text(source, sheet, ids)]
    if clinical is not None:
        tables.append(read_text(clinical, None if is_workbook(source) else sheet, ids))
    columns = {header_key(name): name for table in tables for name in table.columns}
    for name in (name for names in chosen.values() for name in names):
        if header_key(name) not in columns:
            raise unknown("column", name, columns.values())
    rows, *others = (_with_roles(table, chosen, missing) for table in tables)
    if clinical is None:
        return rows, None
    if "patient" not in others[0]:
        key = _stand_in_for_patient(others[0]) or _refuse_no_patient(
            others[0], table_name(clinical)
        )
        others[0]["patient"] = others[0][key]
    return rows, others[0]


def _with_roles(table: pd.DataFrame, chosen: ChosenColumns, missing: Names) -> pd.DataFrame:
    roles = find_roles(table.columns, chosen)
    # The site keeps its own heading too, so that it can be named as a covariate.
    replaced = {name for role, name in roles.items() if role != "site" or name.lower() == role}
    rest = table.drop(columns=list(replaced))
    rest.columns = [f"{name} (table)" if name in roles else name for name in rest.columns]
    filled = {r: table[name] for r, name in roles.items() if r == "patient" or table[name].any()}
    rows = pd.concat([pd.DataFrame(filled, index=table.index), rest], axis=1)
    names = ("id", "patient", *KINDS, *COMPANIONS)
    return with_plain_decimals(mark_missing(rows, missing, keep=names), keep=names)


def _stand_in_for_patient(rows: pd.DataFrame) -> str | None:
    """A column of TCGA barcodes, or else a plain `id`."""
    for name, column in rows.items():
        cells = column.dropna()
        if len(cells) and all(barcode_site(input_id(cell)) for cell in cells):
            return str(name)
    has_files = any(kind in rows for kind in KINDS)
    return "id" if "id" in rows and not has_files else None


def _refuse_no_patient(rows: pd.DataFrame, name: str) -> str:
    raise PylorusError(
        f"There is no 'patient' column in {name}, which has {listing(rows.columns)}. Say which it "
        "is with --column patient=NAME; name the file column if every file is another patient's."
    )


def _with_patients(
    rows: pd.DataFrame, name: str, needed: bool, matching: bool
) -> tuple[pd.DataFrame, list[Exclusion]]:
    kind = next((kind for kind in KINDS if kind in rows), None)
    numbered = [f"row {number}" for number in range(1, len(rows) + 1)]
    files = [cell and input_id(cell) for cell in rows[kind]] if kind else [None] * len(rows)
    if "patient" in rows:
        written = rows["patient"].tolist()
    elif column := _stand_in_for_patient(rows):
        written = [cell and (input_id(cell) if column in KINDS else cell) for cell in rows[column]]
    elif kind and not needed:
        written = files
    elif kind or matching:
        _refuse_no_patient(rows, name)
    else:
        note(f"There is no 'patient' column in {name}, so each row counts as another patient.")
        written = numbered
    if not needed:
        written = [text or file for text, file in zip(written, files, strict=True)]
    # P1 and p1 are one patient: the other reading would let them into different folds.
    first: dict[str, str] = {}
    patients = [text and first.setdefault(patient_key(text), patient_id(text)) for text in written]
    excluded = [
        Exclusion(file or number, "The row names no patient.", failed=False)
        for patient, file, number in zip(patients, files, numbered, strict=True)
        if not patient
    ]
    if not first:
        raise PylorusError(f"The 'patient' column of {name} is empty.")
    rows = rows.assign(patient=as_column(patients, rows))
    return rows[rows["patient"].notna()], excluded


def _with_files(
    rows: pd.DataFrame, bases: list[Path], kinds: Sequence[str], missing: Names
) -> tuple[pd.DataFrame, list[Exclusion]]:
    kind = next((kind for kind in (*kinds, *KINDS) if kind in rows), None)
    ids = row_ids(rows, kind)
    located, absent = locate_files(rows, bases, kind, missing_words(missing))
    # Beside the inputs, a column "CT" that names no file may say who had chemotherapy.
    clinical = [name for name in KINDS if name != kind and name in rows and not any(located[name])]
    kept_as_text = mark_missing(rows[clinical], missing).add_suffix(" (table)")
    rows = located.drop(columns=clinical).assign(**kept_as_text)
    rows["id"] = as_column(ids, rows)
    rows = rows[list(dict.fromkeys(["id", "patient", kind or "id", *rows.columns]))]
    if kind is None:
        return rows, []
    excluded, kept = [], []
    for position, (name, path) in enumerate(zip(ids, rows[kind], strict=True)):
        if position in absent:
            excluded.append(Exclusion(name, why_absent(*absent[position])))
        elif path is None:
            excluded.append(Exclusion(name, f"The row names no {kind} file.", failed=False))
        else:
            kept.append(position)
    if not kept:
        raise PylorusError(f"No row has all of its files. {excluded[0].id}: {excluded[0].reason}")
    rows = rows.iloc[kept]
    refuse_duplicates(rows, rows[kind].tolist())
    # STAMP's and CLAM's tables call it a slide whether the file holds pixels or features.
    if kind == "slide" and all(kind_by_extension(path.name) == "features" for path in rows[kind]):
        rows = rows.drop(columns="features", errors="ignore").rename(columns={"slide": "features"})
    return rows, excluded
