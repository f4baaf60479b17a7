"""A whole slide, classified tile by tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.core.units import Mpp, area_in_mm2
from pylorus.engine.measures import Arrays
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.slides.opened import CachedPixelMeasure, OpenInput
from pylorus.slides.outlines import outline
from pylorus.slides.overlap import average_overlaps
from pylorus.slides.tile_map import TileMap
from pylorus.slides.tiling import TileGrid


@dataclass(frozen=True, eq=False)
class SlideMap:
    classes: tuple[str, ...]
    coords: np.ndarray
    span: int
    probabilities: np.ndarray  # tiles x classes
    #: Over the tissue mask: the top class of the mean of the tiles there, or -1.
    labels: np.ndarray
    size: tuple[int, int]
    mpp: Mpp

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        grid: TileGrid,
        probabilities: np.ndarray,
        opened: OpenInput,
        rule: str,
    ) -> Self:
        labels = _labels(grid, probabilities, opened.tissue(rule).solid, opened.size)
        return cls(
            tuple(classes),
            grid.coords,
            grid.span,
            probabilities,
            labels,
            opened.size,
            opened.slide.mpp,
        )

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        plain: Any = {name: tuple(arrays[name].tolist()) for name in ("classes", "size")}
        plain |= {name: arrays[name].item() for name in ("span", "mpp")}
        plain |= {name: arrays[name] for name in ("coords", "probabilities", "labels")}
        return cls(**plain)

    def areas_mm2(self) -> dict[str, float]:
        """Of tissue alone, each point counted once however many tiles cover it."""
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))
        per_pixel = area_in_mm2(self.size[0] * self.size[1] / self.labels.size, self.mpp)
        return dict(zip(self.classes, (counts * per_pixel).tolist(), strict=True))

    def tile_map(self, colours: Mapping[str, str], beside: Mapping[str, Any]) -> TileMap:
        scale = self.size[0] / self.labels.shape[1], self.size[1] / self.labels.shape[0]
        outlines = {name: outline(self.labels == n, scale) for n, name in enumerate(self.classes)}
        values = probability_table(self.probabilities, self.classes)
        return TileMap(
            self.coords,
            self.span,
            values,
            colours,
            raster=self.labels,
            outlines=outlines,
            beside=beside,
        )


def probability_table(probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(probabilities.round(5), columns=list(classes)).add_prefix("prob_")


@dataclass(frozen=True)
class ClassMap(CachedPixelMeasure[SlideMap]):
    classifier: TileClassifier
    folder = "maps"
    compressible = True
    activity = "Mapping"
    runs_network = True

    def take(self, opened: OpenInput) -> SlideMap:
        rule = self.classifier.recipe.tissue_rule
        return SlideMap.of(
            self.classifier.classes, *classify_slide(self.classifier, opened), opened, rule
        )

    def pack(self, value: SlideMap) -> Arrays:
        return vars(value)

    def unpack(self, arrays: Arrays) -> SlideMap:
        return SlideMap.unpack(arrays)


def classify_slide(classifier: TileClassifier, opened: OpenInput) -> tuple[TileGrid, np.ndarray]:
    """The tiles that could be read, and their probabilities."""
    recipe = classifier.recipe
    view = opened.for_model(classifier.scaled, recipe.tissue_rule)
    logits = classifier.of_grid(view, grid := view.plan(recipe.tiling, recipe.tissue_rule))
    read = ~np.isnan(logits[:, 0])
    return grid.select(read), softmax(logits[read], axis=1)


def _labels(
    grid: TileGrid, probabilities: np.ndarray, mask: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    placed = probabilities, mask.shape, size
    mosaic = average_overlaps(grid.coords, grid.span, *placed)
    centres = average_overlaps(grid.coords + (grid.span - grid.stride) / 2, grid.stride, *placed)
    # Confident tiles tie all along a border. Always settling that one way would move it.
    labels = mosaic.top_class(ties=centres.top_class())
    # The tissue's fringe is too thin to earn tiles, and more so the less they overlap. It takes
    # the nearest class, so that areas do not depend on the overlap.
    distance, nearest = cv2.distanceTransformWithLabels(
        (labels < 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    reach = grid.span / 2 * mask.shape[1] / size[0]
    return np.where(
        mask & (distance <= reach), labels[labels >= 0][np.asarray(nearest, np.int32) - 1], -1
    )
