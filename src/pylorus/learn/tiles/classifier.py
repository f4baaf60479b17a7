"""A fitted tile classifier, and its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.core.recipe import Recipe
from pylorus.engine.encoders import encoder_for, stored_encoder
from pylorus.learn.model_folder import read_arrays, write_arrays
from pylorus.learn.ridge import Linear
from pylorus.learn.tiles.backbone import Backbone
from pylorus.learn.tiles.source import TileSource

_TUNED = "encoder"
_AT_ONCE = 20_000


def probabilities(head: Linear, features: np.ndarray) -> np.ndarray:
    return softmax(features @ head.weights + head.offsets, axis=-1)


@dataclass(frozen=True)
class TileClassifier:
    classes: tuple[str, ...]
    recipe: Recipe
    backbone: Backbone
    head: Linear
    #: False where it learned from images of unknown scale, and so cannot tile a slide.
    scaled: bool = True

    def classify(self, source: TileSource, tiles: pd.DataFrame) -> np.ndarray:
        """Tiles x classes."""
        return softmax(self.logits(source, tiles), axis=1)

    def logits(self, source: TileSource, tiles: pd.DataFrame) -> np.ndarray:
        parts = (tiles.iloc[start : start + _AT_ONCE] for start in range(0, len(tiles), _AT_ONCE))
        features = (self.backbone.features(source, part, self.recipe.stain) for part in parts)
        scores = [self.head.scores([part]) for part in features]
        return np.vstack([np.empty((0, len(self.classes))), *scores])

    def calibrated(self, slope: float, offsets: np.ndarray) -> Self:
        head = Linear(slope * self.head.weights, slope * self.head.offsets + offsets)
        return replace(self, head=head)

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
