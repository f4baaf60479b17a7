"""Cox regression with Efron's ties, and Grambsch and Therneau's test of proportional hazards.

statsmodels' PHReg does not do this job: the test needs each event's variance, which it does not give,
and it takes 30 times as long on 20,000 patients.
"""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pylorus.core.errors import InputError, listing
from pylorus.stats.estimate import Z95, Estimate
from pylorus.stats.strata import stratum_rows
from pylorus.stats.survival import concordance, kaplan_meier

_STEPS = 25


@dataclass(frozen=True)
class Term:
    coefficient: float
    standard_error: float
    hazard_ratio: Estimate
    p: float
    proportional_hazards_p: float


@dataclass(frozen=True)
class Cox:
    patients: int
    events: int
    terms: dict[str, Term]
    likelihood_ratio: float
    proportional_hazards_p: float
    concordance: Estimate


def fit_cox(
    time: np.ndarray,
    event: np.ndarray,
    covariates: pd.DataFrame,
    stratum: np.ndarray | None = None,
    first_inflation: float = 1,
) -> Cox:
    """Each stratum has its own baseline hazard. `first_inflation` scales the first term's variance.

    Raises InputError, naming the terms at fault, where the model has no finite answer.
    """
    names, values = covariates.columns, covariates.to_numpy(float)
    if event.sum() <= len(names):
        raise InputError(f"{event.sum()} events are too few for {len(names)} terms.")
    if len(constant := names[np.ptp(values, axis=0) == 0]):
        raise InputError(f"{listing(constant)} is the same for every patient in the model.")
    scale = values.std(axis=0)
    risk_sets = _Stratified(time, event, (values - values.mean(axis=0)) / scale, stratum)
    beta = _maximise(risk_sets, names)
    likelihood, residuals, variances = risk_sets.evaluate(beta)
    errors = np.sqrt(np.diag(np.linalg.inv(variances.sum(axis=0)))) / scale
    errors[0] *= sqrt(first_inflation)

    curve = kaplan_meier(time, event)
    elapsed = 1 - np.r_[1, curve.survival][np.searchsorted(curve.time, risk_sets.event_times)]
    each_p, global_p = _proportional_hazards(elapsed - elapsed.mean(), residuals, variances)
    terms = {
        str(name): _term(float(coefficient), float(error), float(p))
        for name, coefficient, error, p in zip(names, beta / scale, errors, each_p, strict=True)
    }
    gain = 2 * (likelihood - risk_sets.evaluate(0 * beta)[0])
    ranking = concordance(time, event, values @ (beta / scale), stratum=stratum).delong()
    return Cox(len(time), int(event.sum()), terms, gain, global_p, ranking)


class _Stratified:
    def __init__(
        self, time: np.ndarray, event: np.ndarray, values: np.ndarray, stratum: np.ndarray | None
    ) -> None:
        strata = [rows for rows in stratum_rows(stratum, len(time)) if event[rows].any()]
        self._each = [_RiskSets(time[rows], event[rows], values[rows]) for rows in strata]
        self.event_times = np.concatenate([np.sort(time[rows][event[rows]]) for rows in strata])

    def evaluate(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        likelihoods, residuals, variances = zip(
            *(s.evaluate(beta) for s in self._each), strict=True
        )
        return sum(likelihoods), np.concatenate(residuals), np.concatenate(variances)


class _RiskSets:
    def __init__(self, time: np.ndarray, event: np.ndarray, values: np.ndarray) -> None:
        order = np.lexsort([~event, time])  # Tied events lie together, before those censored.
        self.values, self.events = values[order], np.flatnonzero(event[order])
        times, event_times = time[order], time[order][self.events]
        self.start = np.searchsorted(times, event_times)
        tied = np.searchsorted(event_times, event_times, "right")
        tied -= np.searchsorted(event_times, event_times)
        self.after = self.start + tied
        self.gone = (self.events - self.start) / tied

    def evaluate(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, and each event's Schoenfeld residual and its variance."""
        x = self.values
        predictor = x @ beta
        predictor = np.maximum(predictor - predictor.max(), -600)
        weight = np.exp(predictor)
        total = self._sum(weight[:, None])
        mean = self._sum(weight[:, None] * x) / total
        squares = np.einsum("i,ij,ik->ijk", weight, x, x).reshape(len(x), -1)
        second = (self._sum(squares) / total).reshape(len(mean), len(beta), -1)
        likelihood = float(predictor[self.events].sum() - np.log(total).sum())
        return likelihood, x[self.events] - mean, second - mean[:, :, None] * mean[:, None, :]

    def _sum(self, rows: np.ndarray) -> np.ndarray:
        """Over those at risk at each event; Efron removes tied events a share at a time."""
        onward = np.vstack([rows[::-1].cumsum(axis=0)[::-1], 0 * rows[:1]])
        gone = self.gone[:, None]
        return (1 - gone) * onward[self.start] + gone * onward[self.after]


def _maximise(risk_sets: _Stratified, names: pd.Index) -> np.ndarray:
    beta = step = np.zeros(len(names))
    likelihood, residuals, variances = risk_sets.evaluate(beta)
    for _ in range(_STEPS):
        information = variances.sum(axis=0)
        sizes, directions = np.linalg.eigh(information)
        if sizes[0] < 1e-9 * len(residuals):
            if beta.any():
                break
            alike = listing(names[np.abs(directions[:, 0]) > 0.1])
            raise InputError(f"These terms carry the same information, or none: {alike}. Drop one.")
        step = np.linalg.solve(information, residuals.sum(axis=0))
        if np.abs(step).max() < 1e-8:
            return beta + step
        while (trial := risk_sets.evaluate(beta + step))[0] < likelihood - 1e-8:
            step = step / 2
        beta, (likelihood, residuals, variances) = beta + step, trial
    runaway = listing(names[np.abs(step) >= 0.05 * np.abs(step).max()])
    raise InputError(
        f"The model did not converge: the hazard ratio of {runaway} runs to zero or infinity, as "
        "when a group has no events. Merge rare levels, or drop the term."
    )


def _proportional_hazards(
    elapsed: np.ndarray, residuals: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, float]:
    """Score tests of each term's interaction with Kaplan-Meier time, and of all together."""
    score = elapsed @ residuals
    plain, cross, timed = (np.tensordot(elapsed**power, variances, 1) for power in range(3))
    information = timed - cross @ np.linalg.solve(plain, cross)
    if np.linalg.eigvalsh(information)[0] < 1e-10:
        return np.full(len(score), np.nan), np.nan
    together = score @ np.linalg.solve(information, score)
    return chdtrc(1, score**2 / np.diag(information)), float(chdtrc(len(score), together))


def hazard_ratio(coefficient: float, error: float, step: float = 1) -> Estimate:
    """For a rise of `step` in the term."""
    ends = step * (coefficient + Z95 * error * np.array([0, -1, 1]))
    return Estimate(*np.exp(ends.clip(-700, 700)).tolist())


def _term(coefficient: float, error: float, proportional_p: float) -> Term:
    p = erfc(abs(coefficient) / error / sqrt(2))
    return Term(coefficient, error, hazard_ratio(coefficient, error), p, proportional_p)
