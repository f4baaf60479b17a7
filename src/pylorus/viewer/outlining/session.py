"""The scans that are open for outlining, and every address that their page asks for."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from starlette.responses import Response

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.options import CtOptions
from pylorus.ct.lesion import choices, read_ct
from pylorus.ct.preview import WINDOWS, as_integers
from pylorus.viewer.endpoints import Handlers, application
from pylorus.viewer.once import Recent
from pylorus.viewer.outlining.case import Case
from pylorus.viewer.outlining.edits import parse_edit
from pylorus.viewer.outlining.mask_file import saved_kind
from pylorus.viewer.outlining.stack import Stack, reading
from pylorus.viewer.outlining.summary import Kind
from pylorus.viewer.work_folder import OUTLINES, TABLE, claim
from pylorus.viewer.work_table import Row, WorkTable, as_rows

_SCANS_IN_MEMORY = 2
_COLUMNS = {"series": "ct_series", "label": "mask_label"}


class Outlining:
    def __init__(self, rows: pd.DataFrame, output: Path, options: CtOptions) -> None:
        """Write `output/cohort.csv`, and hold the folder until `close`.

        `rows` come from `read_inputs`, and each has a `ct`. A row's `mask`, if it has one, is
        what drawing starts from. `options` choose the series and the mask's label.
        """
        self._output = Path(os.path.normpath(Path(output).expanduser().absolute()))
        self._rows = _with_choices(rows, options)
        self._stack = Recent(self._read_scan, _SCANS_IN_MEMORY)
        self._cases: dict[int, Case] = {}
        self._changing = threading.Lock()
        self._table_fault = ""
        self._claim = claim(self._output, OUTLINES)
        try:
            self._table = WorkTable(self._rows, self._output, OUTLINES)
            self._kinds = self._saved_kinds()
            self._table.write(self._kinds, with_inputs=True)
        except BaseException:
            self._claim.release()
            raise
        case = "/cases/{number:int}"
        asked: Handlers = {
            "/cases": self._list,
            case: self._open,
            f"{case}/outline": lambda number: self._change(number, lambda *_: ""),
            f"{case}/slices/{{axis:int}}/{{index:int}}": self._slice,
        }
        changes: Handlers = {f"{case}/edit": self._edit, f"{case}/undo": self._undo}
        self.app = application("outline.html", asked, changes)

    def close(self) -> None:
        with self._changing:
            if self._table_fault:
                self._write_table()
            self._claim.release()
        self._stack.clear()

    def _saved_kinds(self) -> dict[int, Kind]:
        kinds = {}
        for number, file in enumerate(self._table.files):
            if file.exists():
                # A damaged mask stays listed, and whatever reads it says what is wrong.
                kinds[number] = Kind.UNKNOWN
                with suppress(InputError):
                    kinds[number] = saved_kind(file)
        return kinds

    def _read_scan(self, number: int) -> Stack:
        row = self._rows[number]
        with reading(row["ct"]):
            return Stack(read_ct(row["ct"], choices(row, {}).get("series")))

    def _case(self, number: int) -> tuple[Case, Stack]:
        stack, row = self._stack(number), self._rows[number]
        if number not in self._cases:
            label = choices(row, {}).get("label")
            case = Case(stack, self._table.files[number], row.get("mask"), label)
            self._cases.setdefault(number, case)
        return self._cases[number], stack

    def _list(self) -> dict[str, Any]:
        cases = [
            {"id": row["id"], "given": bool(row.get("mask")), "kind": self._kinds.get(number)}
            for number, row in enumerate(self._rows)
        ]
        return {"folder": self._output.name, "table": str(self._output / TABLE), "cases": cases}

    def _open(self, number: int) -> dict[str, Any]:
        case, stack = self._case(number)
        return {
            "shape": stack.upright.voxels.shape,
            "spacing": stack.upright.spacing,
            "axis": stack.axis,
            "windows": WINDOWS,
            "window": case.window(stack),
        }

    def _slice(self, number: int, axis: int, index: int) -> Response:
        """Hounsfield units as 16-bit integers, then a byte of the outline for each pixel."""
        case, stack = self._case(number)
        units, marks = stack.section(case.outline, axis, index)
        return Response(as_integers(units) + marks.tobytes(), media_type="application/octet-stream")

    def _edit(self, number: int, tool: str, **values: Any) -> dict[str, Any]:
        edit = parse_edit(tool, values)
        return self._change(number, lambda case, stack: case.edit(edit, stack))

    def _undo(self, number: int, revision: str, redo: bool = False) -> dict[str, Any]:
        return self._change(number, lambda case, stack: case.undo(revision, stack, redo))

    def _change(self, number: int, change: Callable[[Case, Stack], str]) -> dict[str, Any]:
        """`change` gives what the user should be told of it, if anything."""
        case, stack = self._case(number)
        with self._changing:
            notice = change(case, stack)
            state = case.describe()
            if state["file"] and (self._table_fault or self._kinds.get(number) != state["kind"]):
                self._kinds[number] = case.summary.kind
                self._write_table()
            return state | {"notice": notice, "tableFault": self._table_fault}

    def _write_table(self) -> None:
        """The mask is safe by now, so a table that is open in Excel must not stop the drawing."""
        try:
            self._table.write(self._kinds)
            self._table_fault = ""
        except (PylorusError, OSError) as error:
            self._table_fault = f"The mask is saved, but {TABLE} is not up to date. {error}"


def _with_choices(rows: pd.DataFrame, options: CtOptions) -> list[Row]:
    """The series and label go into the table, so that later commands need not be told them."""
    records = as_rows(rows)
    if not records or not all(isinstance(row.get("ct"), Path) for row in records):
        raise PylorusError("Only CT can be outlined: give scans, or a table with a 'ct' column.")
    headings = {name.casefold(): name for name in records[0]}
    for row in records:
        for option, text in choices(row, options).items():
            row[headings.get(_COLUMNS[option], _COLUMNS[option])] = text
    return records
