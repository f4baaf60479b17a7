import json

import numpy as np
import pandas as pd
import pytest

from pylorus import PylorusError
from pylorus.cohort.covariates import CovariateEncoder
from pylorus.cohort.terms import as_measure, as_risk_factor, regression_terms


def table(**columns):
    return pd.DataFrame(columns, dtype=object)


def stored(frame):
    return CovariateEncoder.model_validate_json(CovariateEncoder.fit(frame).model_dump_json())


def format_1(frame):
    """The encoder with only what the first release stored."""
    state = CovariateEncoder.fit(frame).model_dump()
    numeric = {
        name: {key: fitted[key] for key in ("median", "mean", "scale")}
        for name, fitted in state["numeric"].items()
    }
    return CovariateEncoder.model_validate({"numeric": numeric, "categories": state["categories"]})


def ages(count, seed=0):
    return np.random.default_rng(seed).normal(63, 11, count).clip(25, 90).round()


both_formats = pytest.mark.parametrize("fit", [stored, format_1])


@both_formats
@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ("male|female", "M|F"),
        ("M|F", "男|女"),
        ("stage iiia|stage ib|stage iv", "IIIA|1B|Ⅳ期"),
        ("IIIA|IB", "Stage 3a|pStage IB1"),
        ("I|II|III", "stage IA|2|IIIC"),
        ("yes|no", "1|0"),
        ("yes|no", "T|F"),
        ("1|0", "Y|N"),
        ("Pos|Neg", "阳性|(-)"),
        ("EBV+|EBV-", "positive|EBER negative"),
        ("EBV|non-EBV", "+ve|-ve"),
        ("pT3|pT4a|pT1", "T3|4a|ypT1b"),
        ("1|2|3", "T1|pT2|T3"),
        ("G1|G2|G3", "grade I|2|III"),
        ("0|1+|2+|3+", "-|+|++|+++"),
        ("MSI-H|MSS", "MSI high|pMMR"),
    ],
)
def test_other_spellings_of_a_level_are_that_level(fit, trained, given):
    trained, given = trained.split("|"), table(x=given.split("|"))
    encoder = fit(table(x=trained * 4))
    np.testing.assert_equal(encoder.transform(given), encoder.transform(table(x=trained)))
    assert not any(encoder.outside(given))


def test_spellings_in_one_training_column_are_one_level():
    sex, smoker = ["male", "male", "M", "F", "F", "女"] * 5, ["0", "1"] * 14 + ["yes", "no"]
    names = stored(table(sex=sex, smoker=smoker)).names
    assert names == ["sex=f", "sex=male", "smoker=0", "smoker=1"]


@pytest.mark.parametrize(
    "cells", ["positive|weakly positive|negative", "HER2+|EBV+", "T1|N1", "MSI-H|MSI-L|MSI|MSS"]
)
def test_different_levels_stay_apart(cells):
    assert len(stored(table(x=cells.split("|") * 2)).names) == cells.count("|") + 1


def test_a_first_format_model_keeps_the_spellings_that_it_told_apart():
    encoder = CovariateEncoder(numeric={}, categories={"sex": ("f", "m", "male")})
    assert encoder.transform(table(sex=["M", "Male", "female"])).argmax(1).tolist() == [1, 2, 0]


@both_formats
@pytest.mark.parametrize("factor", [365.25, 12, 1 / 12, 0])
def test_one_patient_in_the_wrong_units_is_flagged(fit, factor):
    new = pd.DataFrame({"age": [22, 63 * factor, 97]})
    young, wrong, old = fit(pd.DataFrame({"age": ages(100)})).outside(new)
    assert (young, old) == ("", "")
    assert wrong.endswith(", far outside the training patients' range.")
    assert factor < 365 or wrong.startswith("Age is 23,011,")


@both_formats
def test_a_cohort_in_centimetres_is_flagged_though_each_size_is_possible(fit):
    sizes = pd.DataFrame({"size": np.random.default_rng(0).gamma(9, 5, 200)})
    encoder = fit(sizes[:150])
    assert all(encoder.outside(sizes[150:] / 10))
    assert all(encoder.outside(sizes[150:] * 2.54))
    assert not any(encoder.outside(sizes[150:] * 1.2))


@both_formats
def test_ordinary_patients_pass_among_800_skewed_columns(fit):
    values = np.random.default_rng(0).lognormal(0, np.linspace(0.05, 2, 800), (550, 800))
    frame = pd.DataFrame(np.c_[ages(550), values], columns=["age", *map(str, range(800))])
    frame.loc[150, "age"] *= 12
    in_months, *ordinary = fit(frame[:150]).outside(frame[150:])
    assert in_months.startswith("Age is")
    assert np.mean(np.array(ordinary) != "") < 0.02


@both_formats
def test_unseen_levels_and_other_codes_are_flagged(fit):
    encoder = fit(table(lauren=["diffuse", "intestinal"] * 9, smoker=["yes", "no"] * 9))
    known, unseen = encoder.outside(table(lauren=["Diffuse type", "mixed"], smoker=["Y", "N"]))
    assert not known
    assert unseen.startswith("Lauren is 'mixed', which is not among")
    assert all(encoder.outside(table(lauren=["diffuse"] * 2, smoker=["1", "2"])))
    coded = fit(table(sex=["0", "1", "1"] * 9))
    assert all("coded 0 or 1" in reason for reason in coded.outside(table(sex=["1", "2"])))
    with pytest.raises(PylorusError, match="has 'male'"):
        coded.transform(table(sex=["male"]))


def test_a_gap_is_flagged_only_where_training_had_hardly_any():
    encoder = stored(pd.DataFrame({"age": ages(99), "cea": [2.0, 5.0, np.nan] * 33}))
    no_age, no_cea = encoder.outside(table(age=[None, "60"], cea=["3", None]))
    assert no_age == "Age is missing, and the training patients nearly always had a value."
    assert not no_cea


def test_a_model_holds_no_value_of_one_patient():
    frame = pd.DataFrame({"age": [*ages(40), 103, 17], "note": ["a", "b"] * 20 + ["Li Wei", None]})
    state = stored(frame).model_dump()
    assert "li wei" not in json.dumps(state).casefold()
    assert not {103, 17} & set(np.ravel(list(state["numeric"]["age"]["range"].values())))


def test_age_and_stage_are_adjusted_for_whole_unless_cuts_are_asked_for():
    age = pd.Series(["50", "66", "70", "81"], name="age", dtype=object)
    stage = pd.Series(["IV", "stage iiia", "IB", "2"], name="stage", dtype=object)
    assert as_risk_factor(age).tolist() == [50, 66, 70, 81]
    assert as_measure(stage).cat.ordered
    terms = regression_terms(as_risk_factor(stage).to_frame())
    assert list(terms) == ["stage: II vs I", "stage: III vs I", "stage: IV vs I"]
    assert as_risk_factor(age, age_cut=65).tolist() == ["up to 65"] + ["over 65"] * 3
    assert as_risk_factor(stage, group_stages=True).tolist() == ["III-IV"] * 2 + ["I-II"] * 2
