"""How well a site or scanner, with no pixels at all, predicts the label."""

import numpy as np

from pylorus.stats.auc import auc, mean_auc
from pylorus.stats.concordance import Concordance
from pylorus.stats.dealing import deal_patients

_FOLDS = 5


def scored_classes(classes: int) -> range:
    """Two classes have one AUC, the positive's; more have one each, against the rest."""
    return range(1, 2) if classes == 2 else range(classes)


def group_alone_auc(
    truth: np.ndarray,
    classes: int,
    group: np.ndarray,
    patient: np.ndarray,
    seed: int = 0,
) -> Concordance:
    """Score each case by its group's label rates among other folds' patients.

    Rates from the same patients would make any cohort of many small sites look confounded.
    """
    generator = np.random.default_rng(seed)
    shuffles = int(np.clip(20_000 // len(truth), 1, 5))
    rates, strata = [], []
    for shuffle in range(shuffles):
        fold = deal_patients(truth, patient, _FOLDS, generator)
        counts = np.zeros((_FOLDS, group.max() + 1, classes))
        np.add.at(counts, (fold, group, truth), 1)
        others = counts.sum(axis=0) - counts
        overall = others.sum(axis=1, keepdims=True) + 1
        others += overall / overall.sum(axis=2, keepdims=True)  # An unseen group is average.
        rates.append((others / others.sum(axis=2, keepdims=True))[fold, group])
        strata.append(fold + shuffle * _FOLDS)
    rate, stratum = np.concatenate(rates), np.concatenate(strata)
    truth, patient = np.tile(truth, shuffles), np.tile(patient, shuffles)
    labels = scored_classes(classes)
    return mean_auc([auc(truth == k, rate[:, k], patient, stratum) for k in labels])
