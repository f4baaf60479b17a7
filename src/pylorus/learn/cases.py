"""What is predicted, and for whom."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.cohort.covariates import differs_within_patients
from pylorus.learn.outcomes import Target

OUTCOME_COLUMNS = ["truth", "time", "event"]
#: A column of cases and predictions that names each test cohort, where a run has several.
TEST_COHORT = "test_cohort"


def case_unit(rows: pd.DataFrame, kinds: Sequence[str], covariates: Sequence[str] = ()) -> str:
    """What gets one prediction from a model that reads the first of `kinds` that the rows have."""
    if kind := next((kind for kind in kinds if kind in rows), None):
        return {"ct": "lesion", "image": "image"}.get(kind, "patient")
    return "row" if differs_within_patients(rows, covariates) else "patient"


@dataclass(frozen=True)
class Cases:
    """The units that each get one prediction: patients, images, lesions or annotated tiles.

    `table` has a row per case, numbered from 0: `id`, `patient`, `inputs` (a tuple of row ids),
    `truth` (a class name) or `time` and `event`, `fold` in training, and whatever a method adds.
    `rows` holds the cohort's rows behind those cases, indexed by id and keeping the `id` column.
    """

    target: Target
    table: pd.DataFrame
    rows: pd.DataFrame
    #: What one case is, in the report's words.
    unit: str = "patient"
    #: What the method settled on the whole training cohort before folds, such as the size of tiles.
    plan: Any = None
    #: The cohort's rows that have no value for the target.
    without_label: pd.DataFrame | None = None
    #: The rows that failed after folds were made, each with its `fold`.
    failed: pd.DataFrame | None = None

    @classmethod
    def of(cls, target: Target, table: pd.DataFrame, rows: pd.DataFrame, unit: str) -> Self:
        return cls(target, table, rows.set_axis(rows["id"].to_numpy()), unit).subset(slice(None))

    @classmethod
    def per(cls, unit: str, target: Target, rows: pd.DataFrame) -> Self:
        """A case for each patient or, for any other unit, for each row."""
        if unit != "patient":
            table = rows[["id", "patient"]].assign(inputs=[(name,) for name in rows["id"]])
            return cls.of(target, table, rows, unit)
        inputs: dict[str, tuple[str, ...]] = {}
        for patient, name in zip(rows["patient"], rows["id"], strict=True):
            inputs[patient] = (*inputs.get(patient, ()), name)
        columns = {"id": list(inputs), "patient": list(inputs), "inputs": list(inputs.values())}
        return cls.of(target, pd.DataFrame(columns), rows, unit)

    def followed_by(self, others: Sequence[Cases]) -> Self:
        if not others:
            return self
        each: list[Cases] = [self, *others]
        unlabelled = [one.without_label for one in each if one.without_label is not None]
        return replace(
            self,
            table=pd.concat([one.table for one in each], ignore_index=True),
            rows=pd.concat([one.rows for one in each]),
            without_label=pd.concat(unlabelled) if unlabelled else None,
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def labels(self) -> np.ndarray:
        """Each case's class, as its position in the target's classes."""
        return pd.Index(self.target.classes).get_indexer(self.table["truth"])

    @property
    def patients(self) -> np.ndarray:
        return self.table["patient"].to_numpy()

    @property
    def case_of_input(self) -> dict[str, int]:
        return {name: case for case, names in enumerate(self.table["inputs"]) for name in names}

    def values(self, columns: Collection[str]) -> pd.DataFrame:
        """Cohort columns by case: the first value given among its inputs."""
        inputs = self.table["inputs"].explode()
        found = self.rows.loc[inputs.to_numpy(), list(columns)].set_axis(inputs.index)
        return found.groupby(level=0).first().reindex(self.table.index)

    def subset(self, keep: np.ndarray | slice) -> Self:
        table = self.table[keep].reset_index(drop=True)
        used = {name for inputs in table["inputs"] for name in inputs}
        return replace(self, table=table, rows=self.rows[self.rows["id"].isin(used)])

    def assign(self, **columns: object) -> Self:
        return replace(self, table=self.table.assign(**columns))

    def unlabelled(self) -> Self:
        return replace(self, table=self.table.drop(columns=OUTCOME_COLUMNS, errors="ignore"))

    def without_inputs(self, failed: Collection[str]) -> Self:
        """A patient stays while any of their inputs does."""
        left = [tuple(name for name in names if name not in failed) for names in self.table.inputs]
        kept = self.assign(inputs=left).subset(np.array([bool(names) for names in left], bool))
        if "fold" not in self.table or len(kept.rows) == len(self.rows):
            return kept
        lost = self.rows.drop(index=kept.rows.index)
        folds = dict(zip(self.table["patient"], self.table["fold"], strict=True))
        return replace(
            kept, failed=pd.concat([self.failed, lost.assign(fold=lost["patient"].map(folds))])
        )

    def first_fold_rows(self) -> pd.DataFrame:
        """With those that failed, so that what was fitted to them before then stays as it was."""
        first = self.table["fold"].min()
        rows = self.subset((self.table["fold"] == first).to_numpy()).rows
        failed = None if self.failed is None else self.failed[self.failed["fold"] == first]
        return pd.concat([rows, failed]).sort_index()
