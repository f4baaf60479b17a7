"""Finding a column by the name that a user typed, and reading it as numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from pylorus.cohort.roles import header_key, namesakes
from pylorus.cohort.spelling import tidy as tidy
from pylorus.cohort.spelling import value_key as value_key
from pylorus.cohort.synonyms import meanings
from pylorus.core.errors import PylorusError, listing, unknown

# Joins values that two rows or tables give for one patient. It is refused only when the column
# is used, so that a disagreement in a column that nobody needs stops nothing.
_DISAGREE = " \N{NOT IDENTICAL TO} "
_MOST_CODES = 5
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_DOTTED = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")
_BOUND = re.compile(r"(?:[<>≤≥≦≧＜＞]=?|less than|more than|below|above)\s*[+-]?[\d.,]+.*", re.I)
_WITH_UNIT = re.compile(r"[~+-]?\d[\d.,]*(?:\s+[^\W\d]|[^\W\d]{2}|[岁天月年세])[^\d]*")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b.*|\d{4}[-/]\d{1,2}([-/.]\d)?|\d{4}\s*[年년].*|"
    r"(\d{1,2}[ -]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ,.-]*\d.*",
    re.IGNORECASE,
)


def find_column(rows: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column's name."""
    if name in rows.columns:
        return name
    found = [column for column in rows.columns if header_key(column) == header_key(name)]
    if len(found) > 1:
        raise PylorusError(f"'{name}' could be any of {listing(found)}. Type it exactly.")
    if not found and (twice := namesakes(rows.columns, name)):
        raise PylorusError(
            f"The table has {len(twice)} columns headed '{name}', with different values. Rename "
            f"""one, or choose by order from the left, as in "{twice[0]}" or "{twice[1]}"."""
        )
    if not found:
        raise unknown("column", name, rows.columns)
    return found[0]


def agreed(patient: str, cells: Iterable[str | None]) -> str | None:
    """The one value among a patient's cells, or else a record of their disagreement."""
    values: dict[str, str] = {}
    for cell in filter(None, cells):
        values.setdefault(value_key(cell), cell)
    if len(values) < 2 or len(set(meanings(values).values())) < 2:
        return next(iter(values.values()), None)
    return f"{patient} has " + _DISAGREE.join(f"'{value}'" for value in values.values())


def refuse_disagreement(column: pd.Series) -> None:
    found = [cell for cell in column.dropna().unique() if _DISAGREE in str(cell)]
    if found:
        cases = listing((cell.replace(_DISAGREE, " and ") for cell in found), 3)
        raise PylorusError(f"Column '{column.name}' has two values for one patient: {cases}.")


def numbers(column: pd.Series) -> pd.Series:
    """The column as floats, NaN where missing. Text that is no number is refused by name."""
    values = try_numbers(column)
    if len(wrong := column[values.isna() & column.notna()].unique()):
        shown = listing((f"'{cell}'" for cell in wrong), 4)
        raise PylorusError(
            f"Column '{column.name}' should hold numbers, but has {shown}. {_remedy(str(wrong[0]))}"
        )
    return values


def _remedy(cell: str) -> str:
    if _DATE.fullmatch(cell):
        return "In place of dates, give the time between two of them, in days, months or years."
    if _BOUND.fullmatch(cell):
        return (
            "Write a number for each value beyond a limit, such as the limit itself, or put the "
            "whole column into groups such as low and high."
        )
    if _WITH_UNIT.fullmatch(cell):
        return "Write every value in one unit, and name the unit in the heading alone."
    return f'Correct it, or pass --missing "{cell}".'


def is_measurement(column: pd.Series) -> bool:
    """Whether a column has too many different numbers to be categories, whatever else it has."""
    cells = pd.Series(column.dropna().unique(), name=column.name, dtype=object)
    plain = try_numbers(cells).notna()
    texts = cells[~plain].map(tidy)
    nearly = sum(any(p.fullmatch(text) for p in (_BOUND, _WITH_UNIT, _DATE)) for text in texts)
    numeric = plain.sum() > _MOST_CODES or plain.sum() + nearly > 2 * _MOST_CODES
    # Codes such as TCGA's 05, 3C and BR are as often words as numbers.
    return bool(numeric and len(texts) - nearly <= max(3, len(cells) / 5))


def try_numbers(column: pd.Series) -> pd.Series:
    """The column as floats, NaN wherever it holds no finite number."""
    try:
        values = column.astype(float)
        # Python reads 1_2 as twelve.
        if column.dtype != float and "_" in "".join(map(str, column.tolist())):
            raise ValueError
    except TypeError, ValueError:
        refuse_disagreement(column)
        plain = _plain_numbers(column.dropna().unique(), str(column.name))
        values = pd.to_numeric(column.map(plain), errors="coerce").astype(float)
        _refuse_two_percentages(column, values)
    if column.dtype != float:
        _refuse_dotted_thousands(column, values.to_numpy())
    return values.where(np.isfinite(values))


def with_plain_decimals(table: pd.DataFrame, keep: Collection[str] = ()) -> pd.DataFrame:
    """In a table whose decimals are all commas, `1.765` is 1765 and `1,765` is 1.765."""
    texts = {name: table[name].dropna().tolist() for name in table if name not in keep}
    with_commas = [set(cells) for cells in texts.values() if "," in "".join(cells)]
    decimals = (
        [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell) and not _EITHER.fullmatch(cell)]
        for cells in with_commas
    )
    if not any(len(found) > 2 for found in decimals):
        return table
    pointed = {cell for cells in texts.values() for cell in cells if "." in cell}
    if any(re.fullmatch(r"[+-]?\d*\.\d+", c) and not _DOTTED.fullmatch(c) for c in pointed):
        return table
    plain = {cell: cell.replace(".", "") for cell in pointed if _DOTTED.fullmatch(cell)}
    # A fourth decimal shows `numbers` that the comma is no thousands separator.
    plain |= {c: f"{c}0" for cells in with_commas for c in cells if _EITHER.fullmatch(c)}
    columns = {
        name: [plain.get(cell, cell) for cell in column] if name in texts else column
        for name, column in table.items()
    }
    return pd.DataFrame(columns, index=table.index, dtype=object)


def _refuse_two_percentages(column: pd.Series, values: pd.Series) -> None:
    """A spreadsheet holds a typed 30% as 0.3, but a pasted one as text."""
    signed = np.array([str(cell).endswith(("%", "％")) for cell in column.tolist()], dtype=bool)
    bare = values[~signed & (values.abs() > 0)].abs()
    if values[signed].any() and 2 * (bare <= 1).sum() > len(bare):
        raise PylorusError(
            f"Column '{column.name}' has both '{column[signed].iloc[0]}' and {bare.min():g}, "
            f"which could be {bare.min():g}% or {100 * bare.min():g}%. Write all of them one way."
        )


def _refuse_dotted_thousands(column: pd.Series, values: np.ndarray) -> None:
    """Among whole numbers such as 395 and 870, `1.765` is likely a thousand times more."""
    whole = values == np.round(values)
    broken = ~whole & ~np.isnan(values)
    if broken.any() and max(10 * values[broken].max(), 99) < values[whole].max(initial=0) < 1000:
        cells = [str(cell) for cell in column[broken]]
        if all(map(_DOTTED.fullmatch, cells)):
            raise _decimal_or_thousands(str(column.name), cells[0])


def _decimal_or_thousands(name: str, cell: str) -> PylorusError:
    return PylorusError(
        f"In column '{name}', '{cell}' could be a decimal or thousands. "
        "Write numbers with a decimal point and no thousands separator."
    )


def _plain_numbers(cells: Iterable[object], name: str) -> dict[object, str]:
    """Each cell with a decimal point and no grouping. The whole column settles what commas mean."""
    texts = {}
    for cell in cells:
        text = unicodedata.normalize("NFKC", str(cell)).replace("−", "-").removesuffix("%").strip()
        texts[cell] = re.sub(r"(?<=\d)[ '’](?=\d{3}(\D|$))", "", text)
    commas = [text for text in texts.values() if "," in text]
    unsure = [text for text in commas if _EITHER.fullmatch(text)]
    sure = [text for text in commas if not _EITHER.fullmatch(text)]
    if any(map(_DECIMAL_COMMA.fullmatch, sure)):
        unsure = [text for text in texts.values() if _EITHER.fullmatch(text.replace(".", ","))]
        unsure = [text for text in unsure if "." in text]
        plain = {
            cell: text.replace(".", "").replace(",", ".")
            for cell, text in texts.items()
            if _DECIMAL_COMMA.fullmatch(text)
        }
    else:
        if any(map(_GROUPED.fullmatch, sure)):
            unsure = []
        plain = {c: text.replace(",", "") for c, text in texts.items() if _GROUPED.fullmatch(text)}
    if unsure:
        raise _decimal_or_thousands(name, unsure[0])
    return texts | plain
