"""Giving each row its id, and refusing rows that cannot be told apart."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.cohort.columns import try_numbers
from pylorus.cohort.contents import copies, digest
from pylorus.cohort.ids import input_id, patient_key
from pylorus.cohort.roles import KINDS
from pylorus.cohort.synonyms import meanings
from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import safe_name

_TELL_LESIONS_APART = ("mask", "mask_label", "ct_series")
# Equal rows are copies if chance would give them in fewer cohorts than this, and if no other row
# comes within this many columns, as some would where the columns go together.
_BY_CHANCE, _NEAR_MISS = 1e-6, 3
# In a column of so many values, two are one if they lie within this share of the usual gap.
_MEASURED, _ROUNDING = 20, 0.05


def row_ids(rows: pd.DataFrame, kind: str | None) -> list[str]:
    """The input's file name, made longer only where rows rightly share it."""
    patients = rows["patient"].tolist()
    own = rows["id"].tolist() if "id" in rows else [""] * len(rows)
    if kind is None:
        return _numbered([name or patient for name, patient in zip(own, patients, strict=True)])
    files = rows[kind].tolist()
    ids = [input_id(file) if file else name for file, name in zip(files, patients, strict=True)]
    ids = [
        f"{name}_{safe_name(region)}" if region else name
        for name, region in zip(ids, _regions(rows), strict=True)
    ]
    if _repeated(ids) and all(own) and not _repeated(own):
        return [safe_name(name) for name in own]
    if kind == "ct":
        # Scans are often all called image.nii.gz, and one scan may hold several lesions.
        for column in (name for name in rows.columns if name.casefold() in _TELL_LESIONS_APART):
            shared = _repeated([f"{file}|{name}" for file, name in zip(files, ids, strict=True)])
            ids = [
                f"{name}_{safe_name(input_id(cell))}"
                if cell and f"{file}|{name}".casefold() in shared
                else name
                for name, file, cell in zip(ids, files, rows[column], strict=True)
            ]
        shared = _repeated(ids)
        ids = [
            f"{safe_name(patient)}_{name}" if name.casefold() in shared else name
            for name, patient in zip(ids, patients, strict=True)
        ]
    return ids


def refuse_duplicates(rows: pd.DataFrame, paths: list[Path]) -> None:
    owners: dict[object, tuple[str, Path]] = {}
    named: dict[str, Path] = {}
    for name, patient, path, region in zip(
        rows["id"], rows["patient"], paths, _regions(rows), strict=True
    ):
        # By inode, so that a link is known for the file that it points to.
        status = path.stat()
        file = (status.st_dev, status.st_ino) if status.st_ino else path
        owner, first = owners.setdefault((file, region), (patient, path))
        if owner != patient:
            also = "" if first == path else f" (the same file as {first})"
            raise PylorusError(
                f"{path}{also} is listed under two patients, {owner} and {patient}. Correct one; "
                "for a microarray, give each row an 'annotation' and a 'region'."
            )
        # Ids become file names, which ignore letter case on Windows and macOS.
        if (other := named.get(name.casefold())) is not None:
            if other == path:
                raise PylorusError(f"{path} is listed twice, with the id '{name}'. Remove one.")
            raise PylorusError(
                f"Two inputs have the id '{name}': {other} and {path}. "
                "Rename one, or list them in a table with an 'id' column that tells them apart."
            )
        named[name.casefold()] = path


def content_key(path: Path) -> str:
    """A cheap digest of a file or DICOM folder, equal for its copies under any name or date."""
    return digest(Path(path), whole=False)


def refuse_copied_files(rows: pd.DataFrame) -> None:
    """No two patients have the same content in any column of inputs, whatever its files' names."""
    users = defaultdict(list)
    for kind in (kind for kind in KINDS if kind in rows):
        for path, patient, region in zip(rows[kind], rows["patient"], _regions(rows), strict=True):
            if isinstance(path, Path):
                users[path].append((region, patient))

    def sharing(paths: list[Path]) -> str | None:
        owners: dict[str | None, tuple[str, Path]] = {}
        for path in paths:
            for region, patient in users[path]:
                owner, first = owners.setdefault(region, (patient, path))
                if owner != patient:
                    return f"{owner} and {patient} ({first} and {path})"
        return None

    groups = [[path] for path in users] + copies(users, lambda paths: bool(sharing(paths)))
    if shared := list(filter(None, map(sharing, groups))):
        raise PylorusError(
            f"The same file, or a copy of it, is listed under two patients: {listing(shared, 3)}. "
            "A model would be tested on what it was trained on. Remove one of each pair, or give "
            "both rows the same patient id."
        )


def refuse_copied_rows(rows: pd.DataFrame, columns: Collection[str]) -> None:
    """No two patients have equal values in all of `columns`, unless chance can explain it."""
    codes = [_value_codes(rows[name]) for name in columns if name != "site"]
    if len(codes) <= _NEAR_MISS or len(rows) < 2:
        return
    # Columns that group the rows alike are one piece of evidence, unless each row is its own group.
    table = np.array(codes).T
    distinct, group = np.unique(table, axis=0, return_inverse=True)
    evidence = {
        index if column.max() >= len(distinct) / 2 else column.tobytes(): column
        for index, column in enumerate(distinct.T)
    }
    distinct = np.array(list(evidence.values())).T
    shares = np.array([np.bincount(column + 1)[column + 1] for column in distinct.T]).T
    log_chance = np.log(shares / len(distinct), where=distinct >= 0, out=np.zeros(shares.shape))
    unlikely = log_chance.sum(axis=1) + np.log(len(rows) ** 2 / 2) < np.log(_BY_CHANCE)
    patients = pd.DataFrame({"row": group.ravel(), "patient": rows["patient"].to_numpy()})
    patients = patients.drop_duplicates()
    patients = patients[patients["row"].duplicated(keep=False) & unlikely[patients["row"]]]
    pairs = [
        " and ".join(names.iloc[:2])
        for row, names in patients.groupby("row", sort=False)["patient"]
        if ((distinct != distinct[row]).sum(axis=1) <= _NEAR_MISS).sum() == 1
    ]
    if pairs:
        raise PylorusError(
            f"Two patients have the same value in all {len(codes):,} covariates, which cannot be "
            f"chance: {listing(pairs, 3)}. If one row is a copy, remove it or give both the same "
            "patient id. If the values were filled in for want of measurements, leave them empty."
        )


def _value_codes(column: pd.Series) -> np.ndarray:
    """Equal for equal values, however they are written or lightly rounded; -1 where missing."""
    values = try_numbers(column)
    if values.count() < column.count():
        return pd.factorize(column.map(meanings(column.dropna().unique(), column.name)))[0]
    codes, distinct = pd.factorize(values, sort=True)
    if len(gaps := np.diff(distinct)) >= _MEASURED:
        joined = np.cumsum(np.r_[False, gaps > _ROUNDING * np.quantile(gaps, 0.75)])
        codes = np.where(codes < 0, -1, joined[codes])
    # Numbered in order of appearance, so that columns which group the rows alike are equal.
    return pd.factorize(pd.Series(codes).where(codes >= 0))[0]


def refuse_overlap(first: pd.DataFrame, second: pd.DataFrame, which: str) -> None:
    """Two cohorts that must be independent share no patient, file, copy of a file or id."""
    known = set(map(patient_key, first["patient"]))
    if shared := [name for name in second["patient"].unique() if patient_key(name) in known]:
        raise PylorusError(
            f"{which} share patients, which would flatter the results: {listing(shared)}. "
            "Remove them from one; or, if they are different people, give them different ids."
        )
    kinds = [next((name for name in rows if name in KINDS), None) for rows in (first, second)]
    if all(kinds):
        paths = [*first[kinds[0]], *second[kinds[1]]]
        both = pd.concat([first, second], ignore_index=True)
        refuse_duplicates(both, paths)
        refuse_copied_files(both.astype(object).where(both.notna(), None))


def _regions(rows: pd.DataFrame) -> list[str | None]:
    """Each row's core of a microarray. Without an annotation, a region is just anatomy."""
    if "region" not in rows or "annotation" not in rows:
        return [None] * len(rows)
    pairs = zip(rows["region"], rows["annotation"], strict=True)
    return [region if annotation else None for region, annotation in pairs]


def _repeated(names: list[str]) -> set[str]:
    return {name for name, count in Counter(map(str.casefold, names)).items() if count > 1}


def _numbered(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered
