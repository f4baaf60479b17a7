"""What the CT methods share: T stages, one reading of each scan, covariates and slides."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import pandas as pd

from pylorus.cohort.t_stage import grades_as, read_grades
from pylorus.core.errors import PylorusError
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.learn.bag_source import BagSource, BagSources
from pylorus.learn.cases import Cases, Target
from pylorus.learn.ct.deep_part import DeepPart
from pylorus.learn.ct.heads import Inner
from pylorus.learn.ct.measures import Looks, Measure, Measurements
from pylorus.learn.ct.model import LesionModel
from pylorus.learn.ct.parts import CovariatePart, Fitted, SlidePart, has_slide
from pylorus.learn.ct.radiomics_part import RadiomicsPart
from pylorus.learn.ct.stack import Stack
from pylorus.learn.folds import inner_folds
from pylorus.learn.method import Fit, Model
from pylorus.learn.outcome import Outcome
from pylorus.learn.targets import Request
from pylorus.learn.validation import Validation
from pylorus.methods.base import Method
from pylorus.report.ct import describe_model, model_findings
from pylorus.report.page import Findings


class CtSettings(Frozen):
    #: Whether a row's `slide` or `features` joins its CT.
    slides: bool = False
    #: Recorded with the model and in its report; scans are treated alike.
    phase: Literal["venous", "arterial", "non-contrast", "mixed"] | None = None


SettingsT = TypeVar("SettingsT", bound=CtSettings)


class CtMethod(Method[SettingsT]):
    inputs = ("ct",)
    uses_covariates = True
    baselines: ClassVar[tuple[str, ...]] = ("ct-size",)
    #: That of the final or the loaded model.
    slide_source: BagSource | None = None

    @abstractmethod
    def measures(self) -> list[Measure]:
        """What `fit_parts` will ask of each lesion."""

    @abstractmethod
    def fit_parts(self, cases: Cases, inner: Inner) -> list[Fitted]:
        """The evidence from CT."""

    @property
    def store(self) -> Measurements:
        return self.setup.shared.setdefault(Measurements, Measurements(self.setup.options))

    def read_labels(self, column: pd.Series, positive: str | None) -> tuple[pd.Series, list[str]]:
        return read_grades(column, positive)

    def labels_as(self, column: pd.Series, classes: Sequence[str]) -> pd.Series:
        return grades_as(column, classes)

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        if "mask" not in rows:
            raise PylorusError(
                "CT needs a 'mask' column with each outline: see --column mask=NAME."
            )
        for measure in (Looks(), *self.measures()):
            self.store.want(measure)
        return super().tasks(rows, request)

    def prepare(self, cases: Cases) -> list[Exclusion]:
        if self.settings.slides and "fold" in cases.table:
            self.slide_source = self._source_for(cases)
        failed = self.store.prepare(cases.rows)
        if self.slide_source and (has := has_slide(cases)).any():
            failed += self.slide_source.prepare(cases.subset(has))
        return list({item.id: item for item in failed}.values())

    def appearance(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        failed = [item.id for item in self.store.prepare(rows)]
        rows = rows[~rows["id"].isin(failed)]
        return dict(zip(rows["id"], self.store.of(Looks(), rows), strict=True))

    def fit(self, cases: Cases) -> Fit:
        inner = inner_folds(cases, self.setup.seed)
        fitted = self.fit_parts(cases, inner)
        if self.uses_covariates and self.setup.covariates:
            fitted.append(CovariatePart.fit(self.setup.covariates, cases, inner))
        if self.settings.slides:
            fitted.append(SlidePart.fit(self._source_for(cases), cases, inner))
        held_out = np.array([scores for _, scores in fitted])
        stack = Stack.fit(held_out, Outcome.of(cases), inner)
        model = LesionModel(cases.target, [part for part, _ in fitted], stack)
        return Fit(model, stack.probabilities(held_out), inner, calibrated=True)

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        self.store.want(Looks())
        model = LesionModel.load(folder, target, state, self.store)
        slide = model.part(SlidePart)
        self.slide_source = slide.source if slide else None
        return model

    def describe(self, model: Model) -> str:
        return describe_model(self.name, as_lesion_model(model), self.settings.phase)

    def findings(self, validation: Validation) -> Findings | None:
        return model_findings(self.name, as_lesion_model(validation.model), validation.cases)

    def vectors(self, model: Model, cases: Cases) -> np.ndarray | None:
        """The transformers' last layer, or else the radiomics features."""
        lesion_model = as_lesion_model(model)
        if deep := lesion_model.part(DeepPart):
            return deep.values(cases)
        part = lesion_model.part(RadiomicsPart)
        return np.arcsinh(part.head.standardised(part.values(cases))) if part else None

    def _source_for(self, cases: Cases) -> BagSource:
        if not (has := has_slide(cases)).any():
            raise PylorusError("slides = true needs a 'slide' or 'features' column beside 'ct'.")
        key = BagSources, self.setup.options.get("stain")
        sources = self.setup.shared.setdefault(key, BagSources(self.setup.options))
        return sources.fitted_to(cases.subset(has))


def as_lesion_model(model: Model) -> LesionModel:
    assert isinstance(model, LesionModel)
    return model
