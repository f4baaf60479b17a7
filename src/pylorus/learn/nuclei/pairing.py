"""Scores for found nuclei, as HoVer-Net defines them (Graham et al., Med Image Anal 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pylorus.stats.bootstrap import Bootstrap, ratio
from pylorus.stats.estimate import Estimate

PAIRING_UM = 3.0  # 12 pixels at 40x


def pairing_counts(
    true_centres: np.ndarray,
    true_classes: np.ndarray,
    found_centres: np.ndarray,
    found_classes: np.ndarray,
    classes: int,
    radius: float,
) -> np.ndarray:
    """True class by found class. The last column holds missed nuclei; the last row, spurious ones.

    Centres are paired at the least total distance, and only then are distant pairs undone.
    """
    distances = cdist(true_centres, found_centres)
    true, found = linear_sum_assignment(distances)
    close = distances[true, found] <= radius
    counts = np.zeros((classes + 1, classes + 1), int)
    np.add.at(counts, (true_classes[true[close]], found_classes[found[close]]), 1)
    counts[:-1, -1] = np.bincount(true_classes, minlength=classes) - counts[:-1, :-1].sum(1)
    counts[-1, :-1] = np.bincount(found_classes, minlength=classes) - counts[:-1, :-1].sum(0)
    return counts


def detection_f1(counts: np.ndarray) -> np.ndarray:
    """Here and in `class_f1`, `counts` may be a stack of tables."""
    paired = counts[..., :-1, :-1].sum((-2, -1))
    return ratio(2 * paired, paired + counts.sum((-2, -1)))


def class_f1(counts: np.ndarray) -> np.ndarray:
    """For each class. A paired nucleus of the wrong class costs twice a missed or spurious one."""
    paired = counts[..., :-1, :-1]
    right = np.diagonal(paired, axis1=-2, axis2=-1)
    confused = paired.sum(-1) + paired.sum(-2) - 2 * right
    return ratio(2 * right, 2 * right + 2 * confused + counts[..., :-1, -1] + counts[..., -1, :-1])


def panoptic_quality(true: np.ndarray, found: np.ndarray) -> float:
    """Of two instance maps, whatever the classes. Nuclei match above an IoU of one half."""
    true_areas, found_areas = np.bincount(true.ravel()), np.bincount(found.ravel())
    both = (true > 0) & (found > 0)
    pairs = true[both].astype(np.int64) * len(found_areas) + found[both]
    pairs, shared = np.unique(pairs, return_counts=True)
    first, second = np.divmod(pairs, len(found_areas))
    overlap = shared / (true_areas[first] + found_areas[second] - shared)
    nuclei = np.count_nonzero(true_areas[1:]) + np.count_nonzero(found_areas[1:])
    return float(ratio(2 * overlap[overlap > 0.5].sum(), np.array(nuclei)))


@dataclass(frozen=True)
class NucleusScores:
    detection: Estimate
    by_class: list[Estimate]
    pq: Estimate


def nucleus_scores(patients: np.ndarray, counts: np.ndarray, pq: np.ndarray) -> NucleusScores:
    """From each field's pairing counts and PQ, with intervals from resampling patients.

    The counts' last class is that of unclassified nuclei, which count for detection alone.
    """
    names, patient = np.unique(patients, return_inverse=True)
    fields = np.arange(len(patient))
    bootstrap = Bootstrap(len(names))
    drawn = bootstrap.counts(patient, fields, len(fields)).T
    weights = np.vstack([np.ones(len(fields)), drawn])  # first, the data as they are
    totals = np.tensordot(weights, counts, 1)
    classified = np.delete(np.delete(totals, -2, 1), -2, 2)
    mean_pq = ratio(weights @ np.nan_to_num(pq), weights @ np.isfinite(pq))

    def estimate(values: np.ndarray) -> Estimate:
        return bootstrap.interval(values[0], values[1:], len(names))

    by_class = [estimate(values) for values in class_f1(classified).T]
    return NucleusScores(estimate(detection_f1(totals)), by_class, estimate(mean_pq))
