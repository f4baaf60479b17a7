"""Operating points. A case is called positive when its score is at or above the threshold."""

import numpy as np
from numpy.typing import ArrayLike

from pylorus.stats.dealing import deal_patients

CROSS_FIT_FOLDS = 10
RULE_OUT_SENSITIVITY = 0.95


def youden_threshold(positive: ArrayLike, score: ArrayLike) -> float:
    """The cut with the largest sensitivity + specificity, midway between neighbouring scores."""
    positives, negatives = _sorted_by_class(positive, score)
    cuts = np.union1d(positives, negatives)
    # Youden's J times both class sizes: whole numbers, so that ties go to the more sensitive cut.
    gain = np.searchsorted(negatives, cuts) * len(positives)
    loss = np.searchsorted(positives, cuts) * len(negatives)
    best = int(np.argmax(gain - loss))
    below = cuts[max(best - 1, 0)]
    midway = (below + cuts[best]) / 2
    return float(midway if midway > below else cuts[best])


def rule_out_threshold(
    positive: ArrayLike, score: ArrayLike, sensitivity: float = RULE_OUT_SENSITIVITY
) -> float:
    """The cut whose expected sensitivity on new cases is `sensitivity`.

    A new positive falls below the k-th lowest of n with probability k / (n + 1), whatever their
    distribution. The usual 5th percentile ignores this, and with 20 positives aims at only 91%.
    """
    positives, negatives = _sorted_by_class(positive, score)
    rank = (1 - sensitivity) * (len(positives) + 1)
    if rank >= 1:
        return float(np.quantile(positives, 1 - sensitivity, method="weibull"))
    # Even the lowest positive is too high a cut. Beneath it, positives thin out at least as fast as
    # negatives do, so ruling out that fraction of the negatives there errs on the safe side.
    beneath = np.append(negatives[negatives < positives[0]], positives[0])
    return float(np.quantile(beneath, rank))


def cross_fitted_calls(
    positive: np.ndarray, score: np.ndarray, patient: np.ndarray, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each case is positive by Youden, and ruled out, at cuts set on other patients."""
    fold = deal_patients(
        positive.astype(int), patient, CROSS_FIT_FOLDS, np.random.default_rng(seed)
    )
    called, ruled_out = np.zeros((2, len(score)), bool)
    for held in (fold == index for index in np.unique(fold)):
        called[held] = score[held] >= youden_threshold(positive[~held], score[~held])
        ruled_out[held] = score[held] < rule_out_threshold(positive[~held], score[~held])
    return called, ruled_out


def _sorted_by_class(positive: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    is_positive, scores = np.asarray(positive, bool), np.asarray(score, float)
    if is_positive.all() or not is_positive.any():
        raise ValueError("a threshold needs both positive and negative cases")
    return np.sort(scores[is_positive]), np.sort(scores[~is_positive])
