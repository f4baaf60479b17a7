"""Reading only as many of a patient's tiles as it takes for their scores to settle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pylorus.learn.bags.bag import Bag, Spool
from pylorus.learn.decision import Decision
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.novelty import UNLIKE_FEATURES
from pylorus.stats.survey import half_samples, largest_missed_share, spread_order

_FEWEST_TILES = 384  # enough to meet a focus of 0.8% of the tissue
_HALVES = 24
# Standard errors in the margin: over 1.96, since the first small one ends the reading.
_ERRORS = 2.3

#: From positions among the tiles: those of them that could be read, and their features.
Reader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class BagScorer:
    """A model of slides, with one patient's other evidence."""

    model: Ensemble
    decision: Decision
    other: Evidence

    @property
    def tolerance(self) -> float:
        return self.model.target.outcome.tolerance

    def scores(self, bag: Bag) -> np.ndarray:
        return self.model.scores(Evidence.of_bags([bag]) | self.other)[0]

    def doubt(self, bag: Bag) -> str:
        slides = self.model.slides
        assert slides and slides.novelty
        return UNLIKE_FEATURES if slides.novelty.is_unusual(bag.pooled["mean"][None])[0] else ""

    def margin(self, scores: np.ndarray, halves: np.ndarray, unread: float) -> float:
        """How far from these scores, once calibrated, a full pass may lie."""
        outcome = self.model.target.outcome
        values = self.decision.calibrate(outcome, np.vstack([scores, halves]))
        return float(outcome.reach(values[0], values[1:], _ERRORS * np.sqrt(unread)).max())


def settle(scorers: Sequence[BagScorer], points: np.ndarray, read: Reader) -> list[dict[str, Any]]:
    """Each scorer's columns for one patient, whose tiles lie at `points`."""
    random = np.random.default_rng(0)
    order, places = spread_order(points, random)
    total, asked, wanted = len(points), 0, _FEWEST_TILES
    rounds = []
    while True:
        wanted = total if wanted > 0.8 * total else wanted
        rounds.append(read(np.sort(order[asked:wanted])))
        asked = wanted
        found, tiles = map(np.concatenate, zip(*rounds, strict=True))
        whole, unread = _bag(tiles), 1 - asked / total
        scores = [scorer.scores(whole) for scorer in scorers]
        margins = [0.0] * len(scorers)
        if unread:
            bags = (_bag(tiles[half]) for half in half_samples(places[found], _HALVES, random))
            halves = [[scorer.scores(bag) for scorer in scorers] for bag in bags]
            margins = [
                scorer.margin(own, np.array(others), unread)
                for scorer, own, *others in zip(scorers, scores, *halves, strict=True)
            ]
        excess = max(m / scorer.tolerance for scorer, m in zip(scorers, margins, strict=True))
        if excess <= 1:
            break
        # The error's square falls at least as fast as 1 / tiles read - 1 / all tiles.
        needed = 1 / (unread / asked / excess**2 + 1 / total)
        wanted = int(np.clip(needed, 4 / 3 * asked, 2 * asked))
    return [
        dict(zip(scorer.model.target.score_columns, own, strict=True))
        | {
            "why_unusual": scorer.doubt(whole),
            "sampling_error": margin,
            "tiles_read": asked,
            "tiles": total,
            "could_miss_share": largest_missed_share(asked, total),
        }
        for scorer, own, margin in zip(scorers, scores, margins, strict=True)
    ]


def _bag(tiles: np.ndarray) -> Bag:
    return Bag.of(tiles, lambda: tiles, Spool())
