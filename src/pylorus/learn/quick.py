"""Reading only as many of a patient's tiles as it takes for their scores to settle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pylorus.learn.bag_model import reported
from pylorus.learn.bags import Bag, Evidence, Spool
from pylorus.learn.blend import Blend
from pylorus.learn.cases import Target
from pylorus.learn.decision import Decision
from pylorus.learn.novelty import UNLIKE_FEATURES, Novelty
from pylorus.stats.survey import half_samples, largest_missed_share, spread_order

TOLERANCE = 0.02
_RISK_TOLERANCE = 4 * TOLERANCE  # as much on the log scale, for a probability of one half
_FEWEST_TILES = 384  # enough to meet a focus of 0.8% of the tissue
_HALVES = 24
_ERRORS = (
    2.3  # standard errors in the margin: over 1.96, since the first small one ends the reading
)

#: From positions among the tiles: those of them that could be read, and their features.
Reader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Judge:
    """What of a model scores a bag."""

    target: Target
    blend: Blend
    decision: Decision
    novelty: Novelty

    @property
    def tolerance(self) -> float:
        return TOLERANCE if self.target.kind == "classes" else _RISK_TOLERANCE

    def scores(self, bag: Bag, covariates: np.ndarray) -> np.ndarray:
        return reported(self.target, self.blend.scores(Evidence([bag], covariates[None])))[0]

    def doubt(self, bag: Bag) -> str:
        return UNLIKE_FEATURES if self.novelty.is_unusual(bag.pooled["mean"][None])[0] else ""

    def margin(self, scores: np.ndarray, halves: np.ndarray, unread: float) -> float:
        """How far from these scores, once calibrated, a full pass may lie."""
        values = np.vstack([scores, halves])
        if self.target.kind == "classes":
            # Near 0 or 1 a probability's error is lopsided, and its logit's is not.
            values = logit(self.decision.calibrate(values).clip(1e-9, 1 - 1e-9))
        reach = _ERRORS * np.sqrt(unread * np.mean((values[1:] - values[0]) ** 2, axis=0))
        if self.target.kind == "classes":
            reach = np.abs(expit(values[0] + [[-1], [1]] * reach) - expit(values[0]))
        return float(reach.max())


def settle(
    judges: Sequence[Judge], covariates: Sequence[np.ndarray], points: np.ndarray, read: Reader
) -> list[dict[str, Any]]:
    """Each judge's columns for one patient, whose tiles lie at `points`."""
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
        pairs = list(zip(judges, covariates, strict=True))
        scores = [judge.scores(whole, extra) for judge, extra in pairs]
        margins = [0.0] * len(judges)
        if unread:
            bags = (_bag(tiles[half]) for half in half_samples(places[found], _HALVES, random))
            halves = [[judge.scores(bag, extra) for judge, extra in pairs] for bag in bags]
            margins = [
                judge.margin(own, np.array(others), unread)
                for judge, own, *others in zip(judges, scores, *halves, strict=True)
            ]
        excess = max(m / judge.tolerance for judge, m in zip(judges, margins, strict=True))
        if excess <= 1:
            break
        # The error's square falls at least as fast as 1 / tiles read - 1 / all tiles.
        needed = 1 / (unread / asked / excess**2 + 1 / total)
        wanted = int(np.clip(needed, 4 / 3 * asked, 2 * asked))
    return [
        dict(zip(judge.target.score_columns, own, strict=True))
        | {
            "why_unusual": judge.doubt(whole),
            "sampling_error": margin,
            "tiles_read": asked,
            "tiles": total,
            "could_miss_share": largest_missed_share(asked, total),
        }
        for judge, own, margin in zip(judges, scores, margins, strict=True)
    ]


def _bag(tiles: np.ndarray) -> Bag:
    return Bag.of(tiles, lambda: tiles, Spool())
