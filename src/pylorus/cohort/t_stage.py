"""T stages as people write them, in the three grades of Tao et al."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from pylorus.cohort.labels import labels_as, read_labels
from pylorus.cohort.spelling import value_key
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError

GRADES = ("mild", "moderate", "severe")
_GRADE_OF = {"1": "mild", "2": "mild", "3": "moderate", "4": "severe", "x": None}
_STAGE = re.compile(r"(?P<t>[yr]?[cpu]?t)?(?P<stage>[1-4x])(\.0|[ab]?(\(.*\))?([cp]?n.*)?期?)")
_HEADING = re.compile(r"(.*[ _.-])?[yr]?[cp]?t([ _.-]?(stage|staging|category|分期|병기))?")


def read_grades(column: pd.Series, positive: str | None = None) -> tuple[pd.Series, list[str]]:
    """As `read_labels`, but T stages become grades, and grades stand in order of severity."""
    # Bare numbers could be any scale, so they are T stages only under a heading that says so.
    stages = [_parse(cell) for cell in column.dropna()]
    headed = bool(_HEADING.fullmatch(str(column.name).strip().casefold()))
    said = headed or any(stage and stage["t"] for stage in stages)
    binary = set(map(value_key, column.dropna())) <= {"0", "1"}
    if said and not binary and 2 * sum(map(bool, stages)) > len(stages):
        column = _as_grades(column)
    present = {cell.strip().casefold() for cell in column.dropna()}
    if positive is None and len(present) == 2 and present <= set(GRADES):
        positive = max(present, key=GRADES.index)
    return read_labels(column, positive)


def grades_as(column: pd.Series, classes: Sequence[str]) -> pd.Series:
    """As `labels_as`, for a test cohort that gives T stages to a model of grades."""
    if classes[-1] in GRADES and any(map(_parse, column.dropna())):
        column = _as_grades(column)
    return labels_as(column, classes)


def _parse(cell: str) -> re.Match[str] | None:
    return _STAGE.fullmatch("".join(unicodedata.normalize("NFKC", cell).casefold().split()))


def _as_grades(column: pd.Series) -> pd.Series:
    if {"1", "2"} <= set(map(value_key, column.dropna())) <= {"0", "1", "2", "3"}:
        raise PylorusError(
            f"Column '{column.name}' has bare numbers and no 4, so they could be T stages or codes "
            "for the grades. Write them as T1, T2 and T3, or as mild, moderate and severe."
        )
    grades = {}
    for cell in column.dropna().unique():
        if (found := _parse(cell)) is None:
            raise PylorusError(
                f"Column '{column.name}' holds T stages, and '{cell}' is not one of T1 to T4. "
                f'Correct it, or pass --missing "{cell}".'
            )
        grades[cell] = _GRADE_OF[found["stage"]]
    return as_column(map(grades.get, column.tolist()), column).rename(column.name)
