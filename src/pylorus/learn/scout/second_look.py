"""Encoding the tiles of a slide that its scout chooses."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from pylorus.core.errors import InputError
from pylorus.engine.measures import Arrays
from pylorus.engine.memo import key_of
from pylorus.learn.ensemble.tile_scorer import TileScorer
from pylorus.learn.scout.scout import Scout
from pylorus.learn.scout.search import chosen_tiles
from pylorus.slides.embedding.measure import Embedding
from pylorus.slides.features import read_features
from pylorus.slides.opened import CachedPixelMeasure, OpenInput


class Looked(NamedTuple):
    #: Every tile of the slide, and the scout's estimate of its scores.
    coords: np.ndarray
    estimate: np.ndarray
    #: Those that were encoded, their features, and how many tiles each stands for.
    rows: np.ndarray
    values: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class SecondLook(CachedPixelMeasure[Looked | None]):
    """None for a slide whose sample is all of it."""

    embedding: Embedding
    model: str  # a digest of the scout and the scorer
    scout: Scout = field(repr=False)
    scorer: TileScorer = field(repr=False)
    activity = "Scouting"
    folder = "scout"
    version = 2
    runs_network = True

    @classmethod
    def of(cls, embedding: Embedding, scout: Scout, scorer: TileScorer) -> Self:
        return cls(embedding, key_of(scout.key, scorer.key), scout, scorer)

    @property
    def memory(self) -> int:
        return self.embedding.memory

    def take(self, opened: OpenInput) -> Looked | None:
        sample, recipe = read_features(opened.take(self.embedding)), self.embedding.recipe
        if not sample.is_sample:
            return None
        coarse, values = opened.take(self.scout.glance), [sample.values]
        grid = opened.plan(recipe.tiling, recipe.tissue_rule)
        read = self.embedding.embedder.reader(opened, grid, [recipe])

        def score(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found: dict[int, np.ndarray] = {}
            with suppress(InputError):  # The sample has judged whether too much is corrupt.
                found.update(read(rows))
            values.append(
                np.array(list(found.values()), np.float32).reshape(-1, values[0].shape[1])
            )
            return np.array(list(found), int), self.scorer(values[-1])

        search = self.scout.search(coarse, sample, self.scorer)
        search.look(chosen_tiles(recipe.tiles or 0), self.scout.spread, score)
        opened.slide.refuse_if_changed()
        return Looked(
            grid.coords, search.estimate(), search.rows, np.concatenate(values), search.weights()
        )

    def pack(self, value: Looked | None) -> Arrays:
        return value._asdict() if value else {}

    def unpack(self, arrays: Arrays) -> Looked | None:
        return Looked(**arrays) if arrays else None
