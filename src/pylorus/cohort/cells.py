"""A table file as a header and a stream of rows of text."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from statistics import median

import pandas as pd

from pylorus.cohort.roles import PATIENT_NAMES, header_key
from pylorus.cohort.workbook import read_sheet
from pylorus.core.errors import PylorusError
from pylorus.core.options import TableArg

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT = (".csv", ".tsv", ".txt", ".tab")
_HEAD_ROWS = 60

Row = list[str]


class StoredNumber(str):
    """A cell that was held as a float, so it may have lost trailing zeros or its last digits."""

    __slots__ = ()


def is_workbook(source: TableArg) -> bool:
    return not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() in _WORKBOOKS


def is_table(source: TableArg) -> bool:
    if isinstance(source, pd.DataFrame):
        return True
    return str(source).lower().removesuffix(".gz").endswith(_WORKBOOKS + _TEXT)


def table_name(source: TableArg) -> str:
    return "the table" if isinstance(source, pd.DataFrame) else Path(source).name


def stream_table(source: TableArg, sheet: str | None = None) -> tuple[Row, Iterator[Row]]:
    """The header, and rows as wide as it. Titles, comments and empty rows are passed over."""
    if isinstance(source, pd.DataFrame):
        return _frame_rows(source)
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder, not a table" if path.is_dir() else "does not exist"
        raise PylorusError(f"{path} {problem}.")
    if is_workbook(path):
        lines: Iterator[Row] = ([_as_text(c) for c in row] for row in read_sheet(path, sheet))
    else:
        lines = _text_rows(path)
    rows = ((number, row) for number, row in enumerate(lines, 1) if any(map(str.strip, row)))
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise PylorusError(f"{path.name} is empty.")
    start = _header_index([row for _, row in head])
    written, body = head[start][1], head[start + 1 :]
    header = [" ".join(name.split()) for name in written]
    header[0] = header[0].lstrip("# ") or header[0]
    if _has_row_names(header, [row for _, row in body]):
        header.insert(0, "")
    return header, _even_rows(chain(body, rows), written, len(header), path.name)


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R writes no heading over its row names, which beside a patient column are row numbers."""
    if any(len(row) != len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    numbered = all(row[0] == str(number) for number, row in enumerate(body, 1))
    return numbered or not any(header_key(name) in PATIENT_NAMES for name in header)


def _even_rows(
    rows: Iterator[tuple[int, Row]], header: Row, width: int, name: str
) -> Iterator[Row]:
    for number, row in rows:
        if row == header or (row[0].startswith(("# ", "```")) and not any(row[1:])):
            continue
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise PylorusError(
                    f"Row {number} of {name} has {len(row)} cells but the header has {width}. "
                    "Put quotes around any cell that holds the separator."
                )
            row = row[:width] + [""] * (width - len(row))
        yield row


def _header_index(head: list[Row]) -> int:
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    plain = [index for index, row in enumerate(head) if not _is_comment(row)] or [0]
    usual = median(filled[index] for index in plain[len(plain) // 2 :])

    def names_patients(index: int) -> bool:
        keys = (header_key(cell.lstrip("#")) for cell in head[index][:30])
        return filled[index] >= min(usual, 2) and any(key in PATIENT_NAMES for key in keys)

    # A row that names the patient column is the header, unless that word is a value that recurs.
    # Of a heading merged over two rows, the lower one has the columns' own names.
    named = [index for index in plain if names_patients(index)]
    if len(named) == 1 or (len(named) == 2 and named[1] == named[0] + 1):
        return named[-1]
    if not named and plain[0] == 1 and names_patients(0):
        return 0
    for index in plain:
        unnamed_first = filled[index] + 1 == usual and not head[index][0].strip()
        if filled[index] >= 0.7 * usual or unnamed_first or index in named:
            return index
    return plain[0]


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#") and (row[0].strip() != "#" or not any(row[1:]))


def _text_rows(path: Path) -> Iterator[Row]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as stream:
            head = list(islice(stream, _HEAD_ROWS))
            if any("\0" in line for line in head):
                raise UnicodeError
            separator = max("\t;,|", key=lambda candidate: _regularity(head, candidate))
            reader = csv.reader(
                chain(head, stream), delimiter=separator, skipinitialspace=True, strict=True
            )
            yield from reader
    except UnicodeError:
        raise PylorusError(
            f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8' or as an Excel workbook."
        ) from None
    except csv.Error as error:
        raise PylorusError(
            f"{path.name} cannot be read as a table ({error}). Look for a stray quotation mark."
        ) from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise PylorusError(f"{path.name} is cut short or is not gzip. Copy it again.") from None


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines the separator splits into the same number of cells."""
    widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _frame_rows(frame: pd.DataFrame) -> tuple[Row, Iterator[Row]]:
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    cells = frame.astype(object).where(frame.notna(), "").to_numpy()
    rows = ([_as_text(cell) for cell in row] for row in cells)
    return [str(name).strip() for name in frame.columns], (row for row in rows if any(row))


def _as_text(cell: object) -> str:
    """Spreadsheets hold whole numbers as floats, and dates as midnights."""
    if isinstance(cell, float):
        exact = cell.is_integer() and abs(cell) < 1e15
        return str(int(cell)) if exact else StoredNumber(cell)
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return str(cell)
