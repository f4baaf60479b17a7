"""A run's test cohorts: pairing their options, naming them, and keeping them independent."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from pylorus.cohort.cohort import Cohort, read_cohort
from pylorus.cohort.identity import refuse_overlap
from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, PathArg, TableArg
from pylorus.report.wording import count
from pylorus.workflows.evaluate.outside_predictions import table_names

_NONE_NEEDED = "-"


class External(NamedTuple):
    """Where a test cohort lies."""

    table: TableArg
    clinical: TableArg | None = None
    files: PathArg | None = None

    def read(self, options: Options, kinds: Sequence[str]) -> Cohort:
        own: Any = {**options, "clinical": self.clinical, "files": self.files}
        return read_cohort(self.table, own, kinds)


def external_cohorts(
    test: Any, clinical: Any, files: Any, where: str | None
) -> dict[str, External]:
    """By name. Each of the first three is nothing, one thing or a list."""
    tables = _listed(test)
    if any(table is None for table in tables):
        raise PylorusError("Each test cohort must be a table or a folder, and one is None.")
    companions = (
        _paired("--test-clinical", clinical, tables),
        _paired("--test-files", files, tables),
    )
    names = table_names(tables)
    if where in names:
        raise PylorusError(f"Two test cohorts would be called '{where}'. Rename that table.")
    return dict(zip(names, map(External, tables, *companions, strict=True), strict=True))


def called(name: str, among: Collection[str]) -> str:
    """To open a message."""
    return f"The test cohort '{name}'" if len(among) > 1 else "The test cohort"


def refuse_shared_patients(rows: pd.DataFrame, tests: Mapping[str, pd.DataFrame]) -> None:
    for name, test in tests.items():
        which = f"the test cohort '{name}'" if len(tests) > 1 else "test"
        refuse_overlap(rows, test, f"Training and {which}")
    for first, second in combinations(tests, 2):
        refuse_overlap(tests[first], tests[second], f"The test cohorts '{first}' and '{second}'")


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def _paired(option: str, given: Any, tables: Sequence[TableArg]) -> list[Any]:
    """One for each table. A single one is never assumed to serve them all."""
    if not (values := _listed(given)):
        return [None] * len(tables)
    if not tables:
        raise PylorusError(f"{option} belongs to a cohort that is given with --test, and none is.")
    if len(values) != len(tables):
        raise PylorusError(
            f"{option} is given {count(len(values), 'time')} and --test {count(len(tables), 'time')}, "
            f"so they cannot be paired. Give {option} once for each --test, in the same order, "
            f"with {_NONE_NEEDED} for a cohort that needs none."
        )
    return [None if str(value) == _NONE_NEEDED else value for value in values]
