"""`tiles`: a tile classifier, from annotations or from labelled images or slides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.cohort.inputs import input_files
from pylorus.core.errors import InputError
from pylorus.core.result import Exclusion
from pylorus.learn.cases import Cases, Target
from pylorus.learn.folds import inner_folds
from pylorus.learn.method import Fit, Model, cross_fit
from pylorus.learn.outcome import Outcome
from pylorus.learn.targets import Request
from pylorus.learn.tiles.choosing import AnnotatedTiles, AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.slide_map import SlideMap
from pylorus.learn.tiles.source import COLUMNS, TileSource
from pylorus.learn.tiles.trainer import TileTrainer
from pylorus.methods._class_maps import PICTURE
from pylorus.methods._tile_methods import annotated_tiles, describe_classifier, map_slides
from pylorus.methods.base import Applied, Method, Setup
from pylorus.report.maps import class_colours
from pylorus.slides.embedding import PIXEL_KINDS, pixel_inputs
from pylorus.slides.embedding_input import open_input

ANNOTATED = "annotation"
_ONE_TILE = 1.25  # the widest image, in tiles, that is used whole


@dataclass(frozen=True)
class TilesModel(Model):
    classifier: TileClassifier
    #: What carried the labels: "annotation", "image" or "slide".
    labelled: str
    method: "Tiles"

    def predict(self, cases: Cases) -> pd.DataFrame:
        """A case's probabilities are the mean over its tiles."""
        tiles = self.method.tiles_of(cases)
        scores = self.classifier.classify(self.method.source, tiles)
        table = pd.DataFrame(scores, columns=cases.target.score_columns)
        return table.groupby(tiles["case"].to_numpy()).mean()

    def save(self, folder: Path) -> dict[str, Any]:
        return self.classifier.save(folder) | {"labelled": self.labelled}


class Tiles(Method[TileSettings]):
    name = "tiles"
    settings_type = TileSettings
    inputs: ClassVar[tuple[str, ...]] = PIXEL_KINDS
    trainer: TileTrainer
    source: TileSource

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._sampled = pd.DataFrame(columns=COLUMNS)

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        """With a target column, tiles take their row's label. Without, each tile is a case."""
        labelled = (
            super().tasks(rows, request) if request.columns or ANNOTATED not in rows else None
        )
        if not request.known:
            self.trainer = self._trainer(rows)
            self.source = self.trainer.source
        if labelled:
            return labelled
        choose = AnnotatedTiles(self.settings, self.setup.seed)
        tiles, excluded = annotated_tiles(self.source, rows, choose)
        drawn = tiles["truth"].rename(ANNOTATED)
        if target := request.known.get(ANNOTATED):
            truth = self.labels_as(drawn, target.classes)
        else:
            truth, classes = self.read_labels(drawn, request.positive)
            target = Target(name=ANNOTATED, classes=tuple(classes))
        ids = tiles["input"] + "@" + tiles["x"].astype(str) + "," + tiles["y"].astype(str)
        table = tiles.assign(id=ids, inputs=list(zip(tiles["input"])), truth=truth)
        bare = rows["id"][rows[ANNOTATED].isna()]
        excluded += [Exclusion(name, "No annotation.", False) for name in bare]
        return [Cases.of(target, table[table["truth"].notna()], rows)], excluded

    def prepare(self, cases: Cases) -> list[Exclusion]:
        rows = cases.rows[~cases.rows["id"].isin(self.source.inputs)]
        if not len(rows):
            return []
        choose = AnyTiles(self.settings.tiles_per_class, self.setup.seed)
        tiles, failures = self.source.add(rows, choose)
        self._sampled = pd.concat([self._sampled, tiles]) if len(self._sampled) else tiles
        return failures

    def tiles_of(self, cases: Cases) -> pd.DataFrame:
        """Each case's tiles, with its position as `case` and its label, if it has one."""
        table = cases.table.assign(case=np.arange(len(cases)))
        if "tile" in table:
            return table
        links = table.explode("inputs").rename(columns={"inputs": "input"})
        return links.merge(self._sampled[["input", "tile"]], on="input")

    def fit(self, cases: Cases) -> Fit:
        """Where labels describe the tiles themselves, the classifier is calibrated, and so its maps."""
        trainer, classes, tiles = self.trainer, cases.target.classes, self.tiles_of(cases)
        stain, case = trainer.stain(cases.reference_rows()), tiles["case"].to_numpy()
        classifier = trainer.fit(tiles, classes, stain)
        labelled = (
            ANNOTATED if "tile" in cases.table else input_files(cases.rows, self.inputs)[0][0]
        )
        inner = inner_folds(cases, self.setup.seed)
        logits = cross_fit(
            cases.labels[case],
            [fold[case] for fold in inner],
            lambda held: trainer.fit(tiles[~held], classes, stain).logits(self.source, tiles[held]),
        )
        scored = np.isfinite(logits).all(axis=1)
        calibrate = labelled != "slide" and len(set(cases.labels[case[scored]])) == len(classes)
        if calibrate:
            outcome, folds = (
                Outcome.of(cases).subset(case[scored]),
                [f[case[scored]] for f in inner],
            )
            slope, offsets = outcome.calibrate(logits[scored], folds)
            classifier, logits = classifier.calibrated(slope, offsets), slope * logits + offsets
        means = pd.DataFrame(softmax(logits, axis=1)).groupby(case).mean().to_numpy()
        single = len(tiles) == len(cases)
        return Fit(TilesModel(classifier, labelled, self), means, inner, calibrate and single)

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        classifier = TileClassifier.load(folder, state, self.setup.options)
        recipe, scaled = classifier.recipe, classifier.scaled
        self.source = TileSource(recipe.tiling, self.setup.options, scaled, recipe.tissue_rule)
        return TilesModel(classifier, state["labelled"], self)

    def describe(self, model: Model) -> str:
        assert isinstance(model, TilesModel)
        labels = f"Tiles took the label of their {model.labelled}, and their scores were averaged."
        if model.labelled == ANNOTATED:
            labels = (
                f"A tile took the annotated class that covered at least {self.settings.min_share:.0%} "
                f"of it, up to {self.settings.tiles_per_class} tiles per class and slide."
            )
        return f"{describe_classifier(model.classifier, self.settings)} {labels}"

    def apply(self, model: Model, target: Target, rows: pd.DataFrame, output: Path) -> Applied:
        """An image gets a call. A slide gets a map and areas, and a call if slides had labels."""
        assert isinstance(model, TilesModel)
        is_slide = np.array([kind == "slide" for kind, _ in input_files(rows, self.inputs)], bool)
        drawing = output, class_colours(target.classes)
        found, excluded = map_slides(model.classifier, rows[is_slide], _measure, drawing)
        table = rows[["id", "patient"]].join(pd.DataFrame(found).T, on="id", how="inner")
        if model.labelled != "slide":
            table = table.drop(columns=target.score_columns, errors="ignore")
        elif found:
            # A patient's slides are one case, as they were in training.
            slides = table.drop(columns="id").groupby("patient", sort=False)
            table = slides.sum()
            table[target.score_columns] = slides[target.score_columns].mean()
            table = table.reset_index().assign(id=table.index)
        tables = [table] if found else []
        if not is_slide.all():
            images = rows[~is_slide].drop(columns="slide", errors="ignore")
            applied = super().apply(model, target, images, output)
            tables, excluded = [*tables, applied.table], excluded + applied.excluded
        table = pd.concat(tables, ignore_index=True) if tables else table
        return Applied(table, excluded, {name: output / name / PICTURE for name in found})

    def _trainer(self, rows: pd.DataFrame) -> TileTrainer:
        """Images have a scale only if all do. A small one is then a whole tile."""
        settings, options = self.settings, self.setup.options
        inputs = pixel_inputs(rows, options).values()
        images = [item for item in inputs if item.kind == "image"]
        scaled = len(images) < len(inputs) or all(i.mpp or i.fallback_mpp for i in images)
        trainer = TileTrainer(settings, options, self.setup.seed, scaled)
        for item in images if scaled and settings.tile_um is None else ():
            try:
                with open_input(item) as opened:
                    width = min(opened.size) * (opened.mpp or np.inf)
            except InputError:
                continue  # It is reported when its turn comes.
            if width < trainer.recipe.tiling.size_um * _ONE_TILE:
                narrow = settings.model_copy(update={"tile_um": width})
                return TileTrainer(narrow, options, self.setup.seed)
            break
        return trainer


def _measure(found: SlideMap) -> dict[str, float]:
    means = zip(found.classes, found.probabilities.mean(0), strict=True)
    areas = {f"area_mm2_{name}": area for name, area in found.areas_mm2().items()}
    return {f"prob_{name}": mean for name, mean in means} | areas


METHOD = Tiles
