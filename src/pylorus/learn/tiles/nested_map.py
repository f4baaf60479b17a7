"""One map from classifiers in two tiers: the broad class first, then the kinds within it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pylorus.engine.measures import Arrays
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.slide_map import SlideMap, classify_slide
from pylorus.slides.opened import CachedPixelMeasure, OpenInput


class NestedSlideMap(NamedTuple):
    kinds: SlideMap
    #: Tiles x classes for each classifier, the broad one first. NaN where it was not asked.
    scores: list[np.ndarray]


@dataclass(frozen=True)
class NestedMap(CachedPixelMeasure[NestedSlideMap]):
    broad: TileClassifier
    #: By the broad class that each one divides.
    fine: Mapping[str, TileClassifier]
    folder = "maps"
    compressible = True
    activity = "Mapping"
    runs_network = True

    def take(self, opened: OpenInput) -> NestedSlideMap:
        grid, broad = classify_slide(self.broad, opened)
        calls, scores = np.array(self.broad.classes)[broad.argmax(1)], {}
        for name, classifier in self.fine.items():
            scores[name] = np.full((len(grid), len(classifier.classes)), np.nan)
            logits = classifier.of_grid(opened, grid.select(calls == name))
            scores[name][calls == name] = softmax(logits, axis=1)
        columns: dict[str, np.ndarray] = {}
        for name, chance in zip(self.broad.classes, broad.T, strict=True):
            if name in self.fine:
                columns |= zip(self.fine[name].classes, divide(chance, scores[name]).T, strict=True)
            else:
                columns[name] = chance
        merged, rule = np.column_stack(list(columns.values())), self.broad.recipe.tissue_rule
        return NestedSlideMap(
            SlideMap.of(list(columns), grid, merged, opened, rule), [broad, *scores.values()]
        )

    def pack(self, value: NestedSlideMap) -> Arrays:
        return vars(value.kinds) | {f"scores{n}": each for n, each in enumerate(value.scores)}

    def unpack(self, arrays: Arrays) -> NestedSlideMap:
        scores = [arrays[f"scores{number}"] for number in range(1 + len(self.fine))]
        return NestedSlideMap(SlideMap.unpack(arrays), scores)


def divide(chance: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A broad class's chance by kind (tiles x kinds), given the kinds' `scores` where it was called.

    There it all goes to the likeliest kind. Shared out, a tumour of doubtful subtype could lose
    to normal mucosa and drop off the map.
    """
    kinds = scores.shape[1]
    shares = np.where(np.isnan(scores), 1 / kinds, np.eye(kinds)[scores.argmax(1)])
    return chance[:, None] * shares
