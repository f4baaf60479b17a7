import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import norm
from sklearn import metrics

from pylorus.stats.auc import auc, average_precision, roc_curve
from pylorus.stats.bootstrap import Bootstrap
from pylorus.stats.concordance import paired_difference
from pylorus.stats.confounding import group_alone_auc
from pylorus.stats.confusion import Confusion

SMALL = Bootstrap(40)


@pytest.fixture(scope="module")
def asah(data):
    table = pd.read_csv(data / "statistics/aSAH.csv")
    poor = (table["outcome"] == "Poor").to_numpy()
    names = ("wfns", "s100b", "ndka")
    return {name: auc(poor, table[name].to_numpy(), np.arange(113)) for name in names}


@pytest.fixture(scope="module")
def proc(data):
    return json.loads((data / "statistics/expected.json").read_text())["pROC_aSAH"]


def test_delong_matches_proc(asah, proc):
    assert {name: found.variance for name, found in asah.items()} == approx(proc["var"], abs=1e-12)
    for pair, covariance in proc["cov"].items():
        first, second = pair.split("_")
        assert asah[first].influence @ asah[second].influence == approx(covariance, abs=1e-12)
    ndka = asah["ndka"].delong()
    assert [ndka.low, ndka.value, ndka.high] == approx(proc["ndka_auc_lo_est_hi"], abs=1e-9)


def test_paired_delong_matches_proc(asah, proc):
    for pair, wanted in proc["delong_paired"].items():
        difference, p = paired_difference(*(asah[name] for name in pair.split("_vs_")))
        assert [difference.low, difference.high] == approx(wanted["ci_diff"], abs=1e-9)
        assert p == approx(wanted["p"], abs=1e-9)


def test_the_score_interval_is_near_delongs_away_from_the_ends(asah):
    for found in asah.values():
        ours, theirs = found.interval(), found.delong()
        assert [ours.low, ours.high] == approx([theirs.low, theirs.high], abs=0.025)


@pytest.mark.parametrize(("true_auc", "positives"), [(0.5, 15), (0.85, 15), (0.97, 10)])
def test_the_interval_of_a_fixed_score_covers_the_truth(true_auc, positives):
    random, patient = np.random.default_rng(0), np.arange(60)
    positive, shift = patient < positives, np.sqrt(2) * norm.ppf(true_auc)
    found = [
        auc(positive, random.normal(size=60) + shift * positive, patient).interval()
        for _ in range(400)
    ]
    assert np.mean([each.low <= true_auc <= each.high for each in found]) > 0.93


@pytest.mark.parametrize("score", [np.arange(12), np.zeros(12)])
def test_no_interval_is_a_point(score):
    positive, patient = np.arange(12) >= 6, np.arange(12)
    found, calls = auc(positive, score, patient), (score > 5).astype(int)
    confusion = Confusion.of(positive * 1, calls, 2, patient, SMALL)
    each = [found.interval(), found.delong(), confusion.kappa(), confusion.against_rest(1)["f1"]]
    each.append(average_precision(positive, score, patient, SMALL))
    assert min(estimate.high - estimate.low for estimate in each) > 0.15


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), max_size=38))
def test_areas_match_scikit_learn_with_ties(cases):
    positive, score = map(np.array, zip(*cases, (True, 3), (False, 2), strict=True))
    arguments = positive, score, np.arange(len(score))
    assert auc(*arguments).value == approx(metrics.roc_auc_score(positive, score))
    wanted = metrics.average_precision_score(positive, score)
    assert average_precision(*arguments, SMALL).value == approx(wanted)


@pytest.mark.parametrize("as_repeats", [False, True])
def test_copies_of_a_patient_add_no_certainty(as_repeats):
    patient = np.arange(40)
    positive = patient % 3 == 0
    score = np.random.default_rng(0).normal(size=40) + positive
    once = auc(positive, score, patient)
    copied = (np.tile(values, 30) for values in (positive, score, patient))
    many = auc(*copied, np.repeat(np.arange(30), 40) if as_repeats else None)
    assert many.variance == approx(once.variance)
    assert many.interval().low == approx(once.interval().low, abs=2e-4)


def test_the_roc_curve_of_strata_has_their_auc_whatever_their_offsets():
    random, stratum = np.random.default_rng(0), np.arange(300) // 60
    positive = random.random(300) < 0.1 + 0.1 * stratum
    score = random.normal(size=300) + positive
    found = auc(positive, score - 5 * stratum, np.arange(300), stratum)
    assert found.value == auc(positive, score, np.arange(300), stratum).value
    false, true = roc_curve(positive, score - 5 * stratum, stratum)
    assert np.trapezoid(true, false) == approx(found.value, abs=1e-3)


def test_a_score_that_only_knows_the_site_is_useless_within_sites():
    patient = np.arange(40)
    site = patient // 20
    positive = (patient % 10 == 0) ^ (site == 1)
    assert auc(positive, site, patient).value == approx(0.9)
    assert auc(positive, site, patient, site).value == 0.5
    assert group_alone_auc(positive * 1, 2, site, patient).value == approx(0.9, abs=0.02)


def test_a_site_for_each_patient_predicts_nothing():
    patient = np.arange(40)
    assert group_alone_auc(patient % 2, 2, patient, patient).value == 0.5
