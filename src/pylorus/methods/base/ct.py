"""What the CT methods share: T stages, covariates and slides beside the CT, and stacking."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from pylorus.cohort.t_stage import grades_as, read_grades
from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen
from pylorus.ct.measures import Densities
from pylorus.engine.store import Store, Training
from pylorus.learn.bags.slides import Slides, has_slide
from pylorus.learn.cases import Cases
from pylorus.learn.ct.predictors import Radiomics
from pylorus.learn.ct.transformers import TransformerHead, Transformers
from pylorus.learn.ensemble.covariates import Covariates
from pylorus.learn.ensemble.evidence import Estimator, Evidence, Predictor
from pylorus.learn.ensemble.linear_heads import Ridge
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.folds import inner_folds
from pylorus.learn.linear import Scaler
from pylorus.learn.targets import Request, Tasks, labelled_cases
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account
from pylorus.methods.base.ensemble import EnsembleMethod
from pylorus.report.ct import describe_model, model_findings

#: Some evidence from CT, and how it is learnt from.
Branch = tuple[Predictor, Estimator]


class CtSettings(Frozen):
    #: Whether a row's `slide` or `features` joins its CT.
    slides: bool = False
    #: Recorded with the model and in its report; scans are treated alike.
    phase: Literal["venous", "arterial", "non-contrast", "mixed"] | None = None


class CtMethod[SettingsT: CtSettings](EnsembleMethod[SettingsT]):
    inputs = ("ct",)
    baselines: ClassVar[tuple[str, ...]] = ("ct-size",)
    appearance = Densities()
    stacks = True

    @abstractmethod
    def branches(self) -> list[Branch]: ...

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        if "mask" not in rows:
            raise PylorusError(
                "CT needs a 'mask' column with each outline: see --column mask=NAME."
            )
        for predictor, _ in self.branches():  # Faulty settings are refused before any work.
            if isinstance(predictor, Radiomics) and predictor.harmoniser:
                predictor.harmoniser.check(rows)
        return labelled_cases(rows, request, self.group, read_grades, grades_as)

    def predictors(self, training: Cases, store: Store) -> list[Predictor]:
        predictors = [predictor for predictor, _ in self.branches()]
        if self.setup.covariates:
            predictors.append(Covariates(self.setup.covariates))
        if self.settings.slides:
            if not has_slide(training).any():
                raise PylorusError(
                    "slides = true needs a 'slide' or 'features' column beside 'ct'."
                )
            predictors.append(replace(Slides.of(self.options, training, store), optional=True))
        return predictors

    def estimators(self, evidence: Evidence, training: Cases, store: Store) -> list[Estimator]:
        beside = [
            blocks
            for blocks in [("covariates",), ("mean", "spread")]
            if blocks[0] in evidence.blocks
        ]
        return [*(estimator for _, estimator in self.branches()), *map(Ridge, beside)]

    def trainings(self, cases: Cases, store: Store) -> Iterator[Training]:
        for predictor, estimator in self.branches():
            if isinstance(estimator, Transformers):
                evidence = predictor.evidence(cases, store)
                for held in inner_folds(cases, self.seed):
                    yield estimator.training(evidence, cases, ~held)

    def account(self, model: Ensemble, validation: Validation, store: Store) -> Account:
        evidence, vectors = model.evidence(validation.cases, store), None
        if deep := [each.head for each in model.members if isinstance(each.head, TransformerHead)]:
            vectors = deep[0].last_layers(evidence)
        elif (features := evidence.blocks.get(Radiomics.name)) is not None:
            vectors = np.arcsinh(Scaler.fit(features)(features))
        text = describe_model(self.name, model, self.settings.phase)
        return Account(text, model_findings(self.name, model, evidence), vectors=vectors)
