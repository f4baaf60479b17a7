"""From labelled tiles to a classifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.core.recipe import Recipe, Stain
from pylorus.engine.devices import choose_device
from pylorus.engine.encoders.encoder import load_encoder
from pylorus.engine.memo import key_of
from pylorus.engine.store import Need, Store, Training
from pylorus.learn.linear import Linear, Scaler, fit_logistic
from pylorus.learn.loop.batches import balanced_rows, hold_out_patients
from pylorus.learn.tiles.augment import Augmenter
from pylorus.learn.tiles.backbone import Backbone
from pylorus.learn.tiles.choosing import Chosen
from pylorus.learn.tiles.classifier import TileClassifier, TileFeatures
from pylorus.learn.tiles.sample import TileSample, TileSet
from pylorus.learn.tiles.settings import TileSettings
from pylorus.slides.embedding.recipe import make_recipe
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid

_MOST_HEAD_ROWS = 60_000  # under a gigabyte of features; a linear head gains nothing from more
# Further tiles mostly repeat the same patients, so past this many they do not weaken the penalty.
_INDEPENDENT_ROWS = 2000


class TrainingSet(NamedTuple):
    """The `truth` of each tile is one of the classes."""

    tiles: TileSet
    classes: tuple[str, ...]
    stain: Stain

    @property
    def absent(self) -> list[str]:
        shown = set(self.tiles.table["truth"])
        return [name for name in self.classes if name not in shown]


@dataclass(frozen=True)
class TileLearner:
    settings: TileSettings
    recipe: Recipe
    backbone: Backbone
    seed: int

    @classmethod
    def of(cls, settings: TileSettings, options: Mapping[str, Any], seed: int) -> Self:
        own = settings.model_dump(include={"encoder", "tile_um", "tile_px"}, exclude_none=True)
        choose_device(options.get("device", "auto"))  # A wrong one is refused before any work.
        recipe = make_recipe(chosen := {**own, **options})
        tiling = recipe.tiling.model_copy(
            update=settings.model_dump(include={"overlap", "min_tissue"})
        )
        encoder = load_encoder(chosen["encoder"])
        if settings.train != "head" and "architecture" not in encoder.config:
            raise PylorusError(
                f"Only timm networks can be fine-tuned, and '{encoder.name}' is not one. "
                'Choose another --encoder, or set train = "head".'
            )
        backbone = Backbone(encoder, tiling.size_px, options, settings.train == "head")
        return cls(settings, recipe.model_copy(update={"tiling": tiling}), backbone, seed)

    def sample(self, choose: Callable[[OpenInput, TileGrid], Chosen]) -> TileSample:
        return TileSample(self.recipe.tiling, choose, rule=self.recipe.tissue_rule)

    def needs(self, sample: TileSample, rows: pd.DataFrame, stain: Stain) -> list[Need]:
        features = TileFeatures(self.backbone, sample, stain) if self.backbone.depths else None
        return [Need(sample, rows), Need(features, rows)]

    def fit(self, given: TrainingSet, store: Store) -> TileClassifier:
        return store.trained(self.training(given, store))

    def training(self, given: TrainingSet, store: Store) -> Training:
        """It may be shared: leaving out fold 1 within fold 2 is leaving out fold 2 within fold 1."""
        tiles, table = given.tiles, given.tiles.table
        inputs = [each.key for each in store.get(tiles.sample, tiles.used_rows).values()]
        taught = table[["input", "patient", "tile", "truth"]].to_numpy().tolist()
        key = key_of(self, inputs, taught, given.classes, given.stain.digest())
        return Training(key, partial(self._fit, given, key))

    def _fit(self, given: TrainingSet, key: str, store: Store) -> TileClassifier:
        if given.absent:
            raise PylorusError(
                f"No training patient of one fold has a tile of: {listing(given.absent)}. Annotate "
                "it in more patients, or lower --folds."
            )
        (tiles, classes, stain), backbone = given, self.backbone
        labels = pd.Index(classes).get_indexer(tiles.table["truth"])
        if backbone.depths:
            head = self.fit_head(*self._features(given, labels, store))
        else:
            from pylorus.learn.tiles.tuning import fine_tune

            held = hold_out_patients(tiles.table["patient"].to_numpy(str), labels, self.seed)
            backbone, head = fine_tune(
                backbone, tiles, labels, held, stain, self.settings, self.seed, key, store
            )
        recipe = self.recipe.model_copy(update={"tiling": tiles.sample.tiling, "stain": stain})
        return TileClassifier(classes, recipe, backbone, head, tiles.sample.scaled)

    def fit_head(self, features: np.ndarray, labels: np.ndarray) -> Linear:
        """The penalty is fixed, because a choice made on a dozen held-out patients is mostly noise."""
        scaler = Scaler.fit(features, floor=1e-4)
        strength = min(1, _INDEPENDENT_ROWS / len(labels)) / self.settings.penalty
        how = {"C": strength, "class_weight": "balanced", "tol": 1e-3}
        return fit_logistic(scaler(features), labels, **how).after(scaler)

    def _features(
        self, given: TrainingSet, labels: np.ndarray, store: Store
    ) -> tuple[np.ndarray, np.ndarray]:
        settings, tiles, views = self.settings, given.tiles, 1 + self.settings.copies
        if len(tiles) > (most := _MOST_HEAD_ROWS // views):
            kept = np.isin(
                np.arange(len(tiles)), balanced_rows(labels, most, np.random.default_rng(self.seed))
            )
            tiles, labels = tiles.where(kept), labels[kept]
        augments = [Augmenter(settings.stain_jitter, settings.shift_px, n) for n in range(1, views)]
        measures = [
            TileFeatures(self.backbone, tiles.sample, given.stain, each)
            for each in (None, *augments)
        ]
        store.take(Need(each, tiles.used_rows) for each in measures)
        features = [tiles.gather(store.get(each, tiles.used_rows).__getitem__) for each in measures]
        return np.vstack(features), np.tile(labels, views)
