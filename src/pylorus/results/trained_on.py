"""trained_on.csv: whom a run's models learnt from, so that `predict` knows them again.

It lies in the run and not in the models, which may be shared and must identify nobody.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.cohort.columns import try_numbers
from pylorus.cohort.identity import content_key
from pylorus.cohort.ids import patient_key
from pylorus.cohort.roles import KINDS
from pylorus.cohort.table import read_text
from pylorus.core.files import write_csv
from pylorus.engine.memo import key_of
from pylorus.learn.cases import Cases
from pylorus.learn.validation import TEST_FOLD

TRAINED_ON = "trained_on.csv"
_TELLING_MEASUREMENTS = 5  # Two patients do not share so many decimals by chance.
_RECALIBRATED = "recalibrated"  # a column: the patient shaped only the calibration


def write_trained_on(folder: Path, each: Iterable[Cases], covariates: Sequence[str]) -> None:
    write_csv(folder / TRAINED_ON, _table(each, covariates))


def write_recalibrated_on(folder: Path, each: Iterable[tuple[Path, Cases, Sequence[str]]]) -> None:
    """For copies of models, each given with the cases that adapted it and its covariates."""
    tables = []
    for model, cases, covariates in each:
        tables.append(_known(model, cases.target.name).drop(columns="fold"))
        if cases:
            tables.append(_table([cases], covariates).assign(**{_RECALIBRATED: "yes"}))
    if len(known := pd.concat(tables).drop_duplicates()):
        write_csv(folder / TRAINED_ON, known)


def run_of(model: Path) -> Path | None:
    """The run in which a model's folder still lies."""
    return models.parent if (models := model.resolve().parent).name == "models" else None


def training_patients(model: Path, target: str) -> pd.Series:
    known = _known(model, target)
    return known["patient"][known[_RECALIBRATED].isna()]


def training_inputs(model: Path, target: str) -> pd.DataFrame:
    """The rows of the run's inputs.csv that the model learnt from, as text."""
    if not ((run := run_of(model)) and (run / "inputs.csv").is_file()):
        return pd.DataFrame()
    rows = read_text(run / "inputs.csv")
    return rows[rows["patient"].isin(training_patients(model, target))]


def _table(each: Iterable[Cases], covariates: Sequence[str]) -> pd.DataFrame:
    rows = pd.concat(cases.rows.assign(target=cases.target.name) for cases in each)
    inputs = rows.drop_duplicates("id")
    contents = dict(zip(inputs["id"], _contents(inputs, covariates), strict=True))
    table = rows[["target", "patient"]].assign(content=rows["id"].map(contents))
    return table.drop_duplicates()


def seen_patients(
    model: Path, target: str, covariates: Sequence[str], rows: pd.DataFrame
) -> set[str]:
    """The patients of `rows` whom the model learnt from, if it still lies in its run."""
    if (known := _known(model, target)).empty:
        return set()
    seen = rows["patient"].map(patient_key).isin(known["patient"].map(patient_key))
    seen |= pd.Series(_contents(rows, covariates), rows.index).isin(known["content"].dropna())
    return set(rows["patient"][seen])


def _known(model: Path, target: str) -> pd.DataFrame:
    # Runs of format 1 have only their predictions to tell by.
    paths = [run / n for n in (TRAINED_ON, "predictions.csv")] if (run := run_of(model)) else []
    path = next(filter(Path.is_file, paths), None)
    known = read_text(path) if path else pd.DataFrame()
    known = known.reindex(columns=["target", "patient", "content", _RECALIBRATED, "fold"])
    return known[(known["target"] == target) & (known["fold"] != TEST_FOLD)]


def _contents(rows: pd.DataFrame, covariates: Sequence[str]) -> list[str | None]:
    if len((files := rows.filter(items=KINDS)).columns):
        paths = (next(filter(pd.notna, row), None) for row in files.to_numpy())
        return [content_key(path) if path else None for path in paths]
    values = np.column_stack([try_numbers(rows[name]) for name in sorted(covariates)])
    telling = (values % 1 > 0).sum(axis=1) >= _TELLING_MEASUREMENTS
    return [
        key_of(row.tobytes()) if tells else None
        for row, tells in zip(values.astype(np.float32), telling, strict=True)
    ]
