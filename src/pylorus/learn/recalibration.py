"""Adapting a model's probabilities and thresholds to a new cohort, as far as its size allows.

The intercept comes first, since small samples bear only the simplest update (Steyerberg, 2004). The
slope follows with 100 events (Collins, 2016), or with fewer if a likelihood-ratio test finds it
wrong, as in Vergouwe's closed test (2017).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pylorus.learn.calibration import Observed
from pylorus.learn.cases import Cases
from pylorus.learn.decision import Decision
from pylorus.learn.outcomes import Outcome
from pylorus.stats.dealing import deal_patients
from pylorus.stats.estimate import Z95
from pylorus.stats.thresholds import CROSS_FIT_FOLDS

# Of 19 positives or fewer, even the lowest score is too high a cut for 95% sensitivity.
FOR_INTERCEPT, FOR_THRESHOLDS, FOR_SLOPE = 5, 20, 100
_JUST_UNDER = 1 - 1e-9  # so that rounding cannot change the call of a score on the threshold


@dataclass(frozen=True)
class Update:
    decision: Decision
    #: Of "intercept", "slope" and "thresholds".
    updated: tuple[str, ...]

    @classmethod
    def fit(cls, old: Decision, cases: Cases, scores: np.ndarray, events: int) -> Self:
        """`scores` are the model's own, before any `Decision`. `events` sets how much is updated."""
        if events < FOR_INTERCEPT:
            return cls(old, ())
        outcome, observed = cases.target.outcome, Observed.of(cases)
        linear, updated = old.linear(outcome, scores), ["intercept"]
        slope, offsets = 1.0, observed.offsets(linear)
        if events >= FOR_THRESHOLDS:
            factor, shifts = observed.calibrate(linear)
            gain = observed.losses(linear + offsets) - observed.losses(factor * linear + shifts)
            # A patient's lesions or images count as one observation.
            if events >= FOR_SLOPE or 2 * gain.mean() * len(set(cases.patients)) > Z95**2:
                slope, offsets, updated = factor, shifts, [*updated, "slope"]
        new = old.followed_by(slope, offsets, outcome)
        cuts = _carried_cuts(old, slope, offsets, outcome)
        if cuts and events >= FOR_THRESHOLDS:
            cuts = outcome.cut_points(new.calibrate(outcome, scores), observed.values)
            updated.append("thresholds")
        return cls(new.model_copy(update=cuts), tuple(updated))


def count_events(cases: Cases) -> int:
    """Patients with the event, or in the rarest class."""
    response = pd.DataFrame(Observed.of(cases).response)
    return int(response.groupby(cases.patients).max().sum().min())


def cross_validated(old: Decision, cases: Cases, scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each case's calls by a recalibration that was fitted to other patients, with its `part`."""
    target, events = cases.target, count_events(cases)
    strata = pd.factorize(target.outcome.strata(cases.table))[0]
    patient, random = pd.factorize(cases.patients)[0], np.random.default_rng(seed)
    part = deal_patients(strata, patient, CROSS_FIT_FOLDS, random)
    values, parts = scores[target.score_columns].to_numpy(float), []
    for held in (part == number for number in np.unique(part)):
        fitted = Update.fit(old, cases.subset(~held), values[~held], events)
        parts.append(fitted.decision.apply(target, scores[held]))
    return pd.concat(parts).loc[scores.index].assign(part=part + 1)


def _carried_cuts(
    old: Decision, slope: float, offsets: np.ndarray, outcome: Outcome
) -> dict[str, float]:
    """The old thresholds on the new scale, so that every case keeps its call."""
    if not outcome.gives_probabilities:
        return {"risk_cut": float(slope * old.risk_cut + offsets[0])}
    if len(outcome.classes) > 2:
        return {}
    cuts = np.array([old.youden, old.rule_out])
    both = np.c_[1 - cuts, cuts]
    # Without offsets, a threshold is one of the model's own scores.
    linear = np.log(both.clip(1e-300)) if old.offsets else outcome.linear(both)
    moved = np.where(cuts > 0, outcome.reported(slope * linear + offsets)[:, 1] * _JUST_UNDER, 0)
    return {"youden": float(moved[0]), "rule_out": float(moved[1])}
