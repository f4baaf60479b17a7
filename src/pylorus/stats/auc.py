"""The ROC and precision-recall curves and their areas, with intervals that respect patients."""

from collections.abc import Iterator, Sequence
from math import isnan, nan, sqrt

import numpy as np

from pylorus.stats.bootstrap import Bootstrap, ratio
from pylorus.stats.concordance import Concordance, effective_count
from pylorus.stats.estimate import Estimate
from pylorus.stats.strata import stratum_rows

# Resamples rank cases against at most this many of the positives' scores. The estimate itself is
# always exact, and the resamples are shifted by what the coarser ranking loses.
_MOST_CUTS = 128
_ROC_STEPS = 1000


def auc(
    positive: np.ndarray, score: np.ndarray, unit: np.ndarray, stratum: np.ndarray | None = None
) -> Concordance:
    """The share of positive-negative pairs in the right order, pairing only within a stratum.

    Strata are averaged with van Elteren's weights, so that each counts by its information. The
    variance is DeLong's, summed by `unit` (the patient) as Obuchowski (1997) does for clusters.
    """
    right, pairs = np.zeros((2, len(score)))
    chance, counted = 0.0, np.zeros(unit.max(initial=0) + 1)
    for rows in _strata(positive, stratum):
        is_positive = positive[rows]
        rank, positives, negatives = _ranked(is_positive, score[rows])
        above, weight = positives.sum() - _below(positives), 1 / (len(rows) + 1)
        right[rows] = weight * np.where(is_positive, _below(negatives)[rank], above[rank])
        pairs[rows] = weight * np.where(is_positive, negatives.sum(), positives.sum())
        m, n = (effective_count(unit[rows][side]) for side in (is_positive, ~is_positive))
        chance += (weight * positives.sum() * negatives.sum()) ** 2 * (m + n + 1) / (12 * m * n)
        counted[np.unique(unit[rows])] += 1

    total = pairs[positive].sum()
    value = float(right[positive].sum() / total) if total else nan
    sizes = [len(np.unique(unit[side & (pairs > 0)])) for side in (positive, ~positive)]
    if min(sizes) < 2:  # One patient says nothing of how patients vary.
        return Concordance(value, np.full(len(counted), nan), nan, min(sizes))
    unbiased = np.where(positive, *(sqrt(size / (size - 1)) for size in sizes))
    influence = np.bincount(unit, unbiased * (right - value * pairs) / total)
    repeats = counted[counted > 0].mean()  # which bring no new patients
    return Concordance(min(value, 1), influence, repeats * chance / total**2, min(sizes))


def mean_auc(
    aucs: Sequence[Concordance], weights: Sequence[float] | np.ndarray | None = None
) -> Concordance:
    """The macro or weighted average. Classes that have no AUC are passed over."""
    kept = [index for index, item in enumerate(aucs) if not isnan(item.value)]
    if len(kept) < 2:
        return aucs[kept[0] if kept else 0]
    share = np.ones(len(kept)) if weights is None else np.asarray(weights, float)[kept]
    share /= share.sum()
    free = len(kept) / (len(kept) - 1)  # The last class's score follows from the others'.
    return Concordance(
        min(float(share @ [aucs[index].value for index in kept]), 1),
        share @ [aucs[index].influence for index in kept],
        free * float(share**2 @ [aucs[index].chance_variance for index in kept]),
        float(share @ [aucs[index].informative for index in kept]),
    )


def roc_curve(
    positive: np.ndarray, score: np.ndarray, stratum: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates: the mean of the strata's curves, whose area is `auc`."""
    rates = np.linspace(0, 1, _ROC_STEPS + 1)
    curves, weights = [], []
    for rows in _strata(positive, stratum):
        true, false = called_positive(positive[rows], score[rows])
        curves.append(np.interp(rates, np.r_[0, false / false[-1]], np.r_[0, true / true[-1]]))
        weights.append(true[-1] * false[-1] / (len(rows) + 1))
    return np.r_[0, rates], np.r_[0, np.average(curves, axis=0, weights=weights)]


def average_precision(
    positive: np.ndarray,
    score: np.ndarray,
    patient: np.ndarray,
    bootstrap: Bootstrap,
    repeat: np.ndarray | None = None,
) -> Estimate:
    """The area under the precision-recall curve, averaged over repeats."""
    values, samples = [], []
    for rows in _strata(positive, repeat):
        rank, positives, negatives = _ranked(positive[rows], score[rows])
        exact = _precision_area(positives, negatives)
        coarse = _precision_area(*_resampled(positive[rows], rank, patient[rows], bootstrap))
        values.append(exact)
        samples.append(coarse[1:] + exact - coarse[0])
    if not values:
        return Estimate()
    found = len(np.unique(patient[positive]))
    return bootstrap.interval(float(np.mean(values)), np.mean(samples, axis=0), found)


def called_positive(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls: the corners of both curves."""
    _, positives, negatives = _ranked(positive, score)
    present = (positives + negatives)[::-1] > 0
    return positives[::-1].cumsum()[present], negatives[::-1].cumsum()[present]


def _strata(positive: np.ndarray, stratum: np.ndarray | None) -> Iterator[np.ndarray]:
    """The rows of each stratum that has both classes."""
    for rows in stratum_rows(stratum, len(positive)):
        if 0 < positive[rows].sum() < len(rows):
            yield rows


def _ranked(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each case's rank, and the positives and negatives at each.

    Odd ranks are the scores that positives have; even ranks are the gaps between them.
    """
    cuts = np.unique(score[positive])
    place = np.searchsorted(cuts, score)
    rank = 2 * place + (cuts[np.minimum(place, len(cuts) - 1)] == score)
    ranks = 2 * len(cuts) + 1
    return rank, np.bincount(rank[positive], None, ranks), np.bincount(rank[~positive], None, ranks)


def _resampled(
    positive: np.ndarray, rank: np.ndarray, patient: np.ndarray, bootstrap: Bootstrap
) -> np.ndarray:
    """Positives and negatives by rank and resample. Resample 0 is the data themselves."""
    ranks = min(rank.max(), 2 * _MOST_CUTS) + 1
    cell = rank * (ranks - 1) // rank.max() + ranks * ~positive
    counts = [np.bincount(cell, None, 2 * ranks), bootstrap.counts(patient, cell, 2 * ranks)]
    return np.column_stack(counts).reshape(2, ranks, -1)


def _below(counts: np.ndarray) -> np.ndarray:
    """Cases beneath each rank, a tie counting half."""
    return counts.cumsum(axis=0) - counts / 2


def _precision_area(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    found, false = positives[::-1].cumsum(axis=0), negatives[::-1].cumsum(axis=0)
    area = (positives[::-1] * found / np.maximum(found + false, 1)).sum(axis=0)
    return np.where(false[-1] > 0, ratio(area, found[-1]), nan)
