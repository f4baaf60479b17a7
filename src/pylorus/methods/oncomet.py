"""OncoMet: pooled features of a frozen ResNet-101, and the best of six classical classifiers."""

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
from pylorus.core.recipe import Stain
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.learn.bag_source import BAG_KINDS, BagSource
from pylorus.learn.bags import Evidence
from pylorus.learn.cases import Cases
from pylorus.learn.classifier_head import ClassifierHead, Examples, mean_and_median
from pylorus.learn.classifiers import CLASSIFIERS, Classifier
from pylorus.learn.method import Model
from pylorus.learn.targets import Request
from pylorus.methods._bags import BagMethod, Candidate, as_bag_model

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

    def source_for(self, cases: Cases) -> BagSource:
        return self._sources_for(cases)[0]

    def _sources_for(self, cases: Cases) -> list[BagSource]:
        """One for each stain reference. Held-out and new slides are read through the first."""
        if "features" in cases.rows:
            source = super().source_for(cases)
            assert source is not None
            return [source]
        key = OncoMet, self.setup.options.get("stain")
        if key not in self.setup.shared:
            self.setup.shared[key] = self._pixel_sources()
        return self.setup.shared[key]

    def _pixel_sources(self) -> list[BagSource]:
        from pylorus.slides.embedding import make_recipe
        from pylorus.slides.stain import fit_stain

        options = self.setup.options
        recipe = make_recipe(_PAPER | options)
        tiling = recipe.tiling.model_copy(update={"min_tissue": _MIN_TISSUE})
        method, stains = recipe.stain.method, [recipe.stain]
        if self.settings.references and method != "none":
            paths = (self.setup.config_folder / path for path in self.settings.references)
            stains = [
                fit_stain(method, reference=p, fallback_mpp=options.get("mpp")) for p in paths
            ]
        elif method.startswith("reinhard") and "stain_reference" not in options:
            stains = [Stain(method=method, reference={"mean": m, "spread": s}) for m, s in _LOOKS]
        recipes = (recipe.model_copy(update={"tiling": tiling, "stain": each}) for each in stains)
        return [BagSource(options, recipe=each) for each in recipes]

    def prepare(self, cases: Cases) -> list[Exclusion]:
        if self.settings.extra:
            refuse_overlap(self._extra_rows, cases.rows, "The extra cases and the cohort")
        if "fold" not in cases.table:
            return super().prepare(cases)
        self.source = self.source_for(cases)
        failures = self._prepare_copies(cases)
        if self.settings.extra:
            request = Request((cases.target.name,), known={cases.target.name: cases.target})
            (extra,), _ = self.tasks(self._extra_rows, request)
            failed = self._prepare_copies(extra)
            self._extra[cases.target.name] = extra.without_inputs({item.id for item in failed})
            for item in failed:
                note(f"The extra case {item.id} is left out: {item.reason}")
        return failures

    def _prepare_copies(self, cases: Cases) -> list[Exclusion]:
        sources = self._sources_for(cases)
        BagSource.embed_together(sources, cases.rows)
        return [item for source in sources for item in source.prepare(cases)]

    @cached_property
    def _extra_rows(self) -> pd.DataFrame:
        assert self.settings.extra is not None
        rows = read_cohort(self.setup.config_folder / self.settings.extra, kinds=BAG_KINDS).rows
        if not set(BAG_KINDS) & set(rows):
            raise PylorusError(f"{self.settings.extra} needs a 'slide' or 'features' column.")
        return rows

    @cached_property
    def _extra(self) -> dict[str, Cases]:
        return {}

    def candidates(
        self, evidence: Evidence, cases: Cases, inner: list[np.ndarray]
    ) -> list[Candidate]:
        groups = [(cases, np.arange(len(cases)))]
        if extra := self._extra.get(cases.target.name):
            if self.settings.extra_classes == "minority":
                extra = extra.subset(extra.labels != np.bincount(cases.labels).argmax())
            groups += [(extra, np.full(len(extra), -1))] if len(extra) else []
        parts = [
            (mean_and_median(source.bags(group)), group.labels, rows)
            for group, rows in groups
            for source in self._sources_for(cases)
        ]
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        kinds, smote = self.settings.classifiers, self.settings.smote
        return [ClassifierHead.choose(kinds, examples, inner, smote, self.setup.seed)]

    def supplied(self) -> list[str]:
        return ["the stain references"] if self.settings.references else []

    def describe(self, model: Model) -> str:
        fitted, settings = as_bag_model(model), self.settings
        copies = len(self.setup.shared.get((OncoMet, self.setup.options.get("stain")), [None]))
        sentences = [
            self.describe_inputs(fitted),
            "As in OncoMet, each patient's features were pooled by their mean and median.",
            f"Training slides counted {copies} times, once per stain reference." * (copies > 1),
            "Cases from another cohort joined the training data only." * bool(settings.extra),
            "Classes were balanced by SMOTE within training data." * settings.smote,
            f"The classifier was chosen from {', '.join(settings.classifiers)} by inner AUC; the "
            f"final model's is {fitted.blend.parts[0].head.name}.",
        ]
        return " ".join(filter(None, sentences))


METHOD = OncoMet
