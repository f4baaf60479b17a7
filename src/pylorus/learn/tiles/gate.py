"""Which tiles are tumour and which are normal, according to a tile classifier."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.recipe import Stain
from pylorus.core.result import Exclusion
from pylorus.engine.measures import Measure
from pylorus.engine.store import Store
from pylorus.learn.model_folder import reading_model
from pylorus.learn.tiles.choosing import AnnotatedTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TileLearner, TrainingSet
from pylorus.learn.tiles.sample import TileSample, TileSet, annotated_rows, annotated_tiles
from pylorus.learn.tiles.slide_map import ClassMap, SlideMap
from pylorus.learn.tiles.supplied import supplied_tiles_model
from pylorus.slides.tile_shares import tile_shares
from pylorus.slides.tiling import TileGrid

REGIONS = TUMOUR, NORMAL = "tumour", "normal"
_NORMAL_NAME = re.compile(r"normal|benign|^norm$|^(non|no|not)[ _-]?(tumou?r|cancer|neoplas)")
_TUMOUR_NAME = re.compile(r"^(tum|tumou?r|cancer|malignant|(adeno)?carcinoma)$")


def sort_classes(classes: Sequence[str], given: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each class's region: as `given` lists them, or else by its name. Some have none."""
    regions: dict[str, str] = {}
    for region, pattern in ((TUMOUR, _TUMOUR_NAME), (NORMAL, _NORMAL_NAME)):
        usual = [
            name for name in classes if pattern.search(name.casefold().replace("abnormal", ""))
        ]
        if not (names := given[region] or usual):
            raise PylorusError(
                f"Which of the gate's classes ({listing(classes)}) are {region}? List them as "
                f"{region} = [...] under [ebv-regions.gate] in --config."
            )
        for name in names:
            if name not in classes:
                raise unknown("class of the gate", name, classes)
            if regions.setdefault(name, region) != region:
                raise PylorusError(f"The gate's class '{name}' cannot be both tumour and normal.")
    return regions


@dataclass(frozen=True)
class Gate:
    classifier: TileClassifier
    regions: Mapping[str, str]  # by class

    @classmethod
    def supplied(
        cls, path: Path, given: Mapping[str, Sequence[str]], options: Mapping[str, Any]
    ) -> Self:
        """From the user's run of `tiles`."""
        folder, card, _ = supplied_tiles_model(path, "gate")
        options = {k: v for k, v in options.items() if k != "encoder"}
        with reading_model(folder):
            classifier = TileClassifier.load(folder, card.state, options)
        return cls(classifier, sort_classes(classifier.classes, given))

    def measure(self, sample: TileSample) -> Measure:
        """What `sort` asks of the store. A gate with tiles of its own maps the whole slide."""
        shares_tiles = self.classifier.recipe.tiling == sample.tiling
        return self.classifier.measure(sample) if shares_tiles else ClassMap(self.classifier)

    def sort(self, tiles: TileSet, store: Store) -> np.ndarray:
        """Each tile's region, or empty text for a tile of some other class."""
        names = np.array(
            [*(self.regions.get(name, "") for name in self.classifier.classes), ""], object
        )
        if not isinstance(measure := self.measure(tiles.sample), ClassMap):
            return names[self.classifier.logits(tiles, store).argmax(1)]
        maps = store.get(measure, tiles.used_rows)
        sampled = store.get(tiles.sample, tiles.used_rows)
        return names[tiles.gather(lambda name: _commonest(maps[name], sampled[name].grid))]

    def save(self, folder: Path) -> dict[str, Any]:
        return {"classifier": self.classifier.save(folder), "regions": dict(self.regions)}

    @classmethod
    def load(cls, folder: Path, state: Mapping[str, Any], options: Mapping[str, Any]) -> Self:
        return cls(TileClassifier.load(folder, state["classifier"], options), state["regions"])


@dataclass(frozen=True)
class GateLearner:
    """Trains a gate in each fold, on whichever of its training patients have annotations."""

    learner: TileLearner
    sample: TileSample
    classes: tuple[str, ...]
    regions: Mapping[str, str]

    @classmethod
    def of(
        cls,
        learner: TileLearner,
        given: Mapping[str, Sequence[str]],
        rows: pd.DataFrame,
        store: Store,
    ) -> tuple[Self, list[Exclusion]]:
        if "annotation" not in rows:
            raise PylorusError(
                "'ebv-regions' needs a gate for tumour and normal tissue. Give some slides an "
                "'annotation', or set model = \"RUN\" under [ebv-regions.gate] in --config."
            )
        sample = learner.sample(AnnotatedTiles(learner.settings, learner.seed))
        tiles, failures = annotated_tiles(sample, rows, store)
        classes = tuple(sorted(set(tiles.table["truth"])))
        return cls(learner, sample, classes, sort_classes(classes, given)), failures

    def fit(self, rows: pd.DataFrame, stain: Stain, store: Store) -> Gate:
        tiles = TileSet.of(self.sample, annotated_rows(rows), store)
        return Gate(self.learner.fit(TrainingSet(tiles, self.classes, stain), store), self.regions)


def _commonest(found: SlideMap, grid: TileGrid) -> np.ndarray:
    """The class that covers most of each tile, or -1."""
    shares = [
        tile_shares(found.labels == number, found.size, grid.coords, grid.span)
        for number in range(len(found.classes))
    ]
    return np.where(np.any(shares, 0), np.argmax(shares, 0), -1)
