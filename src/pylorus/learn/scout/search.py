"""Choosing which further tiles of a slide to encode, and how much each encoded tile then counts."""

from collections.abc import Callable

import numpy as np

from pylorus.learn.linear import Scaler

_NOISE = 0.2  # of a tile's score, beside a prior variance of one for the slide's own corrections
_BOLDNESS = 2.0  # standard deviations of doubt that count as suspicion
_ROUNDS = 4
_GROWTH = 4  # of each stratum over the one above it


def chosen_tiles(budget: int) -> int:
    """How many the scout adds to a sample: about a quarter as many."""
    return _ROUNDS * (budget // (4 * _ROUNDS))


class Search:
    """The scout's estimate of every tile's scores, corrected by the tiles that have been encoded.

    The correction is a Bayesian linear regression on the coarse features. Its doubt is greatest for
    tissue unlike any that was encoded, which is where a focus that the sample missed would lie.
    """

    def __init__(
        self, coarse: np.ndarray, guess: np.ndarray, suspicion: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        values = coarse.astype(np.float32)
        scaled = Scaler.of(values.mean(axis=0), values.var(axis=0), floor=0.1)(values)
        self._design = np.c_[scaled / np.sqrt(values.shape[1]), np.ones(len(values))]
        self._guess, self._suspicion = guess, suspicion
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
        for _ in range(_ROUNDS):
            doubt = np.sqrt(np.vecdot(self._design @ self._covariance(), self._design))
            hope = self._suspicion(self.estimate()) + _BOLDNESS * spread * doubt
            order = np.argsort(-hope, kind="stable")
            if len(rows := np.sort(order[~self._asked[order]][: count // _ROUNDS])):
                self._asked[rows] = True
                self.learn(*score(rows))

    def estimate(self) -> np.ndarray:
        errors = self._design[self.rows].T @ (self._scores - self._guess[self.rows])
        return self._guess + self._design @ (self._covariance() @ errors / _NOISE)

    def weights(self, sampled: int) -> np.ndarray:
        """How many tiles each of `rows` stands for, of which the first `sampled` were drawn evenly.

        Tiles are stratified by suspicion. A chosen tile is not typical, so it stands for others only
        in the top stratum, which is nearly all read. A sampled tile there no longer stands for many.
        """
        total, is_drawn = len(self._design), np.arange(len(self.rows)) < sampled
        rank = np.argsort(np.argsort(-self._suspicion(self.estimate()), kind="stable"))[self.rows]
        weights, start, end = np.ones(len(rank)), 0, max(1, len(rank) - sampled)
        while start < total:
            end = total if 2 * end > total else end
            inside = (start <= rank) & (rank < end)
            typical = inside & is_drawn if start or end == total else inside
            if typical.sum() >= 2 or end == total:
                weights[typical] += (end - start - inside.sum()) / typical.sum().clip(1)
                start = end
            end *= _GROWTH
        return weights

    def _covariance(self) -> np.ndarray:
        known = self._design[self.rows]
        return np.linalg.inv(known.T @ known / _NOISE + np.eye(known.shape[1]))
