"""Methods whose model is an ensemble. Each says what its predictors and estimators are."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from pylorus.core.recipe import DEFAULT_TILES
from pylorus.core.settings import Frozen
from pylorus.engine.store import Need, Store
from pylorus.learn.bags.slides import BAG_KINDS, Slides, without_features
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.covariates import Covariates
from pylorus.learn.ensemble.evidence import Estimator, Evidence, Predictor, Problem
from pylorus.learn.ensemble.model import Ensemble, gather_evidence
from pylorus.learn.ensemble.weighing import average, stack
from pylorus.learn.folds import inner_folds
from pylorus.learn.model import Fit, Model
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.scout.search import chosen_tiles
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Method
from pylorus.report.sampling import budget_findings, was_sampled
from pylorus.slides.features import own_header

if TYPE_CHECKING:
    from pylorus.learn.scout.scout import Lessons


class EnsembleMethod[SettingsT: Frozen](Method[SettingsT]):
    uses_covariates = True
    #: Whether its heads add to one another. Otherwise they are alternatives.
    stacks: ClassVar[bool] = False
    maps_attention: ClassVar[bool] = False

    @abstractmethod
    def predictors(self, training: Cases, store: Store) -> list[Predictor]: ...

    @abstractmethod
    def estimators(self, evidence: Evidence, training: Cases, store: Store) -> list[Estimator]: ...

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        return [need for each in self.predictors(training, store) for need in each.needs(cases)]

    def fit(self, cases: Cases, store: Store) -> Fit:
        predictors = [each.fitted(cases, store) for each in self.predictors(cases, store)]
        evidence = gather_evidence(predictors, cases, store)
        inner = inner_folds(cases, self.seed)
        fitted = [
            each.fit(Problem(evidence, cases, inner, store))
            for each in self.estimators(evidence, cases, store)
        ]
        held_out = np.array([scores for _, scores in fitted])
        weigh = stack if self.stacks else average
        members, offsets = weigh([head for head, _ in fitted], held_out, cases, inner)
        total = sum(
            each.contribution(scores) for each, scores in zip(members, held_out, strict=True)
        )
        # Among alternatives, one with no weight need not be kept. A kind of evidence is reported.
        members = [each for each in members if each.weight or self.stacks]
        model = Ensemble(cases.target, predictors, members, offsets, self.maps_attention)
        return Fit(model, cases.target.outcome.reported(total + offsets), inner, calibrated=True)

    def test_account(self, model: Model, validation: Validation, store: Store) -> Account:
        if not (isinstance(model, Ensemble) and model.slides):
            return Account("")
        halves = validation.tables["halves"]
        files = _files(model.slides, validation.cases.rows, {}, store)
        findings = budget_findings(validation.predictions, halves, model.target, self.label)
        return Account("", findings, tables={"features": files})

    def load(self, stored: StoredModel) -> Model:
        return replace(Ensemble.load(stored, self.options), maps_attention=self.maps_attention)


class BagMethod[SettingsT: Frozen](EnsembleMethod[SettingsT]):
    """It learns from each patient's bag of tile features, and from any covariates."""

    inputs: ClassVar[tuple[str, ...]] = BAG_KINDS
    kinds: ClassVar[tuple[str, ...]] = ("classes", "survival")
    pools_tiles = True
    takes_within = True
    default_tiles: ClassVar[int | None] = DEFAULT_TILES

    @abstractmethod
    def describe(self, model: Ensemble) -> str:
        """What was done with the features, for a paper's methods."""

    def predictors(self, training: Cases, store: Store) -> list[Predictor]:
        predictors: list[Predictor] = []
        if set(BAG_KINDS) & set(training.rows):
            predictors.append(Slides.of(self.options, training, store, tiles=self.default_tiles))
        if self.setup.covariates:
            predictors.append(Covariates(self.setup.covariates))
        return predictors

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        lessons = self._lessons(training, store)
        return [*super().needs(training, cases, store), Need(lessons, without_features(cases.rows))]

    def fit(self, cases: Cases, store: Store) -> Fit:
        fit = super().fit(cases, store)
        if not (lessons := self._lessons(cases, store)):
            return fit
        from pylorus.learn.scout.scout import Scout

        assert isinstance(fit.model, Ensemble)
        taught = store.get(lessons, cases.rows).values()
        scout = Scout.fit(lessons.glance, taught, fit.model.tile_scorer)
        return replace(fit, model=replace(fit.model, scout=scout))

    def _lessons(self, training: Cases, store: Store) -> Lessons | None:
        """What a scout learns from, wherever slides are sampled."""
        slides = self.predictors(training, store)[0]
        if not (isinstance(slides, Slides) and slides.recipe and slides.budget):
            return None
        from pylorus.learn.scout.glance import Glance
        from pylorus.learn.scout.scout import Lessons

        return Lessons(slides.embedding(), Glance.of(slides.recipe, self.options))

    def account(self, model: Ensemble, validation: Validation, store: Store) -> Account:
        is_sampled = was_sampled(validation.predictions)
        text = " ".join([*_describe_inputs(model, is_sampled), self.describe(model)])
        evidence = model.evidence(validation.cases, store)
        if not model.slides:
            return Account(text, vectors=evidence.joined([Covariates.name]))
        halves = validation.tables["halves"]
        return Account(
            text,
            budget_findings(validation.predictions, halves, model.target, self.label),
            tables={"features": self._files(model.slides, validation, store)},
            vectors=evidence.joined(["mean", "spread"]),
        )

    def _files(self, slides: Slides, validation: Validation, store: Store) -> pd.DataFrame:
        rows = pd.concat(cases.rows for cases in (validation.cases, validation.test) if cases)
        lessons = self._lessons(validation.cases, store)
        scouted = store.get(lessons, without_features(rows)) if lessons else {}
        return _files(slides, rows, scouted, store)


def _files(
    slides: Slides, rows: pd.DataFrame, scouted: Mapping[str, Any], store: Store
) -> pd.DataFrame:
    """Where each input's features lie, with the quality of its slide. The viewer maps them."""
    return pd.DataFrame(
        {"id": name, "features": path}
        | (header[1].quality if (header := own_header(path)) else {})
        | ({"scout": lesson.glance} if (lesson := scouted.get(name)) else {})
        for name, path in slides.files(rows, store).items()
    )


def _describe_inputs(model: Ensemble, is_sampled: bool) -> Iterator[str]:
    if model.slides and (provenance := model.slides.provenance):
        origin = provenance.origin
        encoder = f"a frozen {origin.encoder} network" if origin.encoder else "an earlier tool"
        size = f" of {origin.tile_um:g} µm ({origin.tile_px} px)" if origin.tile_um else ""
        tiles = f"Tissue tiles{size}" if provenance.scaled else "Images"
        if origin.recipe and origin.recipe.stain.method != "none":
            tiles += f", after {origin.recipe.stain.method} stain normalisation,"
        yield f"{tiles} were encoded as {origin.dimensions} features by {encoder}."
        if is_sampled and (budget := model.slides.budget):
            yield (
                f"Of a larger slide, a spatially balanced sample of {budget:,} tiles was encoded "
                "(Stevens and Olsen, 2004), and each was weighted by the tissue that it stood for."
            )
            if model.scout:
                yield (
                    "A small network read all the tissue at low power, having learnt on training "
                    "patients to imitate the model's tile scores. In each held-out slide it chose "
                    f"up to {chosen_tiles(budget):,} further tiles to encode."
                )
    if covariates := model.predictor(Covariates):
        columns = covariates.columns
        named = ", ".join(columns) if len(columns) < 9 else f"{len(columns)} columns"
        yield f"Covariates ({named}) were imputed and scaled on training patients."
