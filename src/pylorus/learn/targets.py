"""From a cohort's columns to labelled cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from pylorus.cohort.columns import find_column
from pylorus.cohort.labels import labels_as, per_patient, read_labels, refuse_torn_patients
from pylorus.cohort.survival import read_survival
from pylorus.core.errors import PylorusError
from pylorus.core.result import Exclusion
from pylorus.learn.cases import Cases
from pylorus.learn.outcomes import Target

#: The cases of each target, and the rows that were left out.
Tasks = tuple[list[Cases], list[Exclusion]]
Grouping = Callable[[Target, pd.DataFrame], Cases]
LabelReader = Callable[[pd.Series, str | None], tuple[pd.Series, Sequence[str]]]
Relabeller = Callable[[pd.Series, Sequence[str]], pd.Series]


@dataclass(frozen=True)
class Request:
    """What the user wants predicted."""

    targets: tuple[str, ...] = ()
    time: str | None = None
    event: str | None = None
    positive: str | None = None
    folds: int = 5
    #: For a test cohort: the training cases of each target, whose classes and plan it must share.
    training: Mapping[str, Cases] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [name for name in (*self.targets, self.time, self.event) if name]


def labelled_cases(
    rows: pd.DataFrame,
    request: Request,
    group: Grouping,
    read: LabelReader = read_labels,
    relabel: Relabeller = labels_as,
) -> Tasks:
    if not request.columns:
        raise PylorusError("Say what to predict: --target COLUMN, or --time with --event.")
    outcomes = []
    for name in request.targets:
        column = rows[find_column(rows, name)]
        target, labels = class_target(name, column, request, read, relabel)
        refuse_torn_patients(rows, labels)
        outcomes.append((target, labels.to_frame("truth")))
    excluded: list[Exclusion] = []
    if request.time and request.event:
        survival, unusable = read_survival(rows, request.time, request.event)
        excluded += [item for item in unusable if item.failed]
        survival = survival.astype(float).reindex(rows.index)
        outcomes.append((Target(name=request.time, kind="survival"), survival))

    tasks, named = [], {item.id for item in excluded}
    for target, outcome in outcomes:
        cases = _with_outcome(group(target, rows), outcome.set_axis(rows["id"].to_numpy()))
        left_out = rows[~rows["id"].isin({*cases.rows["id"], *named})]
        reason = f"No value for '{target.name}'."
        excluded += [Exclusion(name, reason, False) for name in left_out["id"]]
        tasks.append(replace(cases, without_label=left_out))
    return tasks, excluded


def class_target(
    name: str,
    column: pd.Series,
    request: Request,
    read: LabelReader = read_labels,
    relabel: Relabeller = labels_as,
) -> tuple[Target, pd.Series]:
    """The target, and the column as the names of its classes."""
    if name in request.training:
        target = request.training[name].target
        return target, relabel(column, target.classes)
    labels, classes = read(column, request.positive)
    return Target(name=name, classes=tuple(classes)), labels


def _with_outcome(cases: Cases, outcome: pd.DataFrame) -> Cases:
    """A label on any of a case's rows is that case's."""
    links = cases.table[["id", "inputs"]].explode("inputs", ignore_index=True)
    values = {}
    for name, column in outcome.items():
        shown = cases.target.name if name == "truth" else name
        by_row = column.loc[links["inputs"]].reset_index(drop=True).rename(shown)
        values[str(name)] = per_patient(by_row, links["id"]).loc[cases.table["id"]].to_numpy()
    labelled = cases.assign(**values)
    return labelled.subset(labelled.table[list(values)].notna().all(axis=1).to_numpy())
