"""What teaching keeps in its folder beside the marks: the classes, and the table of slides."""

import re
from pathlib import Path

import pandas as pd

from pylorus.cohort.inputs import read_inputs
from pylorus.core.errors import PylorusError
from pylorus.core.files import write_json
from pylorus.core.progress import note
from pylorus.core.stored import read_stored
from pylorus.report.maps import class_colours
from pylorus.slides.annotations.regions import IGNORE
from pylorus.viewer.work_folder import FORMAT_VERSION, MARKS, TABLE
from pylorus.viewer.work_table import WorkTable, as_rows

_MOST_SLIDES, _MOST_CLASSES = 2000, 32
_FIRST_CLASSES = ("normal", "tumour")
# In QuPath, a closing star makes a class one to ignore.
_NAME = re.compile(r"[^\x00-\x1f]{0,39}[^\x00-\x1f*]")


class Workspace:
    def __init__(self, path: Path, rows: pd.DataFrame, has_regions: bool) -> None:
        """The `rows` join those that the table has. The folder must have been claimed."""
        if len(rows) > _MOST_SLIDES:
            raise PylorusError(f"Up to {_MOST_SLIDES:,} slides can be opened, not {len(rows):,}.")
        if "region" in rows and rows["region"].notna().any():
            raise PylorusError(
                "The cores of a microarray cannot be marked here. Use QuPath for those."
            )
        self.path, record = path, read_stored(path / MARKS.record, FORMAT_VERSION)
        self.classes: list[str] = record.get("classes", [] if has_regions else list(_FIRST_CLASSES))
        #: The files of marks into which a model's map was accepted.
        self._model_labelled: set[str] = set(record.get("model_labelled", ()))
        #: By file of marks, the size of the slide that they were made on.
        self._bytes: dict[str, int] = record.get("slide_bytes", {})
        self._take(rows)
        self._table.write(self._notes(), with_inputs=True)
        everyone = read_inputs(path / TABLE, {}, ["slide"])
        for item in everyone.excluded:
            note(f"{item.id} is left out. {item.reason}")
        self._take(everyone.rows)
        self.save()

    @property
    def colours(self) -> dict[str, str]:
        return class_colours(self.classes) | {IGNORE: "#b4b4b4"}

    @property
    def model_labelled(self) -> set[str]:
        """Their slides' ids."""
        pairs = zip(self.rows["id"], self.files, strict=True)
        return {name for name, file in pairs if file.name in self._model_labelled}

    def note_model_labelled(self, number: int) -> None:
        self._model_labelled.add(self.files[number].name)
        self.save()

    def note_marks(self, number: int) -> None:
        if self._noted.get(number) != (how := self._how_made(self.files[number])):
            self._table.write({number: how})
            self._noted[number] = how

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
        record = {
            "classes": self.classes,
            "model_labelled": sorted(self._model_labelled),
            "slide_bytes": self._bytes,
        }
        write_json(self.path / MARKS.record, {"format_version": FORMAT_VERSION, **record})

    def _take(self, rows: pd.DataFrame) -> None:
        """Marks must never be laid over another slide than the one that they were made on."""
        self.rows, self._table = rows, WorkTable(as_rows(rows), self.path, MARKS)
        self.files, self._noted = self._table.files, dict[int, str]()
        for slide, file in zip(rows["slide"], self.files, strict=True):
            size = slide.stat().st_size
            if file.exists() and self._bytes.get(file.name, size) != size:
                raise PylorusError(
                    f"{slide} is not the slide on which {file} was marked: its size differs. "
                    "Rename it, or choose another folder with -o."
                )
            self._bytes[file.name] = size

    def _notes(self) -> dict[int, str]:
        return {n: self._how_made(file) for n, file in enumerate(self.files) if file.exists()}

    def _how_made(self, file: Path) -> str:
        if b"geometry" not in file.read_bytes():
            return ""
        return (
            "partly model-labelled" if file.name in self._model_labelled else "marked in the viewer"
        )
