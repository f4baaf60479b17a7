"""One loss for classes and for survival, so that heads, blending and calibration serve both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pylorus.learn.cases import Cases
from pylorus.stats.survival import cumulative_hazard

# Per standard deviation of score. The floor keeps a weak model's ranking from being reversed.
_SLOPE_LIMITS = (0.05, 100)
_NEARLY_NONE = 1e-3  # No tile in a slide, or no vote, is not certainty.


@dataclass(frozen=True)
class Outcome:
    """Scores are class logits, or a log hazard ratio under Cox's model in its Poisson form."""

    #: Cases x classes, one-hot; or one column of events.
    observed: np.ndarray
    #: For survival, the baseline cumulative hazard at each case's time, as one column.
    exposure: np.ndarray | None = None

    @classmethod
    def of(cls, cases: Cases) -> Self:
        if cases.target.kind == "classes":
            return cls(np.eye(len(cases.target.classes))[cases.labels])
        time, event = (cases.table[name].to_numpy(float) for name in ("time", "event"))
        return cls(event[:, None], cumulative_hazard(time, event == 1)[:, None])

    def subset(self, keep: np.ndarray) -> Self:
        exposure = None if self.exposure is None else self.exposure[keep]
        return type(self)(self.observed[keep], exposure)

    def residuals(self) -> np.ndarray:
        """What a model with no inputs leaves unexplained: the response for least squares."""
        expected = self.observed.mean(axis=0) if self.exposure is None else self.exposure
        return self.observed - expected

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each case's negative log-likelihood."""
        if self.exposure is None:
            return logsumexp(scores, axis=1) - (self.observed * scores).sum(axis=1)
        return (self.exposure * np.exp(scores) - self.observed * scores)[:, 0]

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
        return self._softened()._likeliest(centred / spread, groups)[0] / spread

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
            if self.exposure is None:
                error = softmax(scaled, axis=1) - self.observed
            else:
                error = self.exposure * np.exp(scaled) - self.observed
            gradient = np.r_[(error * scores).sum(), (groups.T @ error).ravel()]
            return self.losses(scaled).sum(), gradient

        start = np.r_[limits[0], np.zeros(np.prod(shape))]
        best = minimize(loss, start, jac=True, bounds=[limits, *[(-30, 30)] * (len(start) - 1)]).x
        return float(best[0]), best[1:].reshape(shape)

    def _softened(self) -> Self:
        """Platt's targets: a few perfectly ranked cases must not yield certainty."""
        if self.exposure is not None:
            return self
        size = (self.observed @ self.observed.sum(axis=0))[:, None]
        return type(self)((self.observed * size + 1) / (size + self.observed.shape[1]))


def logits_of(shares: np.ndarray) -> np.ndarray:
    """Cases x classes of shares or uncalibrated probabilities, on a scale that can be calibrated."""
    logs = np.log(shares + _NEARLY_NONE)
    return logs - logs.mean(axis=1, keepdims=True)
