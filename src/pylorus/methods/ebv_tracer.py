"""EBV-TRACER: the EBV status of gastric cancer, from a map of the slide and its lymphocytes.

"A robust artificial intelligence system for predicting EBV status in gastric cancer biopsy and
resection specimens".

1. Tiles are stain-normalised in two stages, by the slide and then by the tile.
2. A fine-tuned EfficientNet calls each tile benign, EBV-negative tumour or EBV-positive tumour.
   Tiles overlap by half, and each point of tissue takes the top class of their mean.
3. The EBV-positive tumour is scored three ways: per tissue, per tumour, and as an area.
4. A nucleus model gives the lymphocytes' share of nuclei, by number and by area.
5. A small perceptron joins those five numbers into a probability.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.cohort.roles import header_key
from pylorus.core.errors import PylorusError
from pylorus.engine.store import Need, Store, Training
from pylorus.learn.cases import Cases
from pylorus.learn.folds import inner_folds
from pylorus.learn.model import Fit, Model, Prediction, cross_fit
from pylorus.learn.model_folder import StoredModel, read_arrays, write_arrays
from pylorus.learn.nuclei.lymphocytes import SHARES, LymphocyteCounter
from pylorus.learn.perceptron import Perceptron, fit_perceptron
from pylorus.learn.targets import Request, Tasks
from pylorus.learn.tiles import ebv_labels
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.ebv_labels import BENIGN, CLASSES, NEGATIVE, POSITIVE
from pylorus.learn.tiles.learner import TrainingSet
from pylorus.learn.tiles.sample import TileSample, TileSet, annotated_rows, annotated_tiles
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.slide_map import ClassMap
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Testable
from pylorus.methods.base.pixels import TileMethod, describe_classifier, leaving_out
from pylorus.report.style import colour
from pylorus.report.tile_level import tile_level_findings
from pylorus.slides.tile_map import TileMap

PER_TISSUE, PER_TUMOUR, AREA = "score_ebv_per_tissue", "score_ebv_per_tumour", "score_ebv_area_mm2"
_FROM_ANNOTATIONS = "EBV"  # the target, where no column was named
_COLOURS = {BENIGN: colour(2), NEGATIVE: colour(0), POSITIVE: colour(1)}


class EbvTracerSettings(TileSettings):
    encoder: str = "efficientnet_b0"
    tile_um: float | None = Field(default=256, gt=0)
    tile_px: int | None = Field(default=512, ge=16)
    overlap: float = Field(default=0.5, ge=0, le=0.9)
    train: Literal["head", "last", "all"] = "all"
    batch: int = Field(default=16, ge=2)
    fusion: bool = True  # with lymphocytes; without, the main score is EBV-positive per tissue
    nuclei_model: str | None = None  # a run of `nuclei`, to use in place of the shipped model


def ebv_scores(areas_mm2: Mapping[str, float]) -> dict[str, float]:
    """Step 3."""
    tumour = areas_mm2[POSITIVE] + areas_mm2[NEGATIVE]
    tissue = tumour + areas_mm2[BENIGN]
    return {
        PER_TISSUE: areas_mm2[POSITIVE] / tissue if tissue else nan,
        PER_TUMOUR: areas_mm2[POSITIVE] / tumour if tumour else nan,
        AREA: areas_mm2[POSITIVE] if tissue else nan,
        "tumour_mm2": tumour,
        "tissue_mm2": tissue,
    }


def _five_numbers(scores: pd.DataFrame) -> np.ndarray:
    """Areas span orders of magnitude. A patient with no EBV scores gets no fusion either."""
    numbers = scores.reindex(columns=[PER_TISSUE, PER_TUMOUR, AREA, *SHARES])
    values = numbers.assign(**{AREA: np.log1p(numbers[AREA])}).to_numpy(float)
    return np.where(np.isnan(values[:, :1]), np.nan, values)


@dataclass(frozen=True)
class EbvTracerModel(Model):
    classifier: TileClassifier
    counter: LymphocyteCounter | None
    perceptron: Perceptron | None = None

    def needs(self, cases: Cases) -> list[Need]:
        needs = [Need(ClassMap(self.classifier), cases.rows)]
        return [*needs, self.counter.need(cases)] if self.counter else needs

    def measure(self, cases: Cases, store: Store) -> pd.DataFrame:
        """Steps 3 and 4. A patient's slides are pooled by adding their areas and their nuclei."""
        maps, scores, notes = store.get(ClassMap(self.classifier), cases.rows), [], []
        for inputs in cases.table["inputs"]:
            areas = [maps[name].areas_mm2() for name in inputs if name in maps]
            scores.append(ebv_scores({kind: sum(each[kind] for each in areas) for kind in CLASSES}))
            notes.append([maps.reasons[name] for name in inputs if name not in maps])
            if areas and not scores[-1]["tumour_mm2"]:
                notes[-1].append("No tumour was found.")
        table = pd.DataFrame(scores)
        if self.counter:
            table = table.join(self.counter.shares(cases, store))
            notes = [[*own, uncounted] for own, uncounted in zip(notes, table["note"], strict=True)]
        return table.assign(note=[" ".join(dict.fromkeys(own)).strip() or None for own in notes])

    def predict(self, cases: Cases, store: Store) -> Prediction:
        scores, maps = self.measure(cases, store), store.get(ClassMap(self.classifier), cases.rows)
        chances = np.c_[1 - scores[PER_TISSUE], scores[PER_TISSUE]]
        if self.perceptron:
            chances = self.perceptron.probabilities(_five_numbers(scores))

        def map_of(name: str) -> TileMap:
            own = pd.DataFrame([{"id": name} | ebv_scores((found := maps[name]).areas_mm2())])
            return found.tile_map(_COLOURS, {"scores.csv": own})

        table = pd.DataFrame(chances, columns=cases.target.score_columns)
        return Prediction(table.join(scores), map_of=map_of)

    def save(self, folder: Path) -> dict[str, Any]:
        if self.perceptron:
            write_arrays(folder / "fusion", self.perceptron.arrays)
        return self.classifier.save(folder) | {"fusion": self.counter and self.counter.save(folder)}


class EbvTracer(TileMethod[EbvTracerSettings]):
    name = "ebv-tracer"
    settings_type = EbvTracerSettings
    default_stain = "two-stage"

    @cached_property
    def annotated(self) -> TileSample:
        return self.learner.sample(ebv_labels.EbvTiles.of(self.settings, self.seed))

    @cached_property
    def counter(self) -> LymphocyteCounter | None:
        path, options = self.setup.path(self.settings.nuclei_model), self.options
        return LymphocyteCounter.find(path, options) if self.settings.fusion else None

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        """Patients are the cases. With no target column, the annotations give their status."""
        if not request.columns:
            tiles, _ = annotated_tiles(self.annotated, rows, store)
            status = rows["patient"].map(ebv_labels.annotated_status(tiles.table))
            rows = rows.assign(**{_FROM_ANNOTATIONS: status})
            request = replace(request, targets=(_FROM_ANNOTATIONS,), positive=None)
        cases, unlabelled = self.ebv_cases(rows, request)
        if request.training and annotated_rows(rows).empty:
            return [cases], unlabelled  # A test cohort needs no annotations.
        tiles, failures = annotated_tiles(self.annotated, rows, store)
        labelled = ebv_labels.with_status(tiles.table, cases)
        if not request.training:
            ebv_labels.require_benign(labelled)
        return leaving_out(failures, cases, unlabelled)

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        needs = self.needs_tiles(self.annotated, annotated_rows(cases.rows), training, store)
        needs.append(Need(self.learner.sample(AnyTiles(1)), cases.rows))  # Each must have tissue.
        return [*needs, self.counter.need(cases)] if self.counter else needs

    def trainings(self, cases: Cases, store: Store) -> Iterator[Training]:
        return self.shared_trainings(cases, self._training_set, store)

    def fit(self, cases: Cases, store: Store) -> Fit:
        """The perceptron learns from each patient's scores by a classifier that never saw them."""
        everyone, inner = np.ones(len(cases), bool), inner_folds(cases, self.seed)
        classifier = self.learner.fit(self._training_set(cases, everyone, store), store)
        model = EbvTracerModel(classifier, self.counter)

        def fit_tiles(kept: np.ndarray) -> TileClassifier | None:
            return self.fit_if_possible(self._training_set(cases, kept, store), store)

        def measure(by: TileClassifier, held: np.ndarray) -> np.ndarray:
            return _five_numbers(replace(model, classifier=by).measure(cases.subset(held), store))

        others, numbers = cross_fit(inner, 5, fit_tiles, measure)
        if not self.counter:
            return Fit(model, np.c_[1 - numbers[:, 0], numbers[:, 0]], inner)
        if len(others) < len(inner):
            raise PylorusError(
                "Too few patients have each class annotated for the fusion, which trains on fewer "
                "patients than a fold has. Annotate more, or set fusion = false under [ebv-tracer] "
                "in --config."
            )
        perceptron, scores = fit_perceptron(numbers, cases.labels == 1, inner, self.seed)
        return Fit(replace(model, perceptron=perceptron), scores, inner)

    def held_out(self, model: EbvTracerModel, cases: Cases, store: Store) -> Prediction:
        """With the call on each annotated tile."""
        tiles = self._tiles(cases, store)
        calls = np.take(CLASSES, model.classifier.logits(tiles, store).argmax(1))
        scores = model.predict(cases.unlabelled(), store).scores
        return Prediction(scores, {"tiles": tiles.table.assign(predicted=calls)})

    def account(self, model: EbvTracerModel, validation: Validation, store: Store) -> Account:
        main = (
            "These three, and lymphocytes' share of nuclei by number and by area (from a network "
            "after HoVer-Net), were joined by a perceptron with two hidden layers of 64 units, "
            "which was trained on out-of-fold scores of the training patients."
            if model.perceptron
            else "The first, calibrated, was the main score."
        )
        text = (
            f"{describe_classifier(model.classifier, self.settings)} Following EBV-TRACER, tiles "
            f"overlapped by {self.settings.overlap:.0%}, and each point of tissue took the top class "
            "of their mean probabilities. Patients were scored by EBV-positive tumour as a share of "
            f"tissue, as a share of tumour, and as an area. {main}"
        )
        title, tiles = f"{self.name} / {self.options.get('stain')}", validation.tables["tiles"]
        target = validation.cases.target.name
        supplied = ["the nucleus model"] if self.settings.nuclei_model and self.counter else []
        return Account(
            text, tile_level_findings(tiles, target, title, CLASSES, self.seed), supplied
        )

    def load(self, stored: StoredModel) -> Model:
        folder, state = stored.folder, stored.card.state
        classifier = TileClassifier.load(folder, state, self.options)
        if not state.get("fusion"):
            return EbvTracerModel(classifier, None)
        counter = LymphocyteCounter.load(folder, state["fusion"], classifier)
        return EbvTracerModel(classifier, counter, Perceptron(read_arrays(folder / "fusion")))

    def testable(self, stored: StoredModel, model: EbvTracerModel, rows: pd.DataFrame) -> Testable:
        name = stored.card.target.name
        unnamed = name == _FROM_ANNOTATIONS and header_key(name) not in map(header_key, rows)
        method = self.tiling_as(model.classifier, counter=model.counter)
        return Testable(method, model, annotated=unnamed and "annotation" in rows)

    def _tiles(self, cases: Cases, store: Store) -> TileSet:
        tiles = TileSet.of(self.annotated, annotated_rows(cases.rows), store)
        return replace(tiles, table=ebv_labels.with_status(tiles.table, cases))

    def _training_set(self, cases: Cases, kept: np.ndarray, store: Store) -> TrainingSet:
        training = cases.subset(kept)
        return TrainingSet(self._tiles(training, store), CLASSES, self.stain(training, store))


METHOD = EbvTracer
