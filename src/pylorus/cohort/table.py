"""Any table as a DataFrame of text, in which a missing cell is None."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np
import pandas as pd

from pylorus.cohort.cells import StoredNumber, stream_table, table_name
from pylorus.cohort.columns import with_plain_decimals
from pylorus.cohort.roles import ID_NAMES, header_key
from pylorus.core.errors import PylorusError
from pylorus.core.files import as_written
from pylorus.core.options import Names, TableArg
from pylorus.core.progress import note

MAX_CELLS = 50_000_000
# "None" and "-" are absent on purpose: pathologists use them as results.
_MISSING = (
    "|na|n/a|n.a.|nan|null|<na>|--|'--|?|.|unknown|missing|not reported|not available|"
    "not applicable|[not available]|[not applicable]|[not evaluated]|[unknown]|[discrepancy]|"
    "[not reported]|#n/a|#value!|#div/0!|#ref!|#null!|#num!|#name?"
)
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|mean|average|median|合计|总计|合計|平均|합계):?", re.I
)


def read_table(source: TableArg, sheet: str | None = None, missing: Names = ()) -> pd.DataFrame:
    """Read CSV, TSV, Excel or a DataFrame. In a column of ids, `NA` is an id."""
    table = read_text(source, sheet)
    ids = [name for name in table.columns if header_key(name) in ID_NAMES]
    return with_plain_decimals(mark_missing(table, missing, keep=ids), keep=ids)


def read_text(source: TableArg, sheet: str | None = None, ids: Iterable[str] = ()) -> pd.DataFrame:
    """The table with only its empty cells missing. `ids` names id columns beyond the usual ones.

    Columns of one heading and different values are all numbered, so that none is taken unasked.
    """
    header, stream = stream_table(source, sheet)
    most = MAX_CELLS // max(len(header), 1)
    rows = list(islice(stream, most + 1))
    if len(rows) > most:
        raise PylorusError(
            f"{table_name(source)} has over {MAX_CELLS:,} cells. Keep only the columns you need."
        )
    while rows and _SUMMARY.fullmatch(word := next(filter(None, map(str.strip, rows[-1])), "")):
        note(f"The last row of {table_name(source)}, '{word}', is passed over as a summary.")
        rows.pop()
    if not rows:
        raise PylorusError(f"There are no rows under the header of {table_name(source)}.")
    cells = np.array(rows, dtype=object)
    # Ct may be a PCR's cycle threshold.
    id_keys = {*ID_NAMES, *map(header_key, ids)} - {"ct"}
    headed: dict[str, list[list[str | None]]] = {}
    for index, written in enumerate(header):
        if header_key(written) in id_keys:
            _refuse_damaged_ids(cells[:, index], written, table_name(source))
        column = [_trimmed(cell) for cell in cells[:, index]]
        if written or any(column):
            others = headed.setdefault(as_written(written) or f"column {index + 1}", [])
            if column not in others:
                others.append(column)
    columns = {
        name if len(found) == 1 else f"{name} ({number})": column
        for name, found in headed.items()
        for number, column in enumerate(found, 1)
    }
    return pd.DataFrame(columns, dtype=object)


def _refuse_damaged_ids(cells: np.ndarray, heading: str, table: str) -> None:
    """As numbers, the ids 1.10 and 1.1 are one, and long ids lose their last digits."""
    stored = Counter(cell for cell in cells if isinstance(cell, StoredNumber))
    decimals = {len(cell.partition(".")[2]) for cell in stored}
    damaged = [
        cell
        for cell, count in stored.items()
        if count > 1 or len(cell.partition(".")[2]) < max(decimals) or float(cell) >= 1e15
    ]
    damaged += [cell for cell in cells if "E+" in cell and re.fullmatch(r"\d[.,]\d+E\+\d+", cell)]
    if damaged:
        raise PylorusError(
            f"Column '{heading}' of {table} holds ids as numbers, such as {damaged[0]}, which may "
            "have lost digits: as a number, 1.10 is 1.1. Format the column as text, and enter "
            "the ids again."
        )


def _trimmed(cell: str) -> str | None:
    cell = cell.strip()
    return as_written(cell) if cell else None


def missing_words(missing: Names = ()) -> frozenset[str]:
    """What means 'no value', in lower case."""
    extra = [missing] if isinstance(missing, str) else missing
    return frozenset([*_MISSING.split("|"), *(str(word).strip().casefold() for word in extra)])


def mark_missing(table: pd.DataFrame, missing: Names, keep: Collection[str] = ()) -> pd.DataFrame:
    words = missing_words(missing)
    columns = {
        name: column.tolist() if name in keep else _without(column.tolist(), words)
        for name, column in table.items()
    }
    return pd.DataFrame(columns, index=table.index, dtype=object)


def _without(cells: list[str | None], words: frozenset[str]) -> list[str | None]:
    return [None if cell is None or cell.casefold() in words else cell for cell in cells]


def as_column(values: Iterable[object], like: pd.DataFrame | pd.Series) -> pd.Series:
    """A column that keeps None as None, which pandas would otherwise turn into NaN."""
    return pd.Series(list(values), index=like.index, dtype=object)
