"""From scores to calls: calibration and thresholds, fixed on inner out-of-fold scores."""

from typing import Self

import numpy as np
import pandas as pd

from pylorus.core.settings import Frozen
from pylorus.learn.calibration import Observed
from pylorus.learn.cases import Cases
from pylorus.learn.model import TOO_FEW_TILES, Fit
from pylorus.learn.outcomes import Outcome, Target


class Decision(Frozen):
    slope: float = 1
    offsets: tuple[float, ...] = ()
    youden: float = 0.5
    rule_out: float = 0  # with nothing to fix it on, nobody is ruled out
    risk_cut: float = 0
    #: Whether its probabilities were fitted to the training patients' case mix.
    calibrated: bool = False

    @classmethod
    def fit(cls, cases: Cases, fit: Fit) -> Self:
        if fit.inner_scores is None:
            return cls()
        scored = np.isfinite(fit.inner_scores).all(axis=1)
        scores, observed = fit.inner_scores[scored].astype(float), Observed.of(cases).subset(scored)
        outcome = observed.outcome
        if not observed.response.any(axis=0).all():
            return cls()
        decision = cls(calibrated=outcome.gives_probabilities)
        if decision.calibrated and not fit.calibrated:
            folds = [fold[scored] for fold in fit.inner_folds]
            slope, offsets = observed.calibrate(outcome.linear(scores), folds)
            decision = cls(slope=slope, offsets=tuple(offsets), calibrated=True)
        cut_points = outcome.cut_points(decision.calibrate(outcome, scores), observed.values)
        return decision.model_copy(update=cut_points)

    def calibrate(self, outcome: Outcome, scores: np.ndarray) -> np.ndarray:
        return outcome.reported(self.linear(outcome, scores)) if self.offsets else scores

    def linear(self, outcome: Outcome, scores: np.ndarray) -> np.ndarray:
        """The calibrated scores, on the outcome's linear scale."""
        return self.slope * outcome.linear(scores) + (self.offsets or 0)

    def followed_by(self, slope: float, offsets: np.ndarray, outcome: Outcome) -> Self:
        """One calibration that does this one and then another. Its thresholds are yet to be set."""
        shifts = slope * np.array(self.offsets or 0) + offsets
        return type(self)(
            slope=slope * self.slope,
            offsets=tuple(shifts.tolist()),
            calibrated=outcome.gives_probabilities,
        )

    def apply(self, target: Target, scores: pd.DataFrame) -> pd.DataFrame:
        """Add the calls. A case without a score gets none, and a doubtful one is not ruled out."""
        columns = target.score_columns
        if not columns or not set(columns) <= set(scores):
            return scores
        values = self.calibrate(target.outcome, scores[columns].to_numpy(float))
        usual = ~scores.reindex(columns=["unusual", TOO_FEW_TILES]).eq(True).any(axis=1).to_numpy()
        calls = pd.DataFrame(target.outcome.calls(values, self, usual), scores.index)
        calls = calls[np.isfinite(values).all(axis=1)].reindex(scores.index)
        parts = [pd.DataFrame(values, scores.index, columns), calls.iloc[:, 1:]]
        return pd.concat([calls.iloc[:, :1], *parts, scores.drop(columns=columns)], axis=1)
