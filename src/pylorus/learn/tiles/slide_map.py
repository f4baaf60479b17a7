"""A whole slide, classified tile by tile."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pylorus.core.errors import InputError
from pylorus.core.progress import progress
from pylorus.core.units import Mpp, area_in_mm2
from pylorus.learn.tiles.classifier import TileClassifier, probabilities
from pylorus.slides.embedding_input import Input, open_input
from pylorus.slides.overlap import average_overlaps
from pylorus.slides.quality.marks import Mark
from pylorus.slides.stain import tile_transform
from pylorus.slides.stream import stream_tiles
from pylorus.slides.tiling import TileGrid
from pylorus.slides.tissue import Tissue


@dataclass(frozen=True, eq=False)
class SlideMap:
    classes: tuple[str, ...]
    grid: TileGrid
    probabilities: np.ndarray  # tiles x classes
    tissue: Tissue
    size: tuple[int, int]
    mpp: Mpp
    origin: tuple[float, float] = (0, 0)

    @cached_property
    def labels(self) -> np.ndarray:
        """Over the tissue mask: the top class of the mean of the tiles there, or -1."""
        grid, mask = self.grid, _without_rim(self.tissue)
        placed = self.probabilities, mask.shape, self.size
        mosaic = average_overlaps(grid.coords, grid.span, *placed)
        centres = average_overlaps(
            grid.coords + (grid.span - grid.stride) / 2, grid.stride, *placed
        )
        # Confident tiles tie all along a border. Always settling that one way would move it.
        labels = mosaic.top_class(ties=centres.top_class())
        # The tissue's fringe is too thin to earn tiles, and more so the less they overlap. It takes
        # the nearest class, so that areas do not depend on the overlap.
        distance, nearest = cv2.distanceTransformWithLabels(
            (labels < 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        reach = grid.span / 2 * mask.shape[1] / self.size[0]
        return np.where(
            mask & (distance <= reach), labels[labels >= 0][np.asarray(nearest, np.int32) - 1], -1
        )

    def areas_mm2(self) -> dict[str, float]:
        """Of tissue alone, each point counted once however many tiles cover it."""
        labels = self.labels
        counts = np.bincount(labels[labels >= 0], minlength=len(self.classes))
        per_pixel = area_in_mm2(self.size[0] * self.size[1] / labels.size, self.mpp)
        return dict(zip(self.classes, (counts * per_pixel).tolist(), strict=True))


def map_slide(classifier: TileClassifier, item: Input) -> SlideMap:
    if not classifier.scaled:
        raise InputError(
            f"The model learned from images of unknown scale, so it cannot tile {item.path.name}. "
            "Train it again with the images' microns per pixel: --mpp, or an 'mpp' column."
        )
    with open_input(item) as opened:
        grid = opened.plan(classifier.recipe.tiling, classifier.recipe.tissue_rule)
        slide, tissue = opened.slide, opened.tissue
        assert slide and tissue
        runner = classifier.backbone.runner(len(grid))
        transform = tile_transform(classifier.recipe.stain, slide, runner.device != "cpu")
        tiles = stream_tiles(slide, grid, transform)
        read, scores = [], []
        with progress(item.id, len(grid), "tiles") as advance:
            for tile, features in runner.map_tiles(tiles):
                read.append(tile.index)
                scores.append(probabilities(classifier.head, features))
                advance(1)
        placed = slide.size, slide.mpp, slide.origin
        return SlideMap(
            classifier.classes, grid.select(np.array(read)), np.array(scores), tissue, *placed
        )


def _without_rim(tissue: Tissue) -> np.ndarray:
    """The mask errs outwards, which suits tiling but would swell a biopsy's area by a tenth."""
    mask, green = tissue.mask, tissue.thumbnail[..., 1]
    glass = green[tissue.marks == Mark.GLASS]
    if not glass.size:
        return mask
    inner = cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    halfway = (np.median(glass) + np.median(green[mask])) / 2
    return inner | (mask & (green <= halfway))
