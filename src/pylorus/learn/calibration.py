"""What happened to some cases, and the calibration of scores against it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pylorus.learn.cases import Cases
from pylorus.learn.outcomes import Outcome

# Per standard deviation of score. The floor keeps a weak model's ranking from being reversed.
_SLOPE_LIMITS = (0.05, 100)


@dataclass(frozen=True)
class Observed:
    """All `scores` here are on the outcome's linear scale."""

    outcome: Outcome
    values: np.ndarray

    @classmethod
    def of(cls, cases: Cases) -> Self:
        return cls(cases.target.outcome, cases.target.outcome.observe(cases.table))

    @property
    def response(self) -> np.ndarray:
        return self.values[:, : len(self.outcome.score_columns)]

    def subset(self, keep: np.ndarray) -> Self:
        return replace(self, values=self.values[keep])

    def residuals(self) -> np.ndarray:
        """What a model with no inputs leaves unexplained."""
        return self.response - self.outcome.baseline(self.values)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return self.outcome.losses(scores, self.values)

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        return self.outcome.expected(scores, self.values) - self.response

    def calibrate(
        self, scores: np.ndarray, folds: Sequence[np.ndarray] = ()
    ) -> tuple[float, np.ndarray]:
        slope = self.slope(scores, folds)
        return slope, self.offsets(slope * scores)

    def slope(self, scores: np.ndarray, folds: Sequence[np.ndarray] = ()) -> float:
        """The factor that makes held-out `scores` the likeliest (Platt's method).

        It is judged within `folds`: a fold rich in a class was scored by a model that saw little
        of it, which across folds looks like a ranking gone backwards.
        """
        centred = scores - scores.mean(axis=0)
        spread = max(float(centred.std()), 1e-6)
        groups = np.transpose(folds) if len(folds) else np.ones((len(scores), 1))
        softened = replace(self, values=self.outcome.softened(self.values))
        return softened._likeliest(centred / spread, groups)[0] / spread

    def offsets(self, scores: np.ndarray) -> np.ndarray:
        """What to add so that the mean probabilities are the classes' shares."""
        centre, everyone = scores.mean(axis=0), np.ones((len(scores), 1))
        return self._likeliest(scores - centre, everyone, (1, 1))[1][0] - centre

    def _likeliest(
        self, scores: np.ndarray, groups: np.ndarray, limits: tuple[float, float] = _SLOPE_LIMITS
    ) -> tuple[float, np.ndarray]:
        """One slope, and offsets for each of the one-hot `groups`."""
        shape = groups.shape[1], scores.shape[1]

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = parameters[0] * scores + groups @ parameters[1:].reshape(shape)
            error = self.gradient(scaled)
            gradient = np.r_[(error * scores).sum(), (groups.T @ error).ravel()]
            return self.losses(scaled).sum(), gradient

        start = np.r_[limits[0], np.zeros(shape[0] * shape[1])]
        from scipy.optimize import minimize  # Slow to import, and only training needs it.

        best = minimize(loss, start, jac=True, bounds=[limits, *[(-30, 30)] * (len(start) - 1)]).x
        return float(best[0]), best[1:].reshape(shape)
