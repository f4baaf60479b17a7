"""What a method is. `methods/<name>.py` sets `METHOD` to its subclass; nothing else lists it."""

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pylorus import methods
from pylorus.cohort.covariates import differs_within_patients
from pylorus.cohort.labels import one_spelling, per_patient
from pylorus.cohort.roles import KINDS
from pylorus.core.errors import PylorusError, unknown
from pylorus.core.options import Options
from pylorus.core.recipe import Within
from pylorus.core.settings import Frozen
from pylorus.core.stored import method_title
from pylorus.engine.store import Need, Store
from pylorus.learn.blend import BLEND, load_blend
from pylorus.learn.cases import Cases, case_unit
from pylorus.learn.model import Model
from pylorus.learn.model_folder import StoredModel, reading_model
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request, Tasks, labelled_cases
from pylorus.learn.validation import Learner, Validation
from pylorus.report.page import Findings


@dataclass(frozen=True)
class Setup:
    """What the user asked for. `options["stain"]` and `options["encoder"]` each name one."""

    options: Options = field(default_factory=Options)
    covariates: tuple[str, ...] = ()
    seed: int = 0
    #: The configuration file's tables, by method name.
    config: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: Paths in the configuration are relative to this folder.
    config_folder: Path = Path()
    #: What tells it from the same method with the run's other encoders.
    variant: str = ""

    def path(self, setting: str | Path | None) -> Path | None:
        return self.config_folder / setting if setting else None


@dataclass(frozen=True)
class Account:
    """What a method has to say of a finished validation."""

    #: Sentences for a paper's methods, in the past tense, leaving out the validation.
    text: str
    #: Report sections beyond the standard ones. For regions, they are the whole result.
    findings: Findings = field(default_factory=Findings)
    #: What the user gave it ready fitted, and which folds therefore did not fit.
    supplied: Sequence[str] = ()
    #: Further CSV files for RUN/tables, by name.
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    #: One for each training case, for the report's t-SNE.
    vectors: np.ndarray | None = None
    #: The one class of tissue that was read. `train` fills it in from the model's recipe.
    within: Within | None = None


class Testable(NamedTuple):
    """A stored model as it was when `train` scored its test cohort."""

    method: Method
    model: Model
    #: As `Cases.plan`.
    plan: Any = None
    #: Whether its truth is read from annotations, and not from a column.
    annotated: bool = False


class Method[SettingsT: Frozen](Learner):
    """`train` calls `tasks`, `needs`, `fit` and `held_out` for each fold, and last `account`.

    `predict` calls only `load`. `validate` goes on to `testable`, `tasks`, `test_needs`, `held_out`
    and `test_account`. Nothing passes between the calls but their arguments and results.
    """

    name: ClassVar[str]
    settings_type: type[SettingsT]
    #: Columns of which the cohort needs one, best first; "covariates" where those alone will do.
    inputs: ClassVar[tuple[str, ...]] = ("slide",)
    #: The kinds of target that it learns.
    kinds: ClassVar[tuple[str, ...]] = ("classes",)
    uses_covariates: ClassVar[bool] = False
    default_stain: ClassVar[str] = "none"
    #: Whether it pools a frozen encoder's features, and so takes `--tiles` and several encoders.
    pools_tiles: ClassVar[bool] = False
    #: Whether it can be kept to one class of tissue. One that finds regions itself cannot.
    takes_within: ClassVar[bool] = False
    #: Whether it is trained to ignore stains, and so takes no normaliser.
    learns_stains: ClassVar[bool] = False
    #: Methods that are always reported beside this one.
    baselines: ClassVar[tuple[str, ...]] = ()
    #: Other methods whose tables of settings this one reads.
    also_reads: ClassVar[tuple[str, ...]] = ()

    setup: Setup
    settings: SettingsT

    def __init__(self, setup: Setup) -> None:
        if self.learns_stains and setup.options.get("stain", "none") != "none":
            raise PylorusError(f"`{self.name}` learns stains by augmentation: leave out --stain.")
        vars(self)["setup"] = setup
        vars(self)["settings"] = self.read_settings()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A method keeps no state, since its folds may run elsewhere: {name}")

    @property
    def options(self) -> Options:
        return self.setup.options

    @property
    def title(self) -> str:
        return method_title(self.name, self.setup.variant)

    @property
    def label(self) -> str:
        """Its name in a report, apart from the same method in other stains."""
        stain = self.options.get("stain", "none")
        return self.title if stain == "none" else f"{self.title} / {stain}"

    @property
    def seed(self) -> int:
        return self.setup.seed

    def read_settings(self) -> SettingsT:
        return self.settings_type.parse(self.setup.config.get(self.name, {}), f"[{self.name}]")

    def group(self, target: Target, rows: pd.DataFrame) -> Cases:
        kinds, covariates = [kind for kind in KINDS if kind in self.inputs], self.setup.covariates
        cases = Cases.per(case_unit(rows, kinds, covariates), target, rows)
        if len(cases) < len(rows) and differs_within_patients(rows, covariates):
            for name in covariates:  # Beside a patient's slides, each must have one value.
                per_patient(one_spelling(rows[name]), rows["patient"])
        return cases

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        """The labelled cases of each target. Methods that learn from annotations make their own."""
        return labelled_cases(rows, request, self.group)

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        """What a fit to `training` reads of `cases`, to learn from them or to score them.

        These are taken before any fit, and an input that fails is left out of every method.
        """
        return []

    @abstractmethod
    def account(self, model: Any, validation: Validation, store: Store) -> Account: ...

    @abstractmethod
    def load(self, stored: StoredModel) -> Model:
        """The inverse of `Model.save`. The stored settings and covariates are in `setup`."""

    def testable(self, stored: StoredModel, model: Any, rows: pd.DataFrame) -> Testable:
        """What training settled, recovered from the loaded `model`, to test it on `rows`."""
        return Testable(self, model)

    def test_needs(self, model: Any, cases: Cases) -> list[Need]:
        """What `held_out` reads, beyond that which `tasks` has read."""
        return model.needs(cases)

    def test_account(self, model: Any, validation: Validation, store: Store) -> Account:
        """As `account`, with no training cases to hand: `validation.cases` are those tested."""
        return self.account(model, validation, store)


def method_names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(methods.__path__))
    return [name.replace("_", "-") for name in modules if name != "base"]


def find_method(name: str) -> type[Method]:
    if name not in method_names():
        raise unknown("method", name, method_names())
    return import_module(f"pylorus.methods.{name.replace('-', '_')}").METHOD


def load_model(stored: StoredModel, options: Options) -> tuple[Method, Model]:
    card = stored.card
    config, options = {card.method: card.settings}, options | {"stain": card.stain}
    method = find_method(card.method)(
        Setup(options, card.covariates, card.seed, config, stored.folder, card.variant)
    )
    with reading_model(stored.folder):
        return method, (
            load_blend(stored, method.load) if card.variant == BLEND else method.load(stored)
        )
