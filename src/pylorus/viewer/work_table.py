"""The cohort.csv of a work folder. It is read before each change, since the user may add to it."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.table import read_text
from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import safe_name, write_bytes, write_csv
from pylorus.core.progress import note
from pylorus.viewer.work_folder import TABLE, Drawing

type Row = dict[str, Any]


class WorkTable:
    def __init__(self, rows: list[Row], output: Path, drawing: Drawing) -> None:
        self._drawing = drawing
        self._rows, self._output, self._path = rows, output, output / TABLE
        #: Where each row's drawing is saved.
        self.files = [
            self._file(row, saved or {})
            for row, saved in zip(rows, self._match(self._read()), strict=True)
        ]
        names = Counter(file.name.casefold() for file in self.files)
        if alike := [
            r["id"] for r, f in zip(rows, self.files, strict=True) if names[f.name.casefold()] > 1
        ]:
            raise PylorusError(f"The drawings of {listing(alike)} would share a file. Rename one.")

    def write(self, notes: Mapping[int, str], with_inputs: bool = False) -> None:
        """`notes` say how each saved drawing was made, by row; an empty drawing has an empty note.

        `with_inputs` brings every other cell up to date.
        """
        _, column, note_column, folder, *_ = self._drawing
        table, is_overwritten = self._read(), False
        for number, (row, saved) in enumerate(zip(self._rows, self._match(table), strict=True)):
            if saved is None:
                table.append(saved := {})
            if with_inputs or not saved:
                cells = self._cells(row, saved)
                is_overwritten |= any(saved.get(k) not in (None, v) for k, v in cells.items())
                saved |= cells
            if number in notes:
                name = f"{folder}/{self.files[number].name}"
                saved |= {column: name if notes[number] else None, note_column: str(notes[number])}
            elif with_inputs:
                saved |= {column: _text(row.get(column)), note_column: None}
        if is_overwritten:
            copies = (self._output / "earlier" / f"cohort-{n}.csv" for n in count(1))
            copy = next(path for path in copies if not path.exists())
            write_bytes(copy, self._path.read_bytes())
            note(f"Cells of {self._path} were brought up to date. The earlier table is {copy}.")
        write_csv(self._path, pd.DataFrame(table, dtype=object))

    def _read(self) -> list[Row]:
        if not self._path.exists():
            return []
        table = read_text(self._path)
        if not {"id", (kind := self._drawing.input)} <= set(table):
            raise PylorusError(f"{self._path} has lost its 'id' or '{kind}' column. Put it back.")
        return as_rows(table)

    def _cells(self, row: Row, saved: Row) -> Row:
        own = self._drawing.column, self._drawing.note_column
        cells = {
            name: _text(cell)
            for name, cell in row.items()
            # An empty cell does not wipe out a label that was typed in here.
            if name not in own and (cell is not None or name not in saved)
        }
        # Without a table the patient is only the file's name, which the user may have put right.
        if row["patient"] == row["id"] and saved.get("patient"):
            del cells["patient"]
        return cells

    def _match(self, table: list[Row]) -> list[Row | None]:
        """Each row's own line of the table: by its file if it can be, since Excel turns 007 into 7."""
        kind = self._drawing.input
        by_id, by_file = {saved["id"]: saved for saved in table}, defaultdict(list)
        for saved in table:
            by_file[self._located(saved[kind])].append(saved)
        uses = Counter(row[kind] for row in self._rows)
        matched: list[Row | None] = []
        for row in self._rows:
            if uses[row[kind]] == len(by_file[row[kind]]) == 1:
                matched.append(by_file[row[kind]][0])
                continue
            found = by_id.get(row["id"])
            other = self._located(found[kind]) if found else None
            if other and other.exists() and not other.samefile(row[kind]):
                raise PylorusError(
                    f"{self._path} already has another {'scan' if kind == 'ct' else kind} called "
                    f"'{row['id']}': {other}. Choose another folder with -o."
                )
            matched.append(found)
        return matched

    def _file(self, row: Row, saved: Row) -> Path:
        drawing = self._drawing
        folder, named = self._output / drawing.folder, self._located(saved.get(drawing.column))
        if (
            named
            and (named.parent, named.suffix) == (folder, drawing.suffix)
            and saved.get(drawing.note_column)
        ):
            return named
        name = safe_name(row["id"])
        if name != row["id"]:  # Two ids could come to one name.
            name += f"-{zlib.crc32(row['id'].encode(errors='replace')):08x}"
        return folder / f"{name}{drawing.suffix}"

    def _located(self, cell: str | None) -> Path | None:
        return Path(os.path.normpath(self._output / cell)) if cell else None


def as_rows(table: pd.DataFrame) -> list[Row]:
    return [{str(name): cell for name, cell in row.items()} for row in table.to_dict("records")]


def _text(cell: object) -> str | None:
    return None if cell is None else str(cell)
