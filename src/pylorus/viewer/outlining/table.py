"""cohort.csv. It is read again before each change, since the user may add labels to it."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.table import read_text
from pylorus.core.errors import PylorusError
from pylorus.core.files import safe_name, write_bytes, write_csv
from pylorus.core.progress import note
from pylorus.viewer.outlining.summary import Kind

TABLE, MASKS = "cohort.csv", "masks"
_KIND_COLUMN = "mask_drawn"

type Row = dict[str, Any]


class Table:
    def __init__(self, rows: list[Row], output: Path) -> None:
        self._rows, self._output, self._path = rows, output, output / TABLE
        #: Where each row's mask is saved.
        self.files = [
            self._file(row, saved or {})
            for row, saved in zip(rows, self._match(self._read()), strict=True)
        ]

    def write(self, kinds: Mapping[int, Kind], with_inputs: bool = False) -> None:
        """`kinds` are of the saved masks, by row. `with_inputs` brings every other cell up to date."""
        table, is_overwritten = self._read(), False
        for number, (row, saved) in enumerate(zip(self._rows, self._match(table), strict=True)):
            if saved is None:
                table.append(saved := {})
            if with_inputs or not saved:
                cells = self._cells(row, saved)
                is_overwritten |= any(saved.get(k) not in (None, v) for k, v in cells.items())
                saved |= cells
            if number in kinds:
                name = f"{MASKS}/{self.files[number].name}"
                saved |= {
                    "mask": name if kinds[number] else None,
                    _KIND_COLUMN: kinds[number].value,
                }
            elif with_inputs:
                saved |= {"mask": _text(row.get("mask")), _KIND_COLUMN: None}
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
        if not {"id", "ct"} <= set(table):
            raise PylorusError(f"{self._path} has lost its 'id' or 'ct' column. Put it back.")
        return [{str(k): cell for k, cell in row.items()} for row in table.to_dict("records")]

    def _cells(self, row: Row, saved: Row) -> Row:
        cells = {
            name: _text(cell)
            for name, cell in row.items()
            # An empty cell does not wipe out a label that was typed in here.
            if name not in ("mask", _KIND_COLUMN) and (cell is not None or name not in saved)
        }
        # Without a table the patient is only the file's name, which the user may have put right.
        if row["patient"] == row["id"] and saved.get("patient"):
            del cells["patient"]
        return cells

    def _match(self, table: list[Row]) -> list[Row | None]:
        """Each row's own line of the table: by its scan if it can be, since Excel turns 007 into 7."""
        by_id, by_scan = {saved["id"]: saved for saved in table}, defaultdict(list)
        for saved in table:
            by_scan[self._located(saved["ct"])].append(saved)
        lesions = Counter(row["ct"] for row in self._rows)
        matched: list[Row | None] = []
        for row in self._rows:
            if lesions[row["ct"]] == len(by_scan[row["ct"]]) == 1:
                matched.append(by_scan[row["ct"]][0])
                continue
            found = by_id.get(row["id"])
            other = self._located(found["ct"]) if found else None
            if other and other.exists() and not other.samefile(row["ct"]):
                raise PylorusError(
                    f"{self._path} already has another scan called '{row['id']}': {other}. "
                    "Choose another folder with -o."
                )
            matched.append(found)
        return matched

    def _file(self, row: Row, saved: Row) -> Path:
        folder = self._output / MASKS
        named = self._located(saved.get("mask"))
        if named and named.parent == folder and named.suffix == ".nrrd" and saved.get(_KIND_COLUMN):
            return named
        name = safe_name(row["id"])
        if name != row["id"]:  # Two ids could come to one name.
            name += f"-{zlib.crc32(row['id'].encode(errors='replace')):08x}"
        return folder / f"{name}.nrrd"

    def _located(self, cell: str | None) -> Path | None:
        return Path(os.path.normpath(self._output / cell)) if cell else None


def _text(cell: object) -> str | None:
    return None if cell is None else str(cell)
