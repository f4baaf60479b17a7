"""A scout that has learnt to imitate one model's tile scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from pylorus.core.recipe import Recipe
from pylorus.engine.measures import Arrays, key_of_arrays
from pylorus.engine.memo import key_of
from pylorus.learn.ensemble.evidence import Stored
from pylorus.learn.ensemble.tile_scorer import TileScorer
from pylorus.learn.linear import Linear, Scaler
from pylorus.learn.model_folder import arrays_under
from pylorus.learn.scout.glance import Coarse, Glance
from pylorus.learn.scout.search import Search
from pylorus.slides.embedding.measure import Embedding
from pylorus.slides.features import Features, read_features
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.tiling import rows_among

_LESSON_TILES, _MOST_LESSONS = 256, 240
_PENALTY = 0.1  # for each tile; it is high, since a slide's tiles are far from independent


class Lesson(NamedTuple):
    """Some tiles of a training slide, as both networks see them."""

    features: Path
    #: Which of that file's tiles, and their coarse features.
    rows: slice
    coarse: np.ndarray
    #: Where the coarse features of the whole slide lie.
    glance: Path


@dataclass(frozen=True)
class Lessons(PixelMeasure[Lesson | None]):
    embedding: Embedding
    glance: Glance
    activity = "Embedding"
    runs_network = True

    def take(self, opened: OpenInput) -> Lesson | None:
        if opened.is_whole(self.glance.tiling):
            return None
        coords = read_features(path := opened.take(self.embedding)).coords
        assert coords is not None
        coarse, rows = opened.take(self.glance), slice(0, None, -(-len(coords) // _LESSON_TILES))
        values = coarse.values[rows_among(coarse.coords, coords[rows])]
        return Lesson(path, rows, values, self.glance.path(opened))


@dataclass(frozen=True)
class Scout:
    glance: Glance
    #: From coarse features to tile scores. Without it, the scout learns from each slide alone.
    guess: Linear | None = None
    #: The standard deviation of the training tiles' suspicion.
    spread: float = 0

    @classmethod
    def fit(cls, glance: Glance, lessons: Iterable[Lesson | None], scorer: TileScorer) -> Self:
        from sklearn.linear_model import Ridge

        if not (some := list(filter(None, lessons))):
            return cls(glance)
        some = some[:: -(-len(some) // _MOST_LESSONS)]
        coarse = np.concatenate([each.coarse for each in some]).astype(np.float32)
        scores = np.concatenate([scorer(read_features(e.features).values[e.rows]) for e in some])
        scaler = Scaler.fit(coarse, floor=0.1)
        ridge = Ridge(_PENALTY * len(coarse)).fit(scaler(coarse), scores)
        guess = Linear(np.atleast_2d(ridge.coef_).T, np.atleast_1d(ridge.intercept_))
        return cls(glance, guess.after(scaler), float(scorer.suspicion(scores).std()))

    @property
    def key(self) -> str:
        return key_of(self.glance.key, self.spread, self.guess and key_of_arrays(vars(self.guess)))

    def search(self, coarse: Coarse, sample: Features, scorer: TileScorer) -> Search:
        """One slide's, knowing the scores of its sample."""
        assert sample.coords is not None
        scores = scorer(sample.values)
        average = np.tile(scores.mean(axis=0), (len(coarse.values), 1))
        guess = self.guess(coarse.values) if self.guess else average
        search = Search(coarse.coords, coarse.values, guess, scorer.suspicion)
        search.learn(rows_among(coarse.coords, sample.coords), scores)
        return search

    def stored(self) -> Stored:
        """With its network, so that no later release can change what it sees."""
        network = {f"network/{name}": values for name, values in self.glance.weights.items()}
        return {"spread": self.spread}, network | (vars(self.guess) if self.guess else {})

    @classmethod
    def restore(
        cls, state: dict[str, Any], arrays: Arrays, recipe: Recipe, options: Mapping[str, Any]
    ) -> Self:
        guess = Linear(arrays["weights"], arrays["offsets"]) if "weights" in arrays else None
        return cls(Glance.of(recipe, options, arrays_under("network", arrays)), guess, **state)
