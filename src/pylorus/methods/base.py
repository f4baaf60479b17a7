"""What a method is. `methods/<name>.py` sets `METHOD` to its subclass; nothing else lists it."""

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from pylorus import methods
from pylorus.cohort.labels import labels_as, read_labels
from pylorus.cohort.roles import KINDS
from pylorus.core.errors import unknown
from pylorus.core.options import Options
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.engine.jobs import run_jobs
from pylorus.learn.cases import Cases, Target, case_unit
from pylorus.learn.method import Learner, Model
from pylorus.learn.targets import Request, labelled_cases
from pylorus.learn.validation import Validation
from pylorus.report.page import Findings

SettingsT = TypeVar("SettingsT", bound=Frozen)


@dataclass(frozen=True)
class Setup:
    """What the user asked for. `options["stain"]` names one normaliser, never a list."""

    options: Options = field(default_factory=Options)
    covariates: tuple[str, ...] = ()
    seed: int = 0
    #: The configuration file's tables, by method name.
    config: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: Paths in the configuration are relative to this folder.
    config_folder: Path = Path()
    #: Work that the methods of one call can reuse, such as features or a fold's network.
    shared: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Applied:
    """A model's results on new inputs: `id`, `patient` and the model's columns."""

    table: pd.DataFrame
    excluded: list[Exclusion]
    #: Maps for the report, by input id.
    pictures: dict[str, Path] = field(default_factory=dict)


class Method(Learner, Generic[SettingsT]):
    name: ClassVar[str]
    settings_type: type[SettingsT]
    #: Columns of which the cohort needs one, best first; "covariates" where those alone will do.
    inputs: ClassVar[tuple[str, ...]] = ("slide",)
    #: The kinds of target that it learns.
    kinds: ClassVar[tuple[str, ...]] = ("classes",)
    uses_covariates: ClassVar[bool] = False
    default_stain: ClassVar[str] = "none"
    #: Methods that are always reported beside this one.
    baselines: ClassVar[tuple[str, ...]] = ()
    #: Other methods whose tables of settings this one reads.
    also_reads: ClassVar[tuple[str, ...]] = ()

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.settings = self.settings_type.parse(setup.config.get(self.name, {}), f"[{self.name}]")

    def unit(self, rows: pd.DataFrame) -> str:
        kinds = [kind for kind in KINDS if kind in self.inputs]
        return case_unit(rows, kinds, self.setup.covariates)

    def group(self, target: Target, rows: pd.DataFrame) -> Cases:
        return Cases.per(self.unit(rows), target, rows)

    def read_labels(self, column: pd.Series, positive: str | None) -> tuple[pd.Series, list[str]]:
        """A target column as class names, and the classes in order."""
        labels, classes = read_labels(column, positive)
        return labels, list(classes)

    def labels_as(self, column: pd.Series, classes: Sequence[str]) -> pd.Series:
        """A test cohort's target column, in the training cohort's classes."""
        return labels_as(column, classes)

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        """The labelled cases of each target. Methods that learn from drawings make their own."""
        return labelled_cases(rows, request, self.group, self.read_labels, self.labels_as)

    def prepare(self, cases: Cases) -> list[Exclusion]:
        """Do each input's slow, label-free work once, and name the inputs (by row id) that fail.

        Training cases come first, with their folds; test cases later, with none. After `load`, it
        must use the loaded model's recipe.
        """
        return []

    def appearance(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Of slides and images. One that cannot be read has none, and fails in its own turn."""
        from pylorus.slides.appearance import appearance
        from pylorus.slides.embedding import pixel_inputs

        known, items = (
            self.setup.shared.setdefault(appearance, {}),
            pixel_inputs(rows, self.setup.options),
        )
        new = {name: item for name, item in items.items() if item not in known}
        found, _ = run_jobs(appearance, new, "Looking at images")
        known |= {item: found.get(name) for name, item in new.items()}
        return {name: known[item] for name, item in items.items() if known[item] is not None}

    def contents(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """A vector for each prepared input, by id, that a copy of it would share."""
        return self.appearance(rows)

    @abstractmethod
    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        """The inverse of `Model.save`. The stored settings and covariates are in `setup`."""

    def input_kinds(self) -> tuple[str, ...]:
        """What `predict` accepts, once a model is loaded. Empty for a table of covariates."""
        return self.inputs

    @abstractmethod
    def describe(self, model: Model) -> str:
        """Sentences for a paper's methods, in the past tense, leaving out the validation."""

    def supplied(self) -> list[str]:
        """What the user gave it ready fitted, and which folds therefore did not fit."""
        return []

    def findings(self, validation: Validation) -> Findings | None:
        """Report sections beyond the standard ones. For `regions`, they are the whole result."""
        return None

    def tables(self, validation: Validation) -> dict[str, pd.DataFrame]:
        """Further CSV files for RUN/tables, by name."""
        return {}

    def vectors(self, model: Model, cases: Cases) -> np.ndarray | None:
        """A vector per case, for the report's t-SNE."""
        return None

    def apply(self, model: Model, target: Target, rows: pd.DataFrame, output: Path) -> Applied:
        """The body of `predict`. Calibration and calls are added to its `prob_` columns after."""
        cases = self.group(target, rows)
        excluded = self.prepare(cases)
        cases = cases.without_inputs({item.id for item in excluded})
        table = cases.table[["id", "patient"]]
        if not len(cases):
            return Applied(table, excluded)
        scores = model.predict(cases).reset_index(drop=True)
        return Applied(table.join(scores), excluded, self.draw(model, cases, output))

    def draw(self, model: Model, cases: Cases, output: Path) -> dict[str, Path]:
        """Write each input's maps into `output/<id>/`; return the picture to show for each."""
        return {}


def method_names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(methods.__path__))
    return [name.replace("_", "-") for name in modules if name != "base" and name[0] != "_"]


def find_method(name: str) -> type[Method]:
    if name not in method_names():
        raise unknown("method", name, method_names())
    return import_module(f"pylorus.methods.{name.replace('-', '_')}").METHOD
