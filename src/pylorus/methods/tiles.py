"""`tiles`: a tile classifier, from annotations or from labelled images or slides."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.cohort.inputs import input_files
from pylorus.core.errors import InputError
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need, Store, Training
from pylorus.learn.calibration import Observed
from pylorus.learn.cases import Cases
from pylorus.learn.folds import inner_folds
from pylorus.learn.model import Fit, Model, Prediction, cross_fit
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request, Tasks, class_target
from pylorus.learn.tiles.choosing import AnnotatedTiles, AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TrainingSet
from pylorus.learn.tiles.sample import TileSample, TileSet, annotated_tiles
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.slide_map import ClassMap
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Testable
from pylorus.methods.base.pixels import TileMethod, describe_classifier
from pylorus.report.maps import class_colours
from pylorus.slides.inputs import PIXEL_KINDS, all_have_a_scale, pixel_inputs
from pylorus.slides.opened import ONE_TILE, OpenInput

ANNOTATED = "annotation"


@dataclass(frozen=True)
class TilesModel(Model):
    classifier: TileClassifier
    #: What carried the labels: "annotation", "image" or "slide". Of a published model, "unknown".
    labelled: str
    #: Which of an image's tiles are scored.
    choose: AnyTiles
    inputs = PIXEL_KINDS

    @property
    def scores_each_input(self) -> bool:
        return self.labelled != "slide"

    def needs(self, cases: Cases) -> list[Need]:
        slides, images = _slides_and_images(cases.rows)
        sample = self.classifier.sample(self.choose)
        of_images = [Need(each, images) for each in (sample, self.classifier.measure(sample))]
        return [Need(ClassMap(self.classifier), slides), *of_images]

    def predict(self, cases: Cases, store: Store) -> Prediction:
        """An image gets a call. A slide gets a map, areas and shares, and a call if slides had labels."""
        classifier, (slides, images) = self.classifier, _slides_and_images(cases.rows)
        maps, columns = store.get(ClassMap(classifier), slides), cases.target.score_columns
        tiles = TileSet.of(classifier.sample(self.choose), images, store)
        scores = pd.DataFrame(classifier.probabilities(tiles, store), columns=columns)
        means, areas = dict(scores.groupby(tiles.table["input"]).mean().iterrows()), {}
        for name, found in maps.items():
            areas[name] = pd.Series(found.areas_mm2())
            if self.labelled == "slide":
                means[name] = pd.Series(found.probabilities.mean(0), columns)
        case_of = cases.case_of_input
        table = pd.DataFrame(means).T.groupby(case_of).mean().reindex(cases.table.index)
        totals = pd.DataFrame(areas).T.groupby(case_of).sum()
        shares = totals.div(totals.sum(axis=1), axis=0)
        table = table.join(shares.add_prefix("share_")).join(totals.add_prefix("area_mm2_"))
        colours = class_colours(classifier.classes)
        return Prediction(
            table, map_of=lambda k: maps[k].tile_map(colours, {}) if k in maps else None
        )

    def save(self, folder: Path) -> dict[str, Any]:
        return self.classifier.save(folder) | {"labelled": self.labelled}


class Tiles[SettingsT: TileSettings](TileMethod[SettingsT]):
    name = "tiles"
    settings_type: Any = TileSettings
    inputs: ClassVar[tuple[str, ...]] = PIXEL_KINDS
    takes_within = True

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        """With a target column, tiles take their row's label. Without, each tile is a case."""
        if request.columns or ANNOTATED not in rows:
            tasks, excluded = super().tasks(rows, request, store)
            known = next(iter(request.training.values()), None)
            sample = known.plan if known else self._suited_sample(rows)
            return [replace(cases, plan=sample) for cases in tasks], excluded
        sample = self.learner.sample(AnnotatedTiles(self.settings, self.seed))
        tiles, excluded = annotated_tiles(sample, rows, store)
        target, truth = class_target(ANNOTATED, tiles.table["truth"].rename(ANNOTATED), request)
        cases = tile_cases(target, tiles.table.assign(truth=truth), rows)
        return [replace(cases, plan=sample)], excluded + without_annotation(rows)

    def sample(self, cases: Cases) -> TileSample:
        return cases.plan

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        return self.needs_tiles(self.sample(cases), cases.rows, training, store)

    def trainings(self, cases: Cases, store: Store) -> Iterator[Training]:
        return self.shared_trainings(cases, self._training_set, store)

    def fit(self, cases: Cases, store: Store) -> Fit:
        """Where labels describe the tiles themselves, the classifier is calibrated, and so its maps."""
        given = self._training_set(cases, np.ones(len(cases), bool), store)
        tiles, classifier = given.tiles, self.learner.fit(given, store)
        case, inner = tiles.table["case"].to_numpy(), inner_folds(cases, self.seed)
        _, logits = cross_fit(
            [fold[case] for fold in inner],
            len(given.classes),
            lambda kept: self.fit_if_possible(given._replace(tiles=tiles.where(kept)), store),
            lambda each, held: each.logits(tiles.where(held), store),
        )
        labelled = ANNOTATED if cases.unit == "tile" else input_files(cases.rows, self.inputs)[0][0]
        scored = np.isfinite(logits).all(axis=1)
        observed = Observed.of(cases).subset(case[scored])
        if calibrate := labelled != "slide" and observed.response.any(axis=0).all():
            folds = [fold[case[scored]] for fold in inner]
            slope, offsets = observed.calibrate(logits[scored], folds)
            classifier, logits = classifier.calibrated(slope, offsets), slope * logits + offsets
        means = pd.DataFrame(softmax(logits, axis=1)).groupby(case).mean().to_numpy()
        model = TilesModel(classifier, labelled, self._any_tiles)
        return Fit(model, means, inner, bool(calibrate) and len(tiles) == len(cases))

    def held_out(self, model: TilesModel, cases: Cases, store: Store) -> Prediction:
        """A case's probabilities are the mean over its sampled tiles."""
        tiles = self._tiles(cases.unlabelled(), store)
        scores = pd.DataFrame(model.classifier.probabilities(tiles, store))
        means = scores.groupby(tiles.table["case"].to_numpy()).mean()
        return Prediction(means.set_axis(cases.target.score_columns, axis=1))

    def account(self, model: TilesModel, validation: Validation, store: Store) -> Account:
        labels = f"Tiles took the label of their {model.labelled}, and their scores were averaged."
        if model.labelled == ANNOTATED:
            labels = (
                f"A tile took the annotated class that covered at least {self.settings.min_share:.0%} "
                f"of it, up to {self.settings.tiles_per_class} tiles per class and slide."
            )
        return Account(f"{describe_classifier(model.classifier, self.settings)} {labels}")

    def load(self, stored: StoredModel) -> Model:
        classifier = TileClassifier.load(stored.folder, stored.card.state, self.options)
        return TilesModel(classifier, stored.card.state["labelled"], self._any_tiles)

    def testable(self, stored: StoredModel, model: TilesModel, rows: pd.DataFrame) -> Testable:
        classifier, annotated = model.classifier, model.labelled == ANNOTATED
        return Testable(
            self.tiling_as(classifier), model, classifier.sample(model.choose), annotated
        )

    def test_needs(self, model: TilesModel, cases: Cases) -> list[Need]:
        sample = self.sample(cases)
        return [Need(each, cases.rows) for each in (sample, model.classifier.measure(sample))]

    @property
    def _any_tiles(self) -> AnyTiles:
        return AnyTiles(self.settings.tiles_per_class, self.seed)

    def _tiles(self, cases: Cases, store: Store) -> TileSet:
        """Each case's tiles, with its position as `case`, and its label if it has one."""
        sample, table = self.sample(cases), cases.table.assign(case=np.arange(len(cases)))
        if cases.unit != "tile":
            links = table.explode("inputs").rename(columns={"inputs": "input"})
            sampled = TileSet.of(sample, cases.rows, store).table[["input", "tile"]]
            table = links.merge(sampled, on="input")
        return TileSet(sample, cases.rows, table)

    def _training_set(self, cases: Cases, kept: np.ndarray, store: Store) -> TrainingSet:
        tiles = self._tiles(cases, store)
        tiles = tiles.where(kept[tiles.table["case"]])
        return TrainingSet(tiles, cases.target.classes, self.stain(cases, store))

    def _suited_sample(self, rows: pd.DataFrame) -> TileSample:
        """Images have a scale only if all do. A small one is then a whole tile."""
        inputs = pixel_inputs(rows, self.options).values()
        sample = replace(self.learner.sample(self._any_tiles), scaled=all_have_a_scale(inputs))
        if not sample.scaled or self.settings.tile_um or self.options.get("tile_um"):
            return sample
        for item in (each for each in inputs if each.kind == "image"):
            # One that cannot be read is reported when its turn comes.
            with suppress(InputError), OpenInput(item) as opened:
                width, tiling = min(opened.size) * (opened.mpp or np.inf), sample.tiling
                if width < tiling.size_um * ONE_TILE:
                    return replace(sample, tiling=tiling.model_copy(update={"size_um": width}))
                break
        return sample


def tile_cases(target: Target, tiles: pd.DataFrame, rows: pd.DataFrame) -> Cases:
    """A case for each tile whose `truth` is one of the target's classes."""
    tiles = tiles[tiles["truth"].isin(target.classes)]
    ids = tiles["input"] + "@" + tiles["x"].astype(str) + "," + tiles["y"].astype(str)
    return Cases.of(target, tiles.assign(id=ids, inputs=list(zip(tiles["input"]))), rows, "tile")


def without_annotation(rows: pd.DataFrame) -> list[Exclusion]:
    return [Exclusion(name, "No annotation.", False) for name in rows["id"][rows[ANNOTATED].isna()]]


def _slides_and_images(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_slide = np.array([kind == "slide" for kind, _ in input_files(rows, PIXEL_KINDS)], bool)
    return rows[is_slide], rows[~is_slide]


METHOD = Tiles
