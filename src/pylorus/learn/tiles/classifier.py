"""A fitted tile classifier, its folder, and its scores for sampled tiles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from pylorus.core.cache import cache_folder
from pylorus.core.recipe import Recipe, Stain
from pylorus.engine.encoders import encoder_for, stored_encoder
from pylorus.engine.measures import Measure
from pylorus.engine.memo import key_of
from pylorus.engine.store import Store
from pylorus.learn.linear import Linear
from pylorus.learn.model_folder import read_arrays, write_arrays
from pylorus.learn.tiles.augment import Augmenter
from pylorus.learn.tiles.backbone import Backbone
from pylorus.learn.tiles.choosing import Chosen
from pylorus.learn.tiles.sample import TileSample, TileSet
from pylorus.slides.opened import CachedPixelMeasure, OpenInput, PixelMeasure
from pylorus.slides.tiling import TileGrid

_TUNED = "encoder"


@dataclass(frozen=True)
class TileFeatures(CachedPixelMeasure[np.ndarray]):
    """Of a frozen encoder, which serve every fold that has the same stain."""

    backbone: Backbone
    sample: TileSample
    stain: Stain
    augment: Augmenter | None = None
    folder = "tile-features"
    activity = "Encoding"
    runs_network = True

    @property
    def builds_on(self) -> list[Measure]:
        return [self.sample]

    def path(self, opened: OpenInput) -> Path:
        """By the tiles themselves, since their choice may rest on an annotation."""
        name = key_of(
            self.backbone, self.stain.digest(), self.augment, opened.take(self.sample).key
        )
        return cache_folder(self.folder) / f"{name}.npz"

    def take(self, opened: OpenInput) -> np.ndarray:
        grid, _, key = opened.take(self.sample)
        change = self.augment
        augment = (lambda tile: change(tile.pixels, int(key, 16), tile.index)) if change else None
        found = self.sample.view(opened).through(
            self.backbone.runner(len(grid)), grid, [self.stain], augment
        )
        return np.stack([features for _, features in found])


@dataclass(frozen=True, eq=False)
class TileClassifier:
    classes: tuple[str, ...]
    recipe: Recipe
    backbone: Backbone
    head: Linear
    #: False where it learned from images of unknown scale, and so cannot tile a slide.
    scaled: bool = True

    def __repr__(self) -> str:
        head = self.head.weights.tobytes(), self.head.offsets.tobytes()
        key = key_of(self.classes, self.recipe.digest(), self.backbone, head, self.scaled)
        return f"TileClassifier({key})"

    def sample(self, choose: Callable[[OpenInput, TileGrid], Chosen]) -> TileSample:
        return TileSample(self.recipe.tiling, choose, self.scaled, self.recipe.tissue_rule)

    def measure(self, sample: TileSample, tiles: int | None = None) -> Measure[np.ndarray]:
        """What `logits` asks of the store."""
        if self.backbone.depths:
            return TileFeatures(self.backbone, sample, self.recipe.stain)
        return _TileLogits(self, sample, tiles)

    def logits(self, tiles: TileSet, store: Store) -> np.ndarray:
        found = store.get(self.measure(tiles.sample, len(tiles)), tiles.used_rows)
        scores = tiles.gather(
            lambda name: self.head(found[name]) if self.backbone.depths else found[name]
        )
        return scores.reshape(len(tiles), len(self.classes))

    def probabilities(self, tiles: TileSet, store: Store) -> np.ndarray:
        return softmax(self.logits(tiles, store), axis=1)

    def of_grid(self, opened: OpenInput, grid: TileGrid, tiles: int | None = None) -> np.ndarray:
        """The logits of a grid's tiles, NaN for any that cannot be read. `tiles` counts all to come."""
        logits = np.full((len(grid), len(self.classes)), np.nan)
        runner = self.backbone.runner(tiles or len(grid))
        for tile, features in (
            opened.through(runner, grid, [self.recipe.stain]) if len(grid) else ()
        ):
            logits[tile.index] = self.head(features)
        return logits

    def calibrated(self, slope: float, offsets: np.ndarray) -> Self:
        return replace(self, head=self.head.times(slope, offsets))

    def save(self, folder: Path) -> dict[str, Any]:
        write_arrays(folder, vars(self.head))
        if not self.backbone.depths:
            self.backbone.save_tuned(folder / _TUNED)
        return {
            "classes": self.classes,
            "recipe": self.recipe.model_dump(),
            "fine_tuned": not self.backbone.depths,
            "scaled": self.scaled,
        }

    @classmethod
    def load(cls, folder: Path, state: Mapping[str, Any], options: Mapping[str, Any]) -> Self:
        recipe, tuned = Recipe.model_validate(state["recipe"]), state["fine_tuned"]
        given = options.get("encoder")
        encoder = stored_encoder(folder / _TUNED) if tuned else encoder_for(recipe, given)
        backbone = Backbone(encoder, recipe.tiling.size_px, options, depths=not tuned)
        head = Linear(**read_arrays(folder))
        return cls(tuple(state["classes"]), recipe, backbone, head, state["scaled"])


@dataclass(frozen=True)
class _TileLogits(PixelMeasure[np.ndarray]):
    """A fine-tuned network's features serve no other, so only its scores are kept."""

    classifier: TileClassifier
    sample: TileSample
    tiles: int | None = field(repr=False)
    activity = "Classifying"
    runs_network = True

    @property
    def builds_on(self) -> list[Measure]:
        return [self.sample]

    def take(self, opened: OpenInput) -> np.ndarray:
        return self.classifier.of_grid(
            self.sample.view(opened), opened.take(self.sample).grid, self.tiles
        )
