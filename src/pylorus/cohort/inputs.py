"""`INPUT...`: files, folders and tables, as one cohort."""

import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import pandas as pd

from pylorus.cohort.cells import is_table, table_name
from pylorus.cohort.clinical import join_clinical
from pylorus.cohort.cohort import Cohort, read_cohort, read_rows, with_typed_roles
from pylorus.cohort.folders import kind_of_file, scan
from pylorus.cohort.identity import refuse_duplicates
from pylorus.cohort.ids import input_id, name_key, patient_id, patient_key
from pylorus.cohort.owners import name_starts
from pylorus.cohort.roles import KINDS
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import TableArg, TableOptions
from pylorus.core.result import Exclusion

_CAN_STAND_IN = {"slide": "image", "image": "slide"}


def read_inputs(
    inputs: TableArg | Sequence[TableArg],
    options: TableOptions | None = None,
    kinds: Sequence[str] = KINDS,
) -> Cohort:
    """Every input of the given `kinds`, each under its kind's column; other cells are None.

    Without a table, each file is its own patient. Empty `kinds` asks for a table's rows alone.
    """
    options = options or {}
    sources = [inputs] if isinstance(inputs, str | os.PathLike | pd.DataFrame) else list(inputs)
    cohorts = [_read_one(source, options, kinds) for source in sources]
    if (clinical := options.get("clinical")) is not None:
        cohorts = _with_clinical(sources, cohorts, clinical, options)
    excluded = tuple(item for cohort in cohorts for item in cohort.excluded)
    tables = [cohort.rows for cohort in cohorts if len(cohort.rows)]
    if not tables:
        reasons = listing((f"{item.id}: {item.reason}" for item in excluded), 3)
        raise PylorusError(f"There is nothing to read. {reasons}")
    rows = pd.concat(tables, ignore_index=True).astype(object)
    rows = rows.where(rows.notna(), None)
    if kinds and len(tables) > 1:
        refuse_duplicates(rows, [path for _, path in input_files(rows, kinds)])
    return Cohort(rows, excluded)


def input_files(rows: pd.DataFrame, kinds: Sequence[str] = KINDS) -> list[tuple[str, Path]]:
    """Each row's kind of input and its path: the first of `kinds` that it has."""
    present = [kind for kind in kinds if kind in rows]
    return [
        next((kind, path) for kind, path in zip(present, paths, strict=True) if path)
        for paths in zip(*(rows[kind] for kind in present), strict=True)
    ]


def _read_one(source: TableArg, options: TableOptions, kinds: Sequence[str]) -> Cohort:
    if isinstance(source, pd.DataFrame) or is_table(source):
        return _from_table(source, options, kinds)
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    wanted = " or ".join(kinds) or "table"
    if not path.exists():
        return _failed(path, f"The file is missing: {path} does not exist.")
    if path.is_dir():
        if options.get("clinical") is not None:
            return _from_table(path, options, kinds)
        files = [(role, item.path) for item in scan(path) if (role := _role(item.kind, kinds))]
        if not files:
            return _failed(path, f"There are no {wanted} files in {path}.")
    elif kinds:
        # A file of no known kind goes to the reader, which says what is wrong with it.
        kind = kind_of_file(path) or ("slide" if "slide" in kinds else kinds[0])
        if not (role := _role(kind, kinds)):
            return _failed(path, f"{path.name} is of the kind '{kind}', but {wanted} is needed.")
        files = [(role, path)]
    else:
        return _failed(path, f"{path.name} is not a table.")
    ids = [input_id(file) for _, file in files]
    columns: dict[str, Sequence[object]] = {"id": ids, "patient": [patient_id(i) for i in ids]}
    for kind in dict.fromkeys(role for role, _ in files):
        columns[kind] = [file if role == kind else None for role, file in files]
    rows = pd.DataFrame(columns, dtype=object)
    refuse_duplicates(rows, [file for _, file in files])
    return Cohort(with_typed_roles(rows))


def _with_clinical(
    sources: list[TableArg], cohorts: list[Cohort], clinical: TableArg, options: TableOptions
) -> list[Cohort]:
    """Join `clinical` to the files that were given one by one. Tables and folders have it already."""
    single = [
        not is_table(source) and Path(str(source)).expanduser().is_file() and len(cohort.rows) > 0
        for source, cohort in zip(sources, cohorts, strict=True)
    ]
    if not any(single):
        return cohorts
    table = read_rows(clinical, options | {"clinical": None}).rows
    owners = dict(zip(map(patient_key, table["patient"]), table["patient"], strict=True))
    owners |= dict(zip(map(name_key, table["id"]), table["patient"], strict=True))
    files = pd.concat([cohort.rows for cohort in compress(cohorts, single)], ignore_index=True)
    files = files.drop(columns="site", errors="ignore").astype(object)
    files = files.where(files.notna(), None)
    found = [next(filter(None, map(owners.get, name_starts(name))), None) for name in files["id"]]
    files["patient"] = [owner or own for owner, own in zip(found, files["patient"], strict=True)]
    rows, _ = join_clinical(files, table, [])
    listed = pd.notna(found)
    reason = f"No row of {table_name(clinical)} names this file or its patient."
    unlisted = tuple(Exclusion(name, reason) for name in rows["id"][~listed])
    others = [cohort for cohort, is_single in zip(cohorts, single, strict=True) if not is_single]
    return [Cohort(with_typed_roles(rows[listed]), unlisted), *others]


def _from_table(source: TableArg, options: TableOptions, kinds: Sequence[str]) -> Cohort:
    cohort = read_cohort(source, options, kinds or KINDS, need_patients=False)
    if not kinds or cohort.kind in kinds:
        return cohort
    if role := _role(cohort.kind, kinds):
        return Cohort(cohort.rows.rename(columns={cohort.kind: role}), cohort.excluded)
    raise PylorusError(
        f"There is no {' or '.join(kinds)} column in {table_name(source)}. "
        f"Name one with --column {kinds[0]}=NAME, or pass the files' folder with --files."
    )


def _role(kind: str | None, kinds: Sequence[str]) -> str | None:
    return next((role for role in (kind, _CAN_STAND_IN.get(kind or "")) if role in kinds), None)


def _failed(path: Path, reason: str) -> Cohort:
    return Cohort(pd.DataFrame(), (Exclusion(input_id(path), reason),))
