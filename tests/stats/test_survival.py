import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pylorus.core.errors import InputError
from pylorus.stats.cox import fit_cox
from pylorus.stats.survival import concordance, kaplan_meier, log_rank


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "statistics/expected.json").read_text())["survival"]


@pytest.fixture(scope="module")
def lung(data):
    return pd.read_csv(data / "statistics/lung.csv")


def follow_up(lung):
    return lung["time"].to_numpy(float), (lung["status"] == 2).to_numpy()


def test_cox_matches_r(lung, expected):
    wanted = expected["lung_coxph_age_sex_efron"]
    cox = fit_cox(*follow_up(lung), lung[["age", "sex"]])
    assert (cox.patients, cox.events) == (wanted["n"], wanted["events"])
    for name, term in cox.terms.items():
        assert term.coefficient == approx(wanted["coef"][name], abs=1e-6)
        assert term.standard_error == approx(wanted["se"][name], abs=1e-6)
        assert term.p == approx(wanted["p"][name], abs=1e-5)
        ends = [term.hazard_ratio.low, term.hazard_ratio.high]
        assert ends == approx(wanted["hr_ci"][name], abs=1e-4)
    assert cox.likelihood_ratio == approx(wanted["lrt"], abs=0.005)
    assert cox.concordance.value == approx(wanted["concordance"], abs=5e-4)
    assert (cox.concordance.high - cox.concordance.value) / 1.96 == approx(0.0254987, abs=1e-6)


def test_proportional_hazards_matches_cox_zph(lung):
    """The values are what R's survival 3.8 prints for cox.zph of this model."""
    cox = fit_cox(*follow_up(lung), lung[["age", "sex"]])
    each = [term.proportional_hazards_p for term in cox.terms.values()]
    assert [*each, cox.proportional_hazards_p] == approx([0.64739294, 0.1063478, 0.25022552])


def test_crossing_hazards_are_detected():
    generator = np.random.default_rng(0)
    group = np.arange(300) % 2
    time = generator.weibull(np.where(group, 3, 0.7))
    terms = pd.DataFrame({"crossing": group, "noise": generator.normal(size=300)})
    cox = fit_cox(time, np.ones(300, bool), terms)
    assert cox.terms["crossing"].proportional_hazards_p < 1e-6
    assert cox.terms["noise"].proportional_hazards_p > 0.05


@pytest.mark.parametrize("ecog", [1, 2])
def test_kaplan_meier_matches_r(lung, expected, ecog):
    wanted = expected["lung_km_by_ph.ecog"][str(ecog)]
    curve = kaplan_meier(*follow_up(lung[lung["ph.ecog"] == ecog]))
    assert (curve.at_risk[0], curve.events.sum()) == (wanted["n"], wanted["events"])
    median = curve.median
    assert [median.value, median.low, median.high] == [wanted["median"], *wanted["median_ci"]]
    year = np.searchsorted(curve.time, 365, "right") - 1
    found = [curve.survival[year], curve.low[year], curve.high[year]]
    assert found == approx([wanted["S365"], *wanted["S365_ci_log"]], abs=5e-4)


@pytest.mark.parametrize(
    ("name", "columns", "second"),
    [("aml", ["time", "status", "x"], "Nonmaintained"), ("ovarian", ["futime", "fustat", "rx"], 2)],
)
def test_log_rank_matches_r(data, expected, name, columns, second):
    time, event, group = (
        pd.read_csv(data / f"statistics/{name}.csv")[c].to_numpy() for c in columns
    )
    wanted = expected[f"{name}_survdiff_{columns[2]}"]
    test = log_rank(time, event == 1, group == second)
    assert test.observed == wanted["observed"]
    assert test.expected == approx(wanted["expected"], abs=0.005)
    assert [test.chi_square, test.p] == approx([wanted["chisq"], wanted["p"]], abs=0.005)


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans(), st.integers(0, 5)), min_size=1))
def test_concordance_equals_counting_every_pair(cases):
    agreements = [
        (np.sign(risk - other_risk) + 1) / 2
        for time, event, risk in cases
        for other_time, other_event, other_risk in cases
        if event and (time < other_time or (time == other_time and not other_event))
    ]
    found = concordance(*map(np.array, zip(*cases, strict=True))).value
    assert found == approx(np.mean(agreements) if agreements else np.nan, nan_ok=True)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda age, event: ~event & (age > 0), "did not converge: the hazard ratio of other runs"),
        (lambda age, event: 2 * age, "same information, or none: age, other"),
        (lambda age, event: 0 * age, "other is the same for every patient"),
    ],
)
def test_a_model_without_an_answer_names_its_term(term, message):
    generator = np.random.default_rng(1)
    age, event = generator.normal(size=80), generator.random(80) < 0.6
    terms = pd.DataFrame({"age": age, "other": term(age, event)})
    with pytest.raises(InputError, match=message):
        fit_cox(generator.exponential(size=80), event, terms)


def test_strata_match_statsmodels():
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import survdiff

    random, stratum = np.random.default_rng(0), np.arange(200) % 4
    terms = pd.DataFrame({"score": random.normal(stratum), "age": random.normal(size=200)})
    time = random.exponential(20 * np.exp(-0.5 * terms["score"] + stratum)).round() + 1
    event, high = random.random(200) < 0.7, (terms["score"] > 1.5).to_numpy()
    theirs = PHReg(time, terms, event, strata=stratum, ties="efron").fit()
    ours = fit_cox(time, event, terms, stratum).terms
    assert [ours[name].coefficient for name in terms] == approx(theirs.params, abs=1e-6)
    assert [ours[name].p for name in terms] == approx(theirs.pvalues, rel=1e-4)
    assert log_rank(time, event, high, stratum).p == approx(
        survdiff(time, event, high, strata=stratum)[1]
    )


def test_a_group_that_is_never_at_risk_leaves_the_log_rank_test_of_the_others():
    time, event, group = np.arange(1.0, 14), np.arange(13) > 0, np.repeat([2, 0, 1], [1, 6, 6])
    assert log_rank(time, event, group).p == approx(log_rank(time[1:], event[1:], group[1:]).p)
