"""Tables of scores, ours or anyone's, and the cohort that a run's scores came from."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.clinical import join_results
from pylorus.cohort.cohort import Cohort, read_rows
from pylorus.cohort.roles import header_key
from pylorus.cohort.spelling import value_key
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.files import write_json
from pylorus.core.options import TableArg, TableOptions
from pylorus.core.progress import note
from pylorus.core.result import Exclusion
from pylorus.core.stored import read_stored, refuse_newer_results
from pylorus.learn.cases import TEST_COHORT
from pylorus.learn.model_folder import model_name
from pylorus.report.predictions import SEEN

_FIRST = ["id", "patient", "target", "method", "stain", "fold", "truth", "predicted"]
_SOURCE = "source.json"
TRAINED_ON_THEM = "The model was trained on this patient."
_UNKNOWN_FOLD = "unknown status"


def write_source(
    folder: Path,
    cohort: TableArg,
    options: TableOptions,
    tests: Iterable[tuple[TableArg, TableArg | None]] = (),
) -> None:
    """Record where a run's tables lie, so that it needs no copy of their clinical columns."""
    reading = {
        key: value for key, value in options.items() if key in ("column", "sheet", "missing")
    }
    first, *others = [_paths(table, clinical) for table, clinical in tests] or [{}]
    tables: dict[str, Any] = {"tables": _paths(cohort, options.get("clinical")), "test": first}
    if others:
        tables["other_tests"] = others
    write_json(folder / _SOURCE, {"format_version": 1, **tables, "options": reading})


def _paths(cohort: TableArg | None, clinical: TableArg | None) -> dict[str, str]:
    tables = {"cohort": cohort, "clinical": clinical}
    if any(isinstance(table, pd.DataFrame) for table in tables.values()):
        return {}
    return {key: str(Path(path).expanduser().resolve()) for key, path in tables.items() if path}


def in_column_order(table: pd.DataFrame) -> pd.DataFrame:
    """As predictions.csv has them: who and which model, then the truth, the call and the scores."""
    probabilities = [name for name in table if name.startswith("prob_")]
    order = dict.fromkeys(name for name in (*_FIRST, *probabilities, *table) if name in table)
    return table[list(order)].reset_index(drop=True)


def is_run(source: TableArg) -> bool:
    return not isinstance(source, pd.DataFrame) and Path(source).is_dir()


def read_scores(source: TableArg, options: TableOptions, target: str | None) -> Cohort:
    """A table, or a run's predictions, cut down to one target."""
    if "files" in options:
        raise PylorusError("This command reads no slides or scans, so --files has no use here.")
    if is_run(source):
        folder, source = Path(source), Path(source) / "predictions.csv"
        refuse_newer_results(folder)
        if not source.is_file():
            raise PylorusError(f"{folder} has no predictions.csv. Give a run's folder or a table.")
    read = read_rows(source, options)
    rows = read.rows
    if {"target", "method", "stain"} <= set(rows) and not {"truth", "repeat"} & set(rows):
        rows = rows.drop(columns="fold", errors="ignore")  # `predict` has no folds; --clinical may.
    if target is not None:
        rows = rows_with(rows, "target", target)
    elif tells_rows_apart(rows, "target") or ("method" in rows and _varies(rows, "target")):
        raise PylorusError(
            f"Choose one of these with --target: {listing(rows['target'].unique())}."
        )
    return _unseen(rows, read.excluded)


def yes_or_no(column: pd.Series) -> pd.Series:
    """One of our own columns of True and False, as a spreadsheet may have saved it again."""
    return column.map(value_key).map({"true": True, "1": True, "false": False, "0": False})


def _unseen(rows: pd.DataFrame, excluded: tuple[Exclusion, ...]) -> Cohort:
    """Without the patients whom `predict` knew to have trained the model."""
    if SEEN not in rows:
        return Cohort(rows, excluded)
    if (seen := yes_or_no(rows[SEEN]).eq(True)).all():
        raise PylorusError(
            "The model was trained on all of these patients, so their scores would flatter it. Give "
            "the training run instead, whose scores are held out. If these are other people, give "
            "them ids that the training patients do not have."
        )
    left_out = (Exclusion(name, TRAINED_ON_THEM, False) for name in rows["id"][seen].unique())
    return Cohort(
        rows[~rows["id"].isin(rows["id"][seen])].drop(columns=SEEN), (*excluded, *left_out)
    )


def seen_sentence(excluded: Iterable[Exclusion]) -> str:
    if not (seen := sum(item.reason == TRAINED_ON_THEM for item in excluded)):
        return ""
    return (
        f"Left out: {seen:,} of the cases given, which have the id or the input of a patient who "
        "trained the model. If they are other people, give them other ids and predict again."
    )


def with_unknown_status(rows: pd.DataFrame, run: Path) -> pd.DataFrame:
    """Add those whom one model of a run scored although they had no label."""
    target, method, stain = rows.reindex(columns=["target", "method", "stain"]).iloc[0]
    path = run / "tables" / f"{model_name(str(target), str(method), str(stain))}-unknown.csv"
    if not path.is_file():
        return rows
    unknown = read_rows(path, {}).rows.assign(target=target, method=method, stain=stain)
    rows = pd.concat([rows, unknown.assign(fold=_UNKNOWN_FOLD, repeat="1")], ignore_index=True)
    return rows.astype(object).where(rows.notna(), None)


def with_run_cohort(rows: pd.DataFrame, run: Path, options: TableOptions) -> pd.DataFrame:
    """Add the columns of the tables that the run was trained and tested on, and of --clinical."""
    cohorts = list(_run_tables(run, options))
    if (clinical := options.get("clinical")) is not None:
        reading: Any = {key: value for key, value in options.items() if key != "clinical"}
        cohorts.append(read_rows(clinical, reading).rows)
        join_results(rows, cohorts[-1])  # which refuses a table of other patients
    if not cohorts:
        return rows
    spelling = {header_key(name): name for cohort in cohorts[::-1] for name in cohort}
    cohort = pd.concat(
        each.rename(columns=lambda name: spelling[header_key(name)]) for each in cohorts
    )
    cohort = cohort.astype(object).where(cohort.notna(), None).reset_index(drop=True)
    return join_results(rows, cohort.drop(columns=["id", "fold", TEST_COHORT], errors="ignore"))


def _run_tables(run: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    if not (run / _SOURCE).is_file():
        return
    stored = read_stored(run / _SOURCE)
    reading: Any = stored["options"]
    words = (own.get("missing", ()) for own in (reading, options))
    reading["missing"] = [
        word for own in words for word in ([own] if isinstance(own, str) else own)
    ]
    for tables in filter(
        None, (stored["tables"], stored.get("test"), *stored.get("other_tests", ()))
    ):
        if gone := [path for path in tables.values() if not Path(path).exists()]:
            note(f"The run's table {gone[0]} is no longer there. Give its columns with --clinical.")
        # A folder of slides may have stood in for the cohort table.
        elif files := [path for path in tables.values() if Path(path).is_file()]:
            note(f"Reading the run's other columns from {listing(files)}.")
            yield read_rows(files[0], reading | {"clinical": [*files, None][1]}).rows


def run_exclusions(run: Path, scored: pd.DataFrame) -> list[Exclusion]:
    """The run's inputs that have no score, so that they are not lost from the count."""
    if not (run / "excluded.csv").is_file():
        return []
    listed = pd.read_csv(run / "excluded.csv", dtype=str, keep_default_na=False)
    reason = f"No value for '{scored['target'].iloc[0]}'."
    unlabelled = listed["id"][listed["reason"] == reason]
    why = f"The run did not score it: {reason} `pylorus predict` can."
    return [Exclusion(name, why, False) for name in unlabelled]


def tells_rows_apart(rows: pd.DataFrame, column: str) -> bool:
    """Whether each case is listed again for each value, as in our own predictions.csv."""
    return _varies(rows, column) and rows.groupby("id")[column].nunique().gt(1).mean() > 0.5


def rows_with(rows: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    if column not in rows:
        raise PylorusError(f"--{column} picks rows by a '{column}' column, and the table has none.")
    kept = rows[rows[column].map(value_key) == value_key(value)]
    if kept.empty:
        raise unknown(column, value, rows[column].dropna().unique())
    return kept


def _varies(rows: pd.DataFrame, column: str) -> bool:
    return column in rows and rows[column].nunique() > 1
