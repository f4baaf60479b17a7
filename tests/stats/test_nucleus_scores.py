import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pylorus.learn.nuclei.pairing import (
    class_f1,
    detection_f1,
    nucleus_scores,
    pairing_counts,
    panoptic_quality,
)


def on_a_line(*xs):
    return np.column_stack([xs, np.zeros(len(xs))]).astype(float)


def test_f1_follows_hover_nets_formulas():
    # Two right, one of the wrong class, one missed and one spurious.
    true, found = on_a_line(0, 100, 200, 300), on_a_line(12, 100, 200, 313)
    counts = pairing_counts(true, np.array([0, 1, 0, 0]), found, np.array([0, 1, 1, 1]), 2, 12)
    assert counts.tolist() == [[1, 1, 1], [0, 1, 0], [0, 1, 0]]
    assert detection_f1(counts) == approx(6 / (6 + 1 + 1))
    assert class_f1(counts) == approx([2 / (2 + 2 + 1), 2 / (2 + 2 + 1)])


def test_pairing_minimises_total_distance_before_the_radius_applies():
    true, found = np.array([[0.0, 0], [20, 0]]), np.array([[19.0, 4], [40, -30]])
    assert pairing_counts(true, np.zeros(2, int), found, np.zeros(2, int), 1, 12)[0, 0] == 1
    true, found = np.array([[0.0, 0], [20, 0]]), np.array([[18.0, 0], [60, 30]])
    assert pairing_counts(true, np.zeros(2, int), found, np.zeros(2, int), 1, 12)[0, 0] == 0


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 999))
def test_every_nucleus_is_counted_once(labelled, found, seed):
    rng = np.random.default_rng(seed)
    sides = [(rng.uniform(0, 50, (n, 2)), rng.integers(3, size=n)) for n in (labelled, found)]
    counts = pairing_counts(*sides[0], *sides[1], 3, 12)
    assert (counts[:-1].sum(), counts[:, :-1].sum()) == (labelled, found)
    assert counts.min() >= 0


def test_panoptic_quality_by_hand():
    true = np.array([[1, 1, 1, 1, 0, 7, 7, 0, 3]])
    found = np.array([[5, 5, 5, 0, 0, 2, 0, 0, 0]])  # IoU of 3/4, exactly 1/2, and a miss
    assert panoptic_quality(true, found) == approx(0.75 / (1 + 1 / 2 + 2 / 2))
    assert panoptic_quality(true, true) == 1
    assert np.isnan(panoptic_quality(0 * true, 0 * true))


def test_unclassified_nuclei_count_for_detection_alone():
    field = np.array([[4, 0, 0], [3, 0, 2], [0, 0, 0]])
    scores = nucleus_scores(np.array(["a", "b"]), np.array([field, field]), np.array([0.5, np.nan]))
    assert scores.detection.value == approx(14 / 16)
    assert (scores.by_class[0].value, scores.pq.value) == (1, 0.5)
