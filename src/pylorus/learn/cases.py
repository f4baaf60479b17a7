"""What is predicted, and for whom."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from pylorus.cohort.covariates import differs_within_patients
from pylorus.core.settings import Frozen

OUTCOME_COLUMNS = ["truth", "time", "event"]


def case_unit(rows: pd.DataFrame, kinds: Sequence[str], covariates: Sequence[str] = ()) -> str:
    """What gets one prediction from a model that reads the first of `kinds` that the rows have."""
    if kind := next((kind for kind in kinds if kind in rows), None):
        return {"ct": "lesion", "image": "image"}.get(kind, "patient")
    return "row" if differs_within_patients(rows, covariates) else "patient"


class Target(Frozen):
    """Two classes come with the positive one last. `regions` are scored by their method."""

    name: str
    kind: Literal["classes", "survival", "regions"] = "classes"
    classes: tuple[str, ...] = ()

    @property
    def score_columns(self) -> list[str]:
        if self.kind == "classes":
            return [f"prob_{name}" for name in self.classes]
        return ["risk"] if self.kind == "survival" else []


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

    @classmethod
    def of(cls, target: Target, table: pd.DataFrame, rows: pd.DataFrame) -> Self:
        used = {name for inputs in table["inputs"] for name in inputs}
        rows = rows[rows["id"].isin(used)]
        return cls(target, table.reset_index(drop=True), rows.set_axis(rows["id"].to_numpy()))

    @classmethod
    def per_patient(cls, target: Target, rows: pd.DataFrame) -> Self:
        inputs: dict[str, tuple[str, ...]] = {}
        for patient, name in zip(rows["patient"], rows["id"], strict=True):
            inputs[patient] = (*inputs.get(patient, ()), name)
        table = {"id": list(inputs), "patient": list(inputs), "inputs": list(inputs.values())}
        return cls.of(target, pd.DataFrame(table), rows)

    @classmethod
    def per_row(cls, target: Target, rows: pd.DataFrame) -> Self:
        table = rows[["id", "patient"]].assign(inputs=[(name,) for name in rows["id"]])
        return cls.of(target, table, rows)

    @classmethod
    def per(cls, unit: str, target: Target, rows: pd.DataFrame) -> Self:
        return cls.per_patient(target, rows) if unit == "patient" else cls.per_row(target, rows)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def labels(self) -> np.ndarray:
        """Each case's class, as its position in the target's classes."""
        return pd.Index(self.target.classes).get_indexer(self.table["truth"])

    @property
    def patients(self) -> np.ndarray:
        return self.table["patient"].to_numpy()

    def values(self, columns: Collection[str]) -> pd.DataFrame:
        """Cohort columns by case: the first value given among its inputs."""
        inputs = self.table["inputs"].explode()
        found = self.rows.loc[inputs.to_numpy(), list(columns)].set_axis(inputs.index)
        return found.groupby(level=0).first().reindex(self.table.index)

    def subset(self, keep: np.ndarray) -> Self:
        return self.of(self.target, self.table[keep], self.rows)

    def assign(self, **columns: object) -> Self:
        return replace(self, table=self.table.assign(**columns))

    def unlabelled(self) -> Self:
        return replace(self, table=self.table.drop(columns=OUTCOME_COLUMNS, errors="ignore"))

    def without_inputs(self, failed: Collection[str]) -> Self:
        """A patient stays while any of their inputs does."""
        left = [tuple(name for name in names if name not in failed) for names in self.table.inputs]
        return self.assign(inputs=left).subset(np.array([bool(names) for names in left], bool))

    def reference_rows(self) -> pd.DataFrame:
        """The rows on which to fit a stain reference.

        They are those of the first fold present. All other folds then share one reference, so a
        cohort is read twice instead of once per fold, and no patient shapes their own reference.
        """
        folds = self.table["fold"]
        return self.subset((folds == folds.min()).to_numpy()).rows
