from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pylorus.core.errors import PylorusError
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.folds import held_out_together, inner_folds, make_folds
from pylorus.learn.model import Fit, Prediction
from pylorus.learn.outcomes import Target
from pylorus.learn.validation import Learner, validate


def cases_of(truth, patients=None, **columns):
    ids = [f"r{n}" for n in range(len(truth))]
    rows = pd.DataFrame({"id": ids, "patient": patients or ids, **columns})
    return Cases.per("row", Target(name="y", classes=tuple(sorted(set(truth)))), rows).assign(
        truth=truth
    )


@given(st.integers(0, 999), st.integers(2, 5), st.integers(5, 12))
def test_patient_folds_are_stratified_and_never_split_a_patient(seed, count, positives):
    truth = ["pos"] * positives + ["neg"] * 30
    cases = cases_of(truth * 2, [f"p{n}" for n in range(len(truth))] * 2)
    table = make_folds(cases, count, seed=seed).assign(cases).table
    assert table.groupby("patient")["fold"].nunique().max() == 1
    by_fold = pd.crosstab(table["fold"], table["truth"]) // 2
    assert len(by_fold) == count and (by_fold.max() - by_fold.min()).max() <= 1


def at_sites(*sites):
    """Each site is given as its name, its negatives and its positives."""
    truth = [label for _, no, yes in sites for label in ["neg"] * no + ["pos"] * yes]
    return cases_of(truth, site=[name for name, no, yes in sites for _ in range(no + yes)])


def splits_a_site(cases, fold):
    return pd.Series(fold).groupby(cases.values(["site"])["site"]).nunique().max() > 1


@pytest.mark.parametrize(
    ("sites", "count"),
    [
        ([(f"s{n}", 5, 5) for n in range(6)], 5),
        ([("a", 90, 10), ("b", 40, 60)], 2),
        ([*((name, 50, 50) for name in "abcd"), (None, 1, 0)], 4),
        ([("a", 50, 0), ("b", 30, 20), ("c", 30, 20)], 2),
    ],
)
def test_sites_are_held_out_in_as_many_folds_as_the_classes_allow(sites, count):
    folds = make_folds(cases := at_sites(*sites))
    table = folds.assign(cases).table
    assert folds.split == "site" and not splits_a_site(cases, table["fold"])
    assert table.groupby("fold")["truth"].nunique().tolist() == [2] * count


@pytest.mark.parametrize(
    "sites",
    [
        [("a", 50, 0), ("b", 30, 20)],
        [("a", 200, 100), ("b", 6, 6)],
        [("a", 20, 20), (None, 50, 50)],  # The blanks may be from that same site.
    ],
)
def test_sites_are_not_held_out_where_too_little_would_be_left_to_learn_from(sites):
    assert make_folds(at_sites(*sites)).split == "patient"
    with pytest.raises(PylorusError, match="--split patient"):
        make_folds(at_sites(*sites), split="site")


@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_inner_folds_hold_out_sites_too(count):
    cases = at_sites(*((f"s{n}", 10, 5) for n in range(12)))
    dealt = make_folds(cases, count).assign(cases)
    for training in (dealt, dealt.subset((dealt.table["fold"] != "1").to_numpy())):
        inner = inner_folds(training)
        assert len(inner) >= 3 and not splits_a_site(training, np.argmax(inner, axis=0))
        assert len(set(held_out_together(training, inner))) == training.rows["site"].nunique()


def test_folds_do_not_depend_on_the_order_of_rows():
    cases = cases_of(["neg", "pos"] * 10)
    backwards = Cases.of(cases.target, cases.table[::-1], cases.rows[::-1], "row")
    assert make_folds(cases) == make_folds(backwards)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (cases_of(["neg"] * 9 + ["pos"] * 3), "3 patients with 'pos', fewer than the 5 folds"),
        (cases_of(["neg", "pos"], ["a", "a"], fold=["1", "2"]), "two folds: a"),
        (cases_of(["neg", "pos"], fold=["1", None]), "empty for r1"),
    ],
)
def test_impossible_folds_are_named(cases, message):
    with pytest.raises(PylorusError, match=message):
        make_folds(cases)


def test_inner_folds_partition_the_cases_when_outer_folds_are_too_few():
    masks = inner_folds(cases_of(["neg", "pos"] * 10).assign(fold="1"))
    assert len(masks) == 4 and (np.sum(masks, axis=0) == 1).all()


class Spy(Learner):
    def fit(self, cases, store):
        seen = set(cases.patients)
        assert set(cases.first_fold_rows()["patient"]) <= seen

        def predict(new, store):
            assert "truth" not in new.table and not seen & set(new.patients)
            scores = pd.DataFrame({"prob_neg": [0.4] * len(new), "prob_pos": 0.6})
            return Prediction(scores, {"seen": new.table[["id"]]})

        return Fit(SimpleNamespace(predict=predict))


def test_each_case_is_scored_once_a_repeat_by_a_model_that_never_saw_it():
    cases = cases_of(["neg", "pos"] * 10)
    found = validate(Spy(), cases, make_folds(cases, repeats=2), None, Store({}))
    assert found.predictions.groupby("id")["repeat"].agg(list).tolist() == [[1, 2]] * 20
    assert (
        found.tables["seen"].to_numpy().tolist()
        == found.predictions[["id", "fold"]].to_numpy().tolist()
    )


def test_a_failed_slide_does_not_change_the_rows_that_a_stain_is_fitted_to():
    cases = cases_of([*"ab"] * 3).assign(fold=[*"111222"]).without_inputs({"r0", "r4"})
    assert cases.first_fold_rows()["id"].tolist() == ["r0", "r1", "r2"]
    assert cases.subset(cases.table["fold"] == "2").first_fold_rows()["id"].tolist() == [
        "r3",
        "r4",
        "r5",
    ]
