"""Choosing which further tiles of a slide to encode, and how much each encoded tile then counts."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from pylorus.learn.linear import Scaler

_NOISE = 0.2  # of a tile's score, beside a prior variance of one for the slide's own corrections
_BOLDNESS = 2.0  # standard deviations of doubt that count as suspicion
_ROUNDS = 4
_NEIGHBOURS, _NEIGHBOURS_WEIGHT = 9, 2.0  # A focus is made of tiles that lie together.
_STAND_INS = 4  # encoded tiles that share the place of one that is not


def chosen_tiles(budget: int) -> int:
    """How many the scout adds to a sample: about a quarter as many."""
    return _ROUNDS * (budget // (4 * _ROUNDS))


class Search:
    """The scout's estimate of every tile's scores, corrected by the tiles that have been encoded.

    The correction is a Bayesian linear regression on the coarse features. Its doubt is greatest for
    tissue unlike any that was encoded, which is where a focus that the sample missed would lie.
    """

    def __init__(
        self,
        coords: np.ndarray,
        coarse: np.ndarray,
        guess: np.ndarray,
        suspicion: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        values = coarse.astype(np.float32)
        scaled = Scaler.of(values.mean(axis=0), values.var(axis=0), floor=0.1)(values)
        self._design = np.c_[scaled / np.sqrt(values.shape[1]), np.ones(len(values))]
        self._coords, self._guess, self._suspicion = coords, guess, suspicion
        #: The tiles encoded so far, and their true scores.
        self.rows, self._scores = np.empty(0, int), np.empty((0, guess.shape[1]))
        self._asked = np.zeros(len(values), bool)

    def learn(self, rows: np.ndarray, scores: np.ndarray) -> None:
        self.rows, self._scores = np.r_[self.rows, rows], np.r_[self._scores, scores]
        self._asked[rows] = True

    def look(self, count: int, spread: float, score: Callable[[np.ndarray], tuple]) -> None:
        """`score` gives those of some rows that can be read, and their true scores.

        `spread` is how much tiles' suspicion varies among slides. It sets the scale of the doubt.
        """
        spread = max(spread, self._suspicion(self._scores).std())
        _, around = KDTree(self._coords).query(self._coords, min(_NEIGHBOURS, len(self._coords)))
        for _ in range(_ROUNDS):
            doubt = np.sqrt(np.vecdot(self._design @ self._covariance(), self._design))
            scores = self.estimate()
            scores[self.rows], doubt[self.rows] = self._scores, 0
            hope = self._suspicion(scores) + _BOLDNESS * spread * doubt
            order = np.argsort(
                -hope - _NEIGHBOURS_WEIGHT * hope[around].mean(axis=1), kind="stable"
            )
            if len(rows := np.sort(order[~self._asked[order]][: count // _ROUNDS])):
                self._asked[rows] = True
                self.learn(*score(rows))

    def estimate(self) -> np.ndarray:
        errors = self._design[self.rows].T @ (self._scores - self._guess[self.rows])
        return self._guess + self._design @ (self._covariance() @ errors / _NOISE)

    def weights(self) -> np.ndarray:
        """How many tiles each of `rows` stands for, by predictive mean matching (Little 1988).

        A tile that was not encoded is stood for by those whose estimates are nearest to its own. The
        tiles chosen in a focus therefore stand only for others that look as suspicious.
        """
        estimate, count = self.estimate(), min(_STAND_INS, len(self.rows))
        _, nearest = KDTree(estimate[self.rows]).query(
            np.delete(estimate, self.rows, axis=0), count
        )
        return 1 + np.bincount(nearest.ravel(), minlength=len(self.rows)) / count

    def _covariance(self) -> np.ndarray:
        known = self._design[self.rows]
        return np.linalg.inv(known.T @ known / _NOISE + np.eye(known.shape[1]))
