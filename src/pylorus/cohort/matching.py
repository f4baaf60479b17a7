"""`--files`: giving each row its files by id, and listing what did not match on both sides."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pylorus.cohort.columns import agreed
from pylorus.cohort.companions import with_companions
from pylorus.cohort.folders import Found, scan
from pylorus.cohort.ids import input_id, is_normal_sample, kind_by_extension
from pylorus.cohort.named_files import by_file_name
from pylorus.cohort.owners import Owners, by_patient
from pylorus.cohort.roles import KINDS
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError, listing
from pylorus.core.progress import note
from pylorus.core.result import Exclusion


class _Matching(NamedTuple):
    kind: str
    files: list[Found]  # all of that kind
    matches: list[list[Found]]  # each row's
    refused: dict[Found, Exclusion]  # those that came close, and why they were not taken


def match_files(
    rows: pd.DataFrame, folder: Path, kinds: Sequence[str]
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """A row for each file that matched, by the row's file name or else by its patient."""
    if not folder.is_dir():
        raise PylorusError(f"--files takes a folder, and {folder} is not one.")
    folder = folder.resolve()
    found = scan(folder)
    named = next((kind for kind in (*kinds, *KINDS) if kind in rows), None)
    owners = Owners(rows["patient"], folder)
    matching = _match(rows, named, found, kinds, owners)
    if (
        named
        and not any(matching.matches)
        and not any(map(kind_by_extension, rows[named].dropna()))
    ):
        # A clinical sheet's "Slide" or "CT" column need not hold file names.
        rows, named = rows.rename(columns={named: f"{named} (table)"}), None
        matching = _match(rows, None, found, kinds, owners)
    kind, files, matches, _ = matching
    if not any(matches):
        written = rows[named or "patient"].dropna()
        raise PylorusError(
            f"No file in {folder} matches the table. The table has {listing(written, 3)}; "
            f"the folder has {listing((item.id for item in files), 3) or 'no usable files'}. If "
            "another column holds the files' names, pass --column slide=NAME."
        )
    excluded = _unmatched(rows, named, matching, folder)
    positions = [position for position, items in enumerate(matches) for _ in items]
    matched = rows.iloc[positions].drop(columns=named or []).reset_index(drop=True)
    role = next(role for role in (named, kind, *kinds) if role in kinds and role in _serves(kind))
    matched[role] = as_column((item.path for items in matches for item in items), matched)
    if not named and "annotation" not in matched and "mask" not in matched:
        matched = _one_row_each(matched, role)
    return with_companions(matched, role, found, owners), excluded


def _match(
    rows: pd.DataFrame, named: str | None, found: list[Found], kinds: Sequence[str], owners: Owners
) -> _Matching:
    """With the first kind of file of which any matches."""
    written, patients = rows[named or "patient"].tolist(), rows["patient"].tolist()
    preferred = _preferred(written, named, kinds)
    refused: dict[Found, Exclusion]
    for kind in preferred:
        files = [item for item in found if item.kind == kind]
        if named:
            matches, refused = by_file_name(written, patients, files, owners), {}
        else:
            matches, refused = by_patient(patients, files, owners)
        if any(matches):
            return _Matching(kind, files, matches, refused)
    return _Matching(preferred[0], [item for item in found if item.kind in preferred], [], {})


def _unmatched(
    rows: pd.DataFrame, named: str | None, matching: _Matching, folder: Path
) -> list[Exclusion]:
    _, files, matches, refused = matching
    names = rows[named] if named else [None] * len(rows)
    reason = f"No file in {folder.name} matches this row."
    alone = [
        Exclusion(input_id(name) if name else patient, reason, failed=bool(name))
        for name, patient, items in zip(names, rows["patient"], matches, strict=True)
        if not items
    ]
    used = {item for items in matches for item in items}
    unused = [item for item in files if item not in used]
    if alone:
        note(f"Rows with no file: {len(alone)} ({listing((item.id for item in alone), 5)}).")
    if unused:
        note(f"Files with no row: {len(unused)} ({listing((f.path.name for f in unused), 5)}).")
    return alone + [
        refused.get(item) or Exclusion(item.id, _why_unused(item), failed=False) for item in unused
    ]


def _one_row_each(rows: pd.DataFrame, role: str) -> pd.DataFrame:
    """A clinical export may repeat a patient, once for each sample."""
    merged = rows.drop_duplicates(role).copy()
    columns = [name for name in rows.columns if name not in (role, "patient", "id")]
    for _, group in rows[rows[role].duplicated(keep=False)].groupby(role, sort=False):
        patient = group["patient"].iloc[0]
        merged.loc[group.index[0], columns] = [agreed(patient, group[name]) for name in columns]
    return merged


def _serves(kind: str) -> tuple[str, ...]:
    """The roles that a file of this kind can play: a TIFF may be one field, a PNG a slide."""
    return ("slide", "image") if kind in ("slide", "image") else (kind,)


def _preferred(written: list[str | None], named: str | None, kinds: Sequence[str]) -> list[str]:
    """Kinds of file, first that which the table's own names point to."""
    example = next(filter(None, written), "")
    order = (
        [named, kind_by_extension(example)] if named == "image" else [kind_by_extension(example)]
    )
    order += [kind for kind in (named, *KINDS) if kind != "image"] + ["image"]
    return [k for k in dict.fromkeys(order) if k in KINDS and set(_serves(str(k))) & set(kinds)]


def _why_unused(item: Found) -> str:
    if is_normal_sample(item.id):
        return "Its barcode says that it is normal tissue."
    return f"No row of the table matches {item.path.name}."
