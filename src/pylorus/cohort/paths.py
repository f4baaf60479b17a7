"""From what a table says in a file column to the file itself."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pylorus.cohort.ids import file_name, input_id, kind_by_extension, name_key
from pylorus.cohort.roles import COMPANIONS, KINDS
from pylorus.cohort.table import as_column

_USUAL_KINDS = {
    "slide": ("slide", "image", "features"),
    "image": ("image", "slide"),
    "features": ("features",),
    "ct": ("ct",),
    "annotation": ("annotation",),
}
_MASK_KINDS = ("ct", "image", "slide", "dicom")


class Locator:
    """Looks in each base folder in turn. Names may lack their extension, or come from Windows."""

    def __init__(self, bases: list[Path]) -> None:
        self._bases = [str(base.absolute()) for base in bases]
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, text: str, role: str) -> list[Path]:
        """The file; or each of those that a name without its extension could mean."""
        written = os.path.expanduser(text.strip('"').replace("\\", "/"))  # noqa: PTH111
        for base in self._bases:
            # Strings, because pathlib would take most of the time for 100,000 rows.
            path = os.path.normpath(os.path.join(base, written))  # noqa: PTH118
            if os.path.isfile(path):  # noqa: PTH113
                return [Path(path)]
            folder, name = os.path.split(path)
            names = self._listing(folder).get(name_key(name), [])
            # Before trying it as a folder: a MIRAX slide has a folder of the same name.
            for kind in _USUAL_KINDS.get(role, _MASK_KINDS):
                if found := [other for other in names if kind_by_extension(other) == kind]:
                    # CLAM keeps each slide's features twice, and only the .h5 has coordinates.
                    found = [other for other in found if not other.endswith(".pt")] or found
                    return [Path(folder, other) for other in found]
            if os.path.isdir(path):  # noqa: PTH112
                return [Path(path)]
        return []

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, {})
            for name in sorted(path.name for path in Path(folder).glob("*")):
                for key in {name_key(name), name_key(input_id(name))}:
                    listing.setdefault(key, []).append(name)
        return self._listings[folder]


class Absent(NamedTuple):
    """A file that a row needs. `text` is what its cell says, and `candidates` all it could mean."""

    role: str
    text: str = ""
    candidates: Sequence[Path] = ()


def locate_files(
    rows: pd.DataFrame, bases: list[Path], kind: str | None, missing: frozenset[str]
) -> tuple[pd.DataFrame, dict[int, Absent]]:
    """File columns as paths or None; and, by position, each needed file that is absent."""
    locator, located = Locator(bases), {}
    absent: dict[int, Absent] = {}
    for role in (role for role in (*KINDS, *COMPANIONS) if role in rows):
        paths = []
        for position, cell in enumerate(rows[role].tolist()):
            found = locator.find(cell, role) if isinstance(cell, str) else [cell]
            needed = role == kind or role in COMPANIONS
            if len(found) != 1 and needed and cell.casefold() not in missing:
                absent.setdefault(position, Absent(role, cell, found))
            paths.append(found[0] if len(found) == 1 else None)
        located[role] = as_column(paths, rows)
    rows = rows.assign(**located)
    return rows, dict.fromkeys(_without_core(rows, kind), Absent("annotation")) | absent


def why_absent(role: str, text: str = "", candidates: Sequence[Path] = ()) -> str:
    if candidates:
        names = " or ".join(path.name for path in candidates)
        return f"The {role} '{text}' could be {names}. Write it with its extension."
    if not text:
        return "Its slide is a microarray, and the row lacks the 'annotation' or the 'region'."
    bare = file_name(text) == text
    remedy = "Pass its folder with --files." if bare else "Paths start from the table's folder."
    return f"The {role} file is missing: {text} does not exist. {remedy}"


def _without_core(rows: pd.DataFrame, kind: str | None) -> list[int]:
    """The rows that would be given the whole of a microarray, with every other patient's cores."""
    if not {kind, "annotation", "region"} <= set(rows):
        return []
    files, has_core = rows[str(kind)], rows["annotation"].notna() & rows["region"].notna()
    return np.flatnonzero(~has_core & files.notna() & files.isin(set(files[has_core]))).tolist()
