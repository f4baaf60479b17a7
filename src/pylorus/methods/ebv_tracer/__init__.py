"""`ebv-tracer`: map benign tissue and EBV-positive and -negative tumour, then score the areas."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv
from pylorus.core.result import Exclusion
from pylorus.learn.cases import Cases, Target
from pylorus.learn.folds import inner_folds
from pylorus.learn.method import Fit, Model, cross_fit
from pylorus.learn.targets import Request
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.slide_map import SlideMap
from pylorus.learn.tiles.source import COLUMNS
from pylorus.learn.tiles.trainer import TileTrainer
from pylorus.learn.validation import Validation
from pylorus.methods._class_maps import PICTURE
from pylorus.methods._lymphocytes import LymphocyteCounter
from pylorus.methods._tile_methods import annotated_tiles, describe_classifier, map_slides
from pylorus.methods.base import Applied, Method, Setup
from pylorus.methods.ebv_tracer.classes import CLASSES, COLOURS, EbvTiles, drawn_status, with_status
from pylorus.methods.ebv_tracer.fusion import LymphocyteFusion
from pylorus.methods.ebv_tracer.model import EbvTracerModel, ebv_scores
from pylorus.report.page import Findings

_DRAWN_TARGET = "EBV"


class EbvTracerSettings(TileSettings):
    encoder: str = "efficientnet_b0"
    tile_um: float | None = Field(default=256, gt=0)
    tile_px: int | None = Field(default=512, ge=16)
    overlap: float = Field(default=0.5, ge=0, le=0.9)
    train: Literal["head", "last", "all"] = "all"
    batch: int = Field(default=16, ge=2)
    fusion: bool = True  # with lymphocytes; without, the main score is EBV-positive per tissue
    nuclei_model: str | None = None  # a run of `nuclei`, to use in place of the shipped model


class EbvTracer(Method[EbvTracerSettings]):
    name = "ebv-tracer"
    settings_type = EbvTracerSettings
    default_stain = "two-stage"
    trainer: TileTrainer

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._tiles = pd.DataFrame(columns=COLUMNS)
        self._tile_predictions: list[pd.DataFrame] = []
        self._fits: dict[tuple[frozenset[str], ...], TileClassifier] = {}
        self._mapped: dict[tuple[object, ...], pd.DataFrame] = {}
        self._counter: LymphocyteCounter | None = None

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        """Patients are the cases. With no target column, the annotations give their status."""
        if len(request.targets) > 1 or request.time:
            raise PylorusError("'ebv-tracer' takes one --target: each patient's EBV status.")
        labelled = super().tasks(rows, request) if request.targets else None
        if labelled and len(labelled[0][0].target.classes) != 2:
            raise PylorusError("EBV status has two classes: name the positive one with --positive.")
        if not request.known:
            self.trainer = TileTrainer(self.settings, self.setup.options, self.setup.seed)
            if self.settings.fusion:
                self._counter = LymphocyteCounter.of(self.setup, self.settings.nuclei_model)
        elif labelled and rows.get("annotation", pd.Series()).isna().all():
            return labelled  # A test cohort needs no annotations.
        choose = EbvTiles.of(self.settings, self.setup.seed)
        tiles, failures = annotated_tiles(self.trainer.source, rows, choose)
        if not labelled:
            rows = rows.assign(**{_DRAWN_TARGET: rows["patient"].map(drawn_status(tiles))})
            labelled = super().tasks(
                rows, replace(request, targets=(_DRAWN_TARGET,), positive=None)
            )
        (cases,), excluded = labelled
        tiles = with_status(tiles, cases, training=not request.known)
        self._tiles = pd.concat([self._tiles, tiles]) if len(self._tiles) else tiles
        failed = {item.id for item in failures}
        return [cases.without_inputs(failed)], failures + [
            e for e in excluded if e.id not in failed
        ]

    def prepare(self, cases: Cases) -> list[Exclusion]:
        rows = cases.rows[~cases.rows["id"].isin(self.trainer.source.inputs)]
        return self.trainer.source.add(rows, AnyTiles(1))[1] if len(rows) else []

    def fit(self, cases: Cases) -> Fit:
        classifier, seed = self._fit_tiles(cases), self.setup.seed
        inner = inner_folds(cases, seed)
        if self._counter:
            fusion, scores = LymphocyteFusion.fit(
                self._counter, cases, self._cross_score, inner, seed
            )
            return Fit(EbvTracerModel(classifier, fusion), scores, inner)

        def shares(held: np.ndarray) -> np.ndarray:
            training = cases.subset(~held)
            if set(self._tiles_of(training)["truth"]) != set(CLASSES):
                return np.full((held.sum(), 2), np.nan)
            scores = self._cross_score(training, cases.subset(held))
            return scores[cases.target.score_columns].to_numpy(float)

        return Fit(EbvTracerModel(classifier), cross_fit(cases.labels, inner, shares), inner)

    def held_out(self, model: Model, cases: Cases) -> pd.DataFrame:
        assert isinstance(model, EbvTracerModel)
        tiles = self._tiles_of(cases)
        top = model.classifier.classify(self.trainer.source, tiles).argmax(1)
        fold = cases.table["fold"].iloc[0]
        self._tile_predictions.append(tiles.assign(predicted=np.take(CLASSES, top), fold=fold))
        scores = self._scores_by(model.classifier, cases)
        return model.fusion.apply(cases, scores) if model.fusion else scores

    def findings(self, validation: Validation) -> Findings:
        from pylorus.report.tile_level import tile_level_findings

        stain = self.setup.options.get("stain", "none")
        tiles, target = pd.concat(self._tile_predictions), validation.cases.target.name
        return tile_level_findings(
            tiles, target, f"{self.name} / {stain}", CLASSES, self.setup.seed
        )

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        return EbvTracerModel.load(folder, state, self.setup.options)

    def supplied(self) -> list[str]:
        return ["the nucleus model"] if self.settings.nuclei_model and self._counter else []

    def describe(self, model: Model) -> str:
        assert isinstance(model, EbvTracerModel)
        main = (
            "These three, and lymphocytes' share of nuclei by number and by area (from a network "
            "after HoVer-Net), were joined by a perceptron with two hidden layers of 64 units, "
            "which was trained on out-of-fold scores of the training patients."
            if model.fusion
            else "The first, calibrated, was the main score."
        )
        return (
            f"{describe_classifier(model.classifier, self.settings)} Following EBV-TRACER, tiles "
            f"overlapped by {self.settings.overlap:.0%}, and each point of tissue took the top class "
            "of their mean probabilities. Patients were scored by EBV-positive tumour as a share of "
            f"tissue, as a share of tumour, and as an area. {main}"
        )

    def apply(self, model: Model, target: Target, rows: pd.DataFrame, output: Path) -> Applied:
        """Scores by patient; each slide's own are in its folder."""
        assert isinstance(model, EbvTracerModel)
        areas, failures = map_slides(model.classifier, rows, SlideMap.areas_mm2, (output, COLOURS))
        for name, own in areas.items():
            write_csv(output / name / "scores.csv", pd.DataFrame([{"id": name} | ebv_scores(own)]))
        cases = self.group(target, rows).without_inputs({item.id for item in failures})
        table = cases.table[["id", "patient"]]
        if len(cases):
            table = table.join(model.score(cases, areas, []))
        return Applied(table, failures, {name: output / name / PICTURE for name in areas})

    def _fit_tiles(self, cases: Cases) -> TileClassifier:
        """Kept, since leaving out fold 1 within fold 2 is leaving out fold 2 within fold 1."""
        reference = cases.reference_rows()
        if (key := (frozenset(cases.rows["id"]), frozenset(reference["id"]))) not in self._fits:
            stain = self.trainer.stain(reference)
            self._fits[key] = self.trainer.fit(self._tiles_of(cases), CLASSES, stain)
        return self._fits[key]

    def _cross_score(self, training: Cases, held_out: Cases) -> pd.DataFrame:
        return self._scores_by(self._fit_tiles(training), held_out)

    def _scores_by(self, classifier: TileClassifier, cases: Cases) -> pd.DataFrame:
        """Kept, since the final fusion learns from the very scores that validation reports."""
        learnt = next(key for key, fitted in self._fits.items() if fitted is classifier)
        if (key := (learnt, *cases.table["id"])) not in self._mapped:
            self._mapped[key] = EbvTracerModel(classifier).predict(cases.unlabelled())
        return self._mapped[key]

    def _tiles_of(self, cases: Cases) -> pd.DataFrame:
        return self._tiles[self._tiles["input"].isin(cases.rows["id"])]


METHOD = EbvTracer
