"""The folder that teaching fills: the marks, the table that names them, and the classes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.table import read_text
from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import safe_name, write_csv, write_json
from pylorus.core.stored import read_stored
from pylorus.report.maps import class_colours
from pylorus.slides.annotations.regions import IGNORE

RECORD, COHORT, _LABELS = "teaching.json", "cohort.csv", "labels"
MOST_SLIDES, _MOST_CLASSES = 2000, 32
_FIRST_CLASSES = ["normal", "tumour"]
# In QuPath, a closing star makes a class one to ignore.
_NAME = re.compile(r"[^\x00-\x1f]{0,39}[^\x00-\x1f*]")


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path, self.cohort = path, path / COHORT
        record: Mapping[str, Any] = read_stored(path / RECORD) if (path / RECORD).exists() else {}
        if not record and (
            taken := [n for n in (COHORT, _LABELS, "models", "inputs.csv") if (path / n).exists()]
        ):
            raise PylorusError(
                f"{path} already holds {listing(taken)} from other work. Choose another folder with -o."
            )
        self.classes: list[str] = record.get("classes", [])
        #: The slides on which a model's map was accepted as marks.
        self.model_labelled: set[str] = set(record.get("model_labelled", ()))
        self._bytes: dict[str, int] = record.get("slide_bytes", {})
        self._is_new = not record

    @property
    def colours(self) -> dict[str, str]:
        return class_colours(self.classes) | {IGNORE: "#b4b4b4"}

    def labels_of(self, name: str) -> Path:
        return self.path / _LABELS / f"{safe_name(name)}.geojson"

    def admit(self, rows: pd.DataFrame, from_table: bool, has_regions: bool) -> None:
        """Add slides to the table. What the user has typed there stays, unless a table replaces it."""
        if "region" in rows and rows["region"].notna().any():
            raise PylorusError(
                "The cores of a microarray cannot be marked here. Use QuPath for those."
            )
        table = rows.set_index("id").astype(object).map(str, na_action="ignore")
        if self.cohort.exists():
            kept = self._table()
            leading, trailing = (table, kept) if from_table else (kept, table)
            order = list(dict.fromkeys([*kept.index, *table.index]))
            columns = list(dict.fromkeys([*kept, *table]))
            table = (
                table[["slide"]].combine_first(leading).combine_first(trailing).loc[order, columns]
            )
        self._refuse_confusion(rows, list(table.index))
        table = table.reindex(columns=list(dict.fromkeys([*table, "annotation"]))).astype(object)
        for name in table.index:
            if (path := self.labels_of(name)).exists():
                table.loc[name, "annotation"] = (
                    self._cell(name) if b"geometry" in path.read_bytes() else None
                )
        if self._is_new and not has_regions:
            self.classes = list(_FIRST_CLASSES)
        self.save()
        write_csv(self.cohort, table.reset_index(names="id"))

    def note_marks(self, name: str, has_any: bool) -> None:
        """One cell is changed, in the table as it now is."""
        table, cell = self._table(), self._cell(name) if has_any else None
        table = table.reindex(columns=list(dict.fromkeys([*table, "annotation"]))).astype(object)
        if name in table.index and table.loc[name, "annotation"] != cell:
            table.loc[name, "annotation"] = cell
            write_csv(self.cohort, table.reset_index(names="id"))

    def checked_name(self, name: object, renaming: str | None = None) -> str:
        if not isinstance(name, str) or not _NAME.fullmatch(name := name.strip()):
            raise PylorusError("A class needs a name of up to 40 characters, with no * at its end.")
        if name.casefold() in {
            each.casefold() for each in [*self.classes, IGNORE] if each != renaming
        }:
            raise PylorusError(f"The name '{name}' is taken. Choose another.")
        if renaming is None and len(self.classes) >= _MOST_CLASSES:
            raise PylorusError(f"There may be up to {_MOST_CLASSES} classes.")
        return name

    def save(self) -> None:
        record = {"classes": self.classes, "model_labelled": sorted(self.model_labelled)}
        write_json(self.path / RECORD, {"format_version": 1, **record, "slide_bytes": self._bytes})

    def _table(self) -> pd.DataFrame:
        table = read_text(self.cohort)
        if "id" not in table or not table["id"].is_unique or table["id"].isna().any():
            raise PylorusError(
                f"Every row of {self.cohort} needs its own 'id'. Put that column back."
            )
        return table.set_index("id")

    def _cell(self, name: str) -> str:
        return self.labels_of(name).relative_to(self.path).as_posix()

    def _refuse_confusion(self, rows: pd.DataFrame, ids: list[str]) -> None:
        """Marks must never be laid over another slide than the one that they were made on."""
        if len(ids) > MOST_SLIDES:
            raise PylorusError(
                f"Up to {MOST_SLIDES:,} slides can be opened at once, not {len(ids):,}."
            )
        files = pd.Series([self.labels_of(name).name.casefold() for name in ids], ids)
        if len(alike := files.index[files.duplicated(keep=False)]):
            raise PylorusError(
                f"The slides {listing(alike)} would share a file of marks. Rename one."
            )
        for name, slide in zip(rows["id"], rows["slide"], strict=True):
            size = Path(slide).stat().st_size
            if self.labels_of(name).exists() and self._bytes.get(name, size) != size:
                raise PylorusError(
                    f"{slide} is not the slide '{name}' that was marked in {self.path}: its size "
                    "differs. Rename it, or choose another folder with -o."
                )
            self._bytes[name] = size
