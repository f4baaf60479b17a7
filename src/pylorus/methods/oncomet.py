"""OncoMet: metastasis and pathway status of oesophageal cancer, from H&E slides.

"OncoMet: a deep learning framework for the prediction of oncogenic signaling pathways and metastasis
in esophageal cancer patients using histopathology images from primary tumors".

1. Each slide is tiled and colour-normalised, once for each of three stain references.
2. A frozen ResNet-101 encodes the tiles, and a patient is their mean and median.
3. The rarer class is filled out by SMOTE, and perhaps by cases from another cohort.
4. The best of six classical classifiers is chosen, here on inner folds.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.identity import refuse_overlap
from pylorus.core.errors import PylorusError
from pylorus.core.progress import note
from pylorus.core.recipe import Recipe, Stain
from pylorus.core.settings import Frozen
from pylorus.engine.store import Need, Store
from pylorus.learn.bags.classical import BestClassifier, Examples
from pylorus.learn.bags.classifiers import CLASSIFIERS, Classifier
from pylorus.learn.bags.slides import BAG_KINDS, Slides
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Estimator, Evidence, Predictor
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.targets import Request
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account
from pylorus.methods.base.ensemble import BagMethod

_PAPER = {"encoder": "resnet101", "tile_um": 256, "tile_px": 224}
_MIN_TISSUE = 0.1
# CIELAB means and deviations of usual, pale and dark H&E. Being fixed, they serve every fold.
_LOOKS = (((60, 30, -15), (16, 10, 6)), ((70, 24, -9), (13, 9, 5)), ((50, 33, -22), (17, 10, 7)))


class OncoMetSettings(Frozen):
    classifiers: tuple[Classifier, ...] = Field(default=CLASSIFIERS, min_length=1)
    smote: bool = True
    # Paths may name patients, so they are not stored with the model.
    references: tuple[Path, ...] = Field(default=(), exclude=True)
    extra: Path | None = Field(default=None, exclude=True)
    extra_classes: Literal["minority", "all"] = "minority"


class OncoMet(BagMethod[OncoMetSettings]):
    name = "oncomet"
    settings_type = OncoMetSettings
    kinds = ("classes",)
    uses_covariates = False
    default_stain = "reinhard"
    default_tiles = None

    def predictors(self, training: Cases, store: Store) -> list[Predictor]:
        """Held-out and new slides are read in the first stain."""
        return [self._in_each_stain(training, store)[0]]

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        views = self._in_each_stain(training, store)
        if self.settings.extra:
            refuse_overlap(self._extra_rows, cases.rows, "The extra cases and the cohort")
        if cases is not training:
            views = [replace(views[0], together=())]
        needs = [need for view in views for need in view.needs(cases)]
        return needs + super().needs(training, cases, store)

    def estimators(self, evidence: Evidence, training: Cases, store: Store) -> list[Estimator]:
        views, settings = self._in_each_stain(training, store), self.settings
        further = [Examples.of(view.evidence(training, store), training) for view in views[1:]]
        if settings.extra and (extra := self._extra_cases(views, training, store)):
            further += [
                Examples.of(view.settled(store).evidence(extra, store), extra, in_cohort=False)
                for view in views
            ]
        return [BestClassifier(settings.classifiers, settings.smote, self.seed, further)]

    def account(self, model: Ensemble, validation: Validation, store: Store) -> Account:
        account = super().account(model, validation, store)
        if (stains := len(self._in_each_stain(validation.cases, store))) > 1:
            copies = f"Training slides counted {stains} times, once per stain reference."
            account = replace(account, text=f"{account.text} {copies}")
        return replace(
            account, supplied=["the stain references"] if self.settings.references else []
        )

    def describe(self, model: Ensemble) -> str:
        sentences = ["As in OncoMet, each patient's features were pooled by their mean and median."]
        if self.settings.extra:
            sentences.append("Cases from another cohort joined the training data only.")
        if self.settings.smote:
            sentences.append("Classes were balanced by SMOTE within training data.")
        return (
            f"{' '.join(sentences)} The classifier was chosen from {', '.join(self.settings.classifiers)} "
            f"by inner AUC; the final model's is {model.members[0].head.name}."
        )

    def _in_each_stain(self, training: Cases, store: Store) -> list[Slides]:
        if "features" in training.rows:
            return [Slides.of(self.options, training, store)]
        views = (Slides.of(self.options, training, store, each) for each in self._recipes)
        return [replace(view, together=self._recipes) for view in views]

    @cached_property
    def _recipes(self) -> list[Recipe]:
        from pylorus.slides.embedding.recipe import make_recipe
        from pylorus.slides.stain import fit_stain

        options = self.options
        recipe = make_recipe(_PAPER | options)
        tiling = recipe.tiling.model_copy(update={"min_tissue": _MIN_TISSUE})
        method, stains = recipe.stain.method, [recipe.stain]
        if self.settings.references and method != "none":
            paths = map(self.setup.path, self.settings.references)
            stains = [
                fit_stain(method, reference=p, fallback_mpp=options.get("mpp")) for p in paths
            ]
        elif method.startswith("reinhard") and "stain_reference" not in options:
            stains = [Stain(method=method, reference={"mean": m, "spread": s}) for m, s in _LOOKS]
        return [recipe.model_copy(update={"tiling": tiling, "stain": each}) for each in stains]

    @cached_property
    def _extra_rows(self) -> pd.DataFrame:
        path = self.setup.path(self.settings.extra)
        assert path is not None
        if not set(BAG_KINDS) & set(rows := read_cohort(path, kinds=BAG_KINDS).rows):
            raise PylorusError(f"{self.settings.extra} needs a 'slide' or 'features' column.")
        return rows

    def _extra_cases(self, views: Sequence[Slides], training: Cases, store: Store) -> Cases:
        request = Request((training.target.name,), training={training.target.name: training})
        (extra,), _ = self.tasks(self._extra_rows, request, store)
        failures = store.prepare([need for view in views for need in view.needs(extra)])
        for item in failures:
            note(f"The extra case {item.id} is left out: {item.reason}", once=True)
        extra = extra.without_inputs({item.id for item in failures})
        if self.settings.extra_classes == "all":
            return extra
        return extra.subset(extra.labels != np.bincount(training.labels).argmax())


METHOD = OncoMet
