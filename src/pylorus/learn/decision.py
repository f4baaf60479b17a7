"""From scores to calls: calibration and thresholds, fixed on inner out-of-fold scores."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.core.settings import Frozen
from pylorus.learn.cases import Cases, Target
from pylorus.learn.method import Fit
from pylorus.learn.outcome import Outcome, logits_of
from pylorus.stats.thresholds import rule_out_threshold, youden_threshold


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
        scored = np.isfinite(inner_scores := np.asarray(fit.inner_scores, float)).all(axis=1)
        scores = inner_scores[scored]
        if cases.target.kind == "survival":
            return cls(risk_cut=float(np.median(scores)))
        labels = cases.labels[scored]
        if len(set(labels)) < len(cases.target.classes):
            return cls()
        decision = cls(calibrated=True)
        if not fit.calibrated:
            folds = [fold[scored] for fold in fit.inner_folds]
            slope, offsets = Outcome.of(cases).subset(scored).calibrate(logits_of(scores), folds)
            decision = cls(slope=slope, offsets=tuple(offsets), calibrated=True)
        if len(cases.target.classes) > 2:
            return decision
        positive, score = labels == 1, decision.calibrate(scores)[:, 1]
        thresholds = {
            "youden": float(youden_threshold(positive, score)),
            "rule_out": float(rule_out_threshold(positive, score)),
        }
        return decision.model_copy(update={k: min(max(v, 0), 1) for k, v in thresholds.items()})

    def calibrate(self, probabilities: np.ndarray) -> np.ndarray:
        if not self.offsets:
            return probabilities
        return softmax(self.slope * logits_of(probabilities) + self.offsets, axis=1)

    def apply(self, target: Target, scores: pd.DataFrame) -> pd.DataFrame:
        """Add the calls. A case without a score gets none, and an unusual one is not ruled out."""
        columns = target.score_columns
        if not columns or not set(columns) <= set(scores):
            return scores
        values = scores[columns].to_numpy(float)
        if target.kind == "survival":
            calls = {"risk_group": np.where(values[:, 0] > self.risk_cut, "high", "low")}
        else:
            values = self.calibrate(values)
            binary = len(columns) == 2
            chosen = (values[:, 1] >= self.youden).astype(int) if binary else values.argmax(axis=1)
            calls = {"predicted": np.array(target.classes)[chosen]}
            if binary:
                usual = ~scores.reindex(columns=["unusual"])["unusual"].eq(True).to_numpy()
                calls["ruled_out"] = usual & (values[:, 1] < min(self.rule_out, self.youden))
        called = pd.DataFrame(calls, scores.index)[np.isfinite(values).all(axis=1)]
        called = called.reindex(scores.index)
        parts = [pd.DataFrame(values, scores.index, columns), called.iloc[:, 1:]]
        return pd.concat([called.iloc[:, :1], *parts, scores.drop(columns=columns)], axis=1)
