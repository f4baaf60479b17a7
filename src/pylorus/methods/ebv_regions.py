"""The EBV status of gastric cancer, from tumour and from normal tissue, beside lymphocytes.

Zhang et al., "Deep Learning Predicts EBV Status in Gastric Cancer Based on Spatial Patterns of
Lymphocyte Infiltration", Cancers 2021;13:6002.

1. A tile classifier, the gate, sorts a slide's tiles into tumour and normal tissue.
2. For each of the two regions, another learns EBV status, every tile taking its patient's.
3. A region's score is the share of its tiles that are called positive. The tumour's is the main one.
4. Within each slide and region, tile scores are correlated with lymphocyte infiltration.

The paper's schedules apply wherever `train` asks for fine-tuning.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import nan
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.folds import inner_folds
from pylorus.learn.model import Fit, Model, Prediction, cross_fit
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.nuclei.lymphocytes import LymphocyteCounter, TileInfiltration
from pylorus.learn.targets import Request, Tasks
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.gate import NORMAL, REGIONS, TUMOUR, Gate, GateLearner
from pylorus.learn.tiles.learner import TileLearner, TrainingSet
from pylorus.learn.tiles.sample import TileSample, TileSet
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.validation import Validation, score_unlabelled
from pylorus.methods.base import Account, Testable
from pylorus.methods.base.pixels import TileMethod, describe_classifier, leaving_out
from pylorus.report.ebv_regions import infiltration_findings, region_tile_map, unknown_findings
from pylorus.slides.tile_map import TileMap
from pylorus.stats.infiltration import tile_correlation

FEWEST_TILES = {TUMOUR: 1, NORMAL: 10}
_VALUES = "region", "score", "infiltration"
_EVERY_TILE = AnyTiles(2**62)


class _PlainAdam(TileSettings):
    encoder: str = "resnet18"
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    cosine: bool = False
    warmup: float = Field(default=0, ge=0, lt=1)
    epochs: int = Field(default=50, ge=1, le=100_000)  # at most
    stain_jitter: float = Field(default=0, ge=0, le=1)
    shift_px: int = Field(default=5, ge=0, le=15)


class GateSettings(_PlainAdam):
    """A gate that is trained here takes the EBV models' tiles."""

    model: str | None = None  # a run of `tiles`, to use in place of training one
    tumour: tuple[str, ...] = ()  # its classes, where their names do not tell
    normal: tuple[str, ...] = ()
    rate: float = Field(default=5e-6, gt=0)
    decay: float = Field(default=1e-5, ge=0)
    batch: int = Field(default=64, ge=2)
    patience: int | None = Field(default=10, ge=1)

    @property
    def regions(self) -> dict[str, tuple[str, ...]]:
        return {TUMOUR: self.tumour, NORMAL: self.normal}


class EbvRegionsSettings(_PlainAdam):
    gate: GateSettings = GateSettings()
    nuclei_model: str | None = None  # a run of `nuclei`, to use in place of the shipped model
    tile_um: float | None = Field(default=256, gt=0)
    tile_px: int | None = Field(default=512, ge=16)
    min_tissue: float = Field(default=0.5, ge=0, le=1)
    tiles_per_slide: int = Field(default=600, ge=1)  # sampled to learn from
    rate: float = Field(default=1e-6, gt=0)
    decay: float = Field(default=5e-4, ge=0)
    batch: int = Field(default=256, ge=2)
    patience: int | None = Field(default=5, ge=1)


def region_scores(tiles: pd.DataFrame) -> tuple[dict[str, float], list[str]]:
    """The share of each region's tiles above one half, its mean infiltration, and why not."""
    scores: dict[str, float] = {}
    notes = []
    regions, score, infiltration = (tiles[name].to_numpy() for name in _VALUES)
    for region, fewest in FEWEST_TILES.items():
        own = score[inside := regions == region]
        counted = infiltration[inside & np.isfinite(infiltration)]
        enough, modelled = len(own) >= fewest, np.isfinite(own).all()
        scores[f"score_{region}"] = (own > 0.5).mean() if enough and modelled else nan
        scores[f"score_{region}_infiltration"] = counted.mean() if enough and len(counted) else nan
        scores[f"{region}_tiles"] = len(own)
        if not len(own):
            notes.append(f"No {region} tissue was found.")
        elif not enough:
            notes.append(f"Too little {region} tissue to score: {len(own)} of {fewest} tiles.")
        elif not modelled:
            notes.append(f"The training patients had too little {region} tissue to learn from.")
    return scores, notes


def patient_scores(cases: Cases, tiles: pd.DataFrame, uncounted: Mapping[str, str]) -> pd.DataFrame:
    """A patient's slides are pooled tile by tile."""
    of_patient, table = dict(list(tiles.groupby("patient"))), []
    for patient, inputs in zip(cases.patients, cases.table["inputs"], strict=True):
        scores, notes = region_scores(of_patient[patient])
        share = scores[f"score_{TUMOUR}"]
        chances = dict(zip(cases.target.score_columns, (1 - share, share), strict=True))
        notes += [uncounted[name] for name in inputs if name in uncounted]
        table.append(chances | scores | {"note": " ".join(notes) or None})
    return pd.DataFrame(table)


def slide_scores(tiles: pd.DataFrame, uncounted: str | None) -> dict[str, Any]:
    """One slide's own scores, and how its tiles' scores go with their infiltration."""
    scores, notes = region_scores(tiles)
    for region in REGIONS:
        values = tiles.loc[tiles["region"] == region, ["score", "infiltration"]].to_numpy(float)
        scores[f"correlation_{region}"], why = tile_correlation(*values.T)
        if why and not uncounted and np.isfinite(scores[f"score_{region}"]):
            notes.append(f"No {region} correlation: {why}.")
    named = {"id": tiles["input"].iloc[0], "patient": tiles["patient"].iloc[0]}
    return named | scores | {"note": " ".join(filter(None, [*notes, uncounted])) or None}


@dataclass(frozen=True)
class EbvRegionsModel(Model):
    gate: Gate
    #: By region. There is none for normal tissue if either status had none to learn from.
    classifiers: Mapping[str, TileClassifier]
    counter: LymphocyteCounter

    def infiltration(self, cases: Cases) -> TileInfiltration:
        """As planned for a whole cohort in training; else by whether these rows have TIL maps."""
        every = self.classifiers[TUMOUR].sample(_EVERY_TILE)
        planned = cases.plan and cases.plan.infiltration
        return planned or TileInfiltration.of(every, self.counter, cases.rows)

    def needs(self, cases: Cases) -> list[Need]:
        every = (infiltration := self.infiltration(cases)).sample
        measures = [each.measure(every) for each in self.classifiers.values()]
        needs = [Need(each, cases.rows) for each in (every, self.gate.measure(every), *measures)]
        return [*needs, Need(infiltration, cases.rows, optional=True)]

    def score_tiles(self, every: TileSet, store: Store) -> pd.DataFrame:
        """With each tile's `region`, and that region's probability of EBV as its `score`."""
        tiles = every.table.drop(columns="truth").assign(
            region=self.gate.sort(every, store), score=nan
        )
        for region, classifier in self.classifiers.items():
            inside = tiles["region"] == region
            tiles.loc[inside, "score"] = classifier.probabilities(every.where(inside), store)[:, 1]
        return tiles

    def predict(self, cases: Cases, store: Store) -> Prediction:
        every, uncounted = (infiltration := self.infiltration(cases)).tiles(cases.rows, store)
        tiles = self.score_tiles(every, store)
        of_slide = {str(name): own for name, own in tiles.groupby("input", sort=False)}
        slides = {name: slide_scores(own, uncounted.get(name)) for name, own in of_slide.items()}

        def map_of(name: str) -> TileMap:
            span = store.get(every.sample, cases.rows.loc[[name]])[name].grid.span
            return region_tile_map(of_slide[name], span, infiltration.unit, slides[name])

        tables = {"tiles": tiles, "slides": pd.DataFrame(slides.values())}
        return Prediction(patient_scores(cases, tiles, uncounted), tables, map_of)

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "gate": self.gate.save(folder / "gate"),
            "regions": {name: each.save(folder / name) for name, each in self.classifiers.items()},
            "nuclei": self.counter.save(folder),
        }


class _Plan(NamedTuple):
    infiltration: TileInfiltration
    gate: Gate | GateLearner


class EbvRegions(TileMethod[EbvRegionsSettings]):
    name = "ebv-regions"
    settings_type = EbvRegionsSettings
    default_stain = "macenko"

    @cached_property
    def counter(self) -> LymphocyteCounter:
        return LymphocyteCounter.find(self.setup.path(self.settings.nuclei_model), self.options)

    @cached_property
    def sample(self) -> TileSample:
        return self.learner.sample(AnyTiles(self.settings.tiles_per_slide, self.seed))

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        cases, unlabelled = self.ebv_cases(rows, request)
        if request.training:
            return [replace(cases, plan=request.training[cases.target.name].plan)], unlabelled
        infiltration = TileInfiltration.of(self.learner.sample(_EVERY_TILE), self.counter, rows)
        gate, failures = self._gate(cases, store)
        return leaving_out(failures, replace(cases, plan=_Plan(infiltration, gate)), unlabelled)

    def _gate(self, cases: Cases, store: Store) -> tuple[Gate | GateLearner, list[Exclusion]]:
        own = self.settings.gate
        if path := self.setup.path(own.model):
            return Gate.supplied(path, own.regions, self.options), []
        geometry = self.settings.model_dump(include={"tile_um", "tile_px", "overlap", "min_tissue"})
        learner = TileLearner.of(own.model_copy(update=geometry), self.options, self.seed)
        return GateLearner.of(learner, own.regions, cases.rows, store)

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        infiltration = cases.plan.infiltration
        needs = self.needs_tiles(infiltration.sample, cases.rows, training, store)
        needs += self.needs_tiles(self.sample, training.rows, training, store)
        return [*needs, Need(infiltration, cases.rows, optional=True)]

    def fit(self, cases: Cases, store: Store) -> Fit:
        stain, gate = self.stain(cases, store), cases.plan.gate
        if isinstance(gate, GateLearner):
            gate = gate.fit(cases.rows, stain, store)
        tiles = TileSet.of(self.sample, cases.rows, store)
        patient, regions = tiles.table["patient"], gate.sort(tiles, store)
        tiles = tiles.assign(truth=patient.map(cases.table.set_index("patient")["truth"]))

        def fit_region(
            region: str, kept: np.ndarray | slice = slice(None)
        ) -> TileClassifier | None:
            own = tiles.where((regions == region) & patient.isin(cases.patients[kept]))
            return self.fit_if_possible(TrainingSet(own, cases.target.classes, stain), store)

        def score(tumour: TileClassifier, held: np.ndarray) -> np.ndarray:
            every, _ = cases.plan.infiltration.tiles((own := cases.subset(held)).rows, store)
            scored = replace(model, classifiers={TUMOUR: tumour}).score_tiles(every, store)
            return patient_scores(own, scored, {})[cases.target.score_columns].to_numpy(float)

        fitted = {region: each for region in REGIONS if (each := fit_region(region))}
        if TUMOUR not in fitted:
            raise PylorusError(
                "In one fold the gate found no tumour in any training patient of one EBV status. "
                "Check the gate's maps with `pylorus predict`, or annotate more slides."
            )
        model, inner = EbvRegionsModel(gate, fitted, self.counter), inner_folds(cases, self.seed)
        return Fit(model, cross_fit(inner, 2, partial(fit_region, TUMOUR), score)[1], inner)

    def account(self, model: EbvRegionsModel, validation: Validation, store: Store) -> Account:
        target, infiltration = validation.cases.target, validation.cases.plan.infiltration
        gate = "A tile classifier trained beforehand told tumour from normal tissue."
        if not self.settings.gate.model:
            gate = describe_classifier(model.gate.classifier, self.settings.gate)
        source = "nuclei found by a network after HoVer-Net" if infiltration.counter else "TIL maps"
        text = (
            f"{gate} Two models, for tumour and for normal tiles, then learnt from each patient's "
            f"status alone. {describe_classifier(model.classifiers[TUMOUR], self.settings)} A "
            "region's score was the share of its tiles above 0.5. The tumour score was calibrated "
            "to give the probability, and under 10 normal tiles gave no normal score. Infiltration was "
            f"taken from {source}, and correlated with tile scores within each slide and region (Pearson)."
        )
        slides, tiles = validation.tables["slides"], validation.tables["tiles"]
        unit = infiltration.unit
        findings = infiltration_findings(validation.predictions, slides, tiles, target, unit)
        findings += unknown_findings(unknown := score_unlabelled(self, validation, store), target)
        own = self.settings
        given = {"the gate": own.gate.model, "the nucleus model": own.nuclei_model}
        tables = {"slides": slides, "unknown": unknown} if len(unknown) else {"slides": slides}
        return Account(text, findings, [name for name, path in given.items() if path], tables)

    def load(self, stored: StoredModel) -> Model:
        folder, state, options = stored.folder, stored.card.state, self.options
        fitted = {
            k: TileClassifier.load(folder / k, v, options) for k, v in state["regions"].items()
        }
        counter = LymphocyteCounter.load(folder, state["nuclei"], fitted[TUMOUR])
        return EbvRegionsModel(Gate.load(folder / "gate", state["gate"], options), fitted, counter)

    def testable(self, stored: StoredModel, model: EbvRegionsModel, rows: pd.DataFrame) -> Testable:
        infiltration = model.infiltration(Cases.per("row", stored.card.target, rows))
        return Testable(self, model, _Plan(infiltration, model.gate))


METHOD = EbvRegions
