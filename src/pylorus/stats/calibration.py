"""Whether probabilities mean what they say, and whether acting on them would help."""

import numpy as np
from scipy.special import expit, logit

from pylorus.stats.bootstrap import Bootstrap, ratio
from pylorus.stats.estimate import Estimate, normal_interval, wilson_interval

_NEARLY_ZERO = 1e-6


def brier_score(
    truth: np.ndarray, probabilities: np.ndarray, patient: np.ndarray, bootstrap: Bootstrap
) -> Estimate:
    """Squared error: of the positive's probability for two classes, summed over classes for more."""
    classes = probabilities.shape[1]
    squares = (probabilities - (truth[:, None] == np.arange(classes))) ** 2
    error = squares[:, 1] if classes == 2 else squares.sum(axis=1)
    cell = np.zeros(len(truth), int)
    samples = ratio(bootstrap.counts(patient, cell, 1, error), bootstrap.counts(patient, cell, 1))
    return bootstrap.interval(error.mean(), samples[0], bootstrap.patients, limits=(0, 2))


def calibration_line(
    positive: np.ndarray,
    probability: np.ndarray,
    patient: np.ndarray,
    fold: np.ndarray | None = None,
    inflation: float = 1,
) -> dict[str, Estimate]:
    """The slope (ideally 1), and the intercept with the slope held at 1 (ideally 0).

    The slope is that within folds, each of which has its own intercept.
    """
    log_odds, ones = _log_odds(probability), np.ones((len(positive), 1))
    fold = np.zeros(len(positive), int) if fold is None else fold
    share = ratio(np.bincount(fold, positive), np.bincount(fold))
    mixed = np.flatnonzero((share > 0) & (share < 1))
    kept = np.isin(fold, mixed)
    sloped = np.c_[fold[kept, None] == mixed, log_odds[kept]]
    return {
        "intercept": _last_coefficient(positive, ones, log_odds, patient, inflation),
        "slope": _last_coefficient(positive[kept], sloped, 0, patient[kept], inflation),
    }


def at_cohort_prevalence(
    positive: np.ndarray, probability: np.ndarray, fold: np.ndarray, repeat: np.ndarray
) -> np.ndarray:
    """Held-out probabilities, had each fold's model learnt from the whole cohort's case mix."""
    cases, found = (
        np.bincount(repeat, amount)[repeat] - np.bincount(fold, amount)[fold]
        for amount in (np.ones(len(fold)), positive)
    )
    shift = _log_odds(positive.mean()) - _log_odds(ratio(found, cases))
    return expit(_log_odds(probability) + np.nan_to_num(shift))


def calibration_points(
    positive: np.ndarray, probability: np.ndarray, patient: np.ndarray, rank: np.ndarray
) -> list[tuple[float, Estimate]]:
    """Mean prediction and observed share in equal groups by `rank`, fewer when positives are few."""
    rarer = min(len(np.unique(patient[side])) for side in (positive, ~positive))
    groups = int(np.clip(rarer // 5, 3, 10))
    edges = np.quantile(rank, np.arange(1, groups) / groups)
    group = np.searchsorted(edges, rank)
    return [
        (
            float(probability[rows].mean()),
            wilson_interval(positive[rows].mean(), len(np.unique(patient[rows]))),
        )
        for rows in (group == index for index in np.unique(group))
    ]


def net_benefit(
    positive: np.ndarray,
    probability: np.ndarray,
    thresholds: np.ndarray,
    prevalence: float | None = None,
) -> np.ndarray:
    """Vickers' decision curve. At another prevalence, the probabilities' odds move with it."""
    observed = positive.mean()
    prevalence = observed if prevalence is None else prevalence
    cuts = np.maximum(thresholds, 1e-9)  # As in dcurves, a probability of 0 is never acted on.
    if prevalence != observed:
        cuts = expit(logit(thresholds) - logit(prevalence) + logit(observed))
    found, false = (
        1 - np.searchsorted(np.sort(probability[side]), cuts) / side.sum()
        for side in (positive, ~positive)
    )
    return found * prevalence - false * (1 - prevalence) * thresholds / (1 - thresholds)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, _NEARLY_ZERO, 1 - _NEARLY_ZERO))


def _last_coefficient(
    positive: np.ndarray,
    design: np.ndarray,
    offset: np.ndarray | float,
    patient: np.ndarray,
    inflation: float,
) -> Estimate:
    """Logistic regression by Newton's method, with a sandwich variance by patient."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(30):
        fitted = expit(design @ coefficients + offset)
        information = (design.T * (fitted * (1 - fitted))) @ design
        if np.linalg.matrix_rank(information) < len(coefficients):
            break
        pulls = (design * (positive - fitted)[:, None]) @ np.linalg.inv(information)
        step = pulls.sum(axis=0)
        coefficients += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-7:
            influence = np.bincount(patient, pulls[:, -1])
            return normal_interval(coefficients[-1], inflation * float(influence @ influence))
    return Estimate()  # The classes are separated, or the probabilities do not vary.
