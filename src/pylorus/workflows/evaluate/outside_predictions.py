"""Anyone's tables of scores, as the predictions table that the report reads."""

from collections.abc import Iterator, Sequence
from os.path import commonpath
from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.cohort.columns import find_column, numbers
from pylorus.cohort.covariates import select_covariates
from pylorus.cohort.ids import patient_key
from pylorus.cohort.spelling import value_key
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import Names, TableArg
from pylorus.learn.cases import TEST_COHORT
from pylorus.report.models import NEW_SITE
from pylorus.results.scores import tells_rows_apart

_CARRIED = ("site", "scanner", "predicted", "ruled_out", "unusual", "why_unusual", "instability")


def table_names(sources: Sequence[TableArg]) -> list[str]:
    """File names, with as much of the folders as tells them apart."""
    if any(isinstance(source, pd.DataFrame) for source in sources):
        return [f"table {number}" for number in range(1, len(sources) + 1)]
    paths = [Path(source).resolve() for source in sources]
    if len(set(paths)) < len(paths):
        raise PylorusError("The same table is given twice. Give each one once.")
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    return [path.relative_to(commonpath(paths)).as_posix() for path in paths]


def stack(tables: dict[str, pd.DataFrame], truth: str) -> pd.DataFrame:
    """One frame of cases. Tables that share patients are rivals; others are never pooled."""
    keys = [set(rows["patient"].map(patient_key)) for rows in tables.values()]
    rivals = len(set().union(*keys)) < sum(map(len, keys))
    parts = []
    for name, rows in tables.items():
        labels = [
            rows[key].fillna("none") for key in ("method", "stain") if tells_rows_apart(rows, key)
        ]
        labels = [pd.Series(name, rows.index)] * rivals + labels
        cases = pd.DataFrame({"id": rows["id"], "patient": rows["patient"]})
        cases["method"] = [" / ".join(parts) for parts in zip(*labels, strict=True)] or ""
        cases["repeat"] = rows["repeat"] if tells_rows_apart(rows, "repeat") else "1"
        # A table of other patients is another cohort if `predict` wrote it, and else another fold.
        predicted = {"target", "method", "stain"} <= set(rows)
        cases["fold"] = rows.get("fold", "" if rivals or predicted else name)
        if "fold" not in rows:
            cases[NEW_SITE] = False
        cases["cohort"] = "" if rivals else name
        cases = cases.join(rows.rename(columns=str.lower).filter([*_CARRIED, TEST_COHORT]))
        cases["truth"] = rows[find_column(rows, truth)]
        cases["id"] = _distinct_ids(cases, name, rivals)
        parts.append(cases)
    stacked = pd.concat(parts, keys=list(tables))
    same = stacked["patient"].map({name: patient_key(name) for name in stacked["patient"].unique()})
    spelt = stacked["patient"].groupby(same).transform("first")
    # An id such as "1" may be given to a lesion of each patient.
    ids = stacked["id"].where(stacked["id"] != stacked["patient"], spelt)
    if spelt.groupby(ids).nunique().max() > 1:
        ids = spelt + " " + ids
    return stacked.assign(patient=spelt, id=ids)


def score_columns(
    tables: dict[str, pd.DataFrame], names: Names, classes: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each model's name and its scores, a column per class. Tables need not share score names."""
    everything = pd.concat([rows.head(0) for rows in tables.values()])
    columns = select_covariates(everything, names)
    if not columns:
        raise PylorusError("Name at least one column of scores with --score.")
    scores = pd.concat(
        {name: rows.reindex(columns=columns).apply(numbers) for name, rows in tables.items()}
    )
    # A glob also catches the empty columns of a run's other targets.
    columns = [name for name in columns if scores[name].notna().any()] or columns
    by_class = _by_class(columns, classes)
    if len(classes) > 2:
        if by_class is None:
            raise PylorusError(
                f"With {len(classes)} classes, --score needs a column for each, ending in its name, "
                f"as in prob_{classes[0]}. The classes are {listing(classes)}. To set one class "
                "against the rest, pass --positive."
            )
        yield "the model", scores[by_class]
        return
    if by_class and np.allclose(scores[by_class].dropna().sum(axis=1), 1, atol=0.02):
        columns = by_class[1:]
    for name in columns:
        yield name, pd.concat([1 - scores[name], scores[name]], axis=1)


def _by_class(columns: list[str], classes: Sequence[str]) -> list[str] | None:
    """The longest class name claims its column first, so that `T` cannot take `prob_not T`."""
    free, found = list(columns), {}
    for name in sorted(classes, key=len, reverse=True):
        matches = [column for column in free if value_key(column).endswith(value_key(name))]
        if len(matches) != 1:
            return None
        found[name] = free.pop(free.index(matches[0]))
    return None if free else [found[name] for name in classes]


def _distinct_ids(cases: pd.DataFrame, table: str, must_pair: bool) -> pd.Series:
    copy = cases.groupby(["method", "repeat", "patient", "id"], dropna=False).cumcount()
    if must_pair and copy.any():
        raise PylorusError(
            f"{table} has several rows for {cases['id'][copy > 0].iloc[0]}, so its rows cannot be "
            "paired with the other tables'. Add an 'id' column that tells them apart."
        )
    return cases["id"].where(copy == 0, cases["id"] + " (" + (copy + 1).astype(str) + ")")
