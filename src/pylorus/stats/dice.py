"""Overlap between drawn and predicted pixels."""

import numpy as np
import pandas as pd

from pylorus.stats.bootstrap import Bootstrap, ratio
from pylorus.stats.estimate import Estimate


def overlap_scores(
    patients: np.ndarray,
    agreed: np.ndarray,
    drawn: np.ndarray,
    predicted: np.ndarray,
    seed: int = 0,
) -> dict[str, Estimate]:
    """For one class, from each input's pixel counts. Intervals resample patients.

    `dice`, `recall` and `precision` pool the pixels. `mean_dice` is over the inputs in which the
    class was drawn or predicted.
    """
    patient, names = pd.factorize(patients)
    resamples, together = Bootstrap(len(names), seed), np.zeros_like(patient)
    either = drawn + predicted
    fractions = {
        "dice": (2 * agreed, either),
        "mean_dice": (2 * agreed / np.maximum(either, 1), either > 0),
        "recall": (agreed, drawn),
        "precision": (agreed, predicted),
    }
    scores = {}
    for name, (top, bottom) in fractions.items():
        sums = (
            resamples.counts(patient, together, 1, part.astype(float)) for part in (top, bottom)
        )
        # One patient resamples only to themselves, which would claim certainty.
        samples = ratio(*sums)[0] if len(names) > 1 else np.empty(0)
        scores[name] = resamples.interval(
            float(ratio(top.sum(), bottom.sum())), samples, len(names)
        )
    return scores
