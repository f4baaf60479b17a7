"""Features that show only where a patient came from must never look like a biomarker."""

import numpy as np
import pandas as pd
import pytest

import pylorus
from pylorus import PylorusError

pytestmark = pytest.mark.usefixtures("no_figures")


def cohort(sites=((100, 0.05), (100, 0.35), (100, 0.75)), signal=0.0, seed=0):
    """`sites` are (patients, prevalence). The features, and the hazard, rise with the site."""
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sites)), [size for size, _ in sites])
    positive = np.concatenate([np.arange(size) < size * share for size, share in sites])
    level = signal * positive if signal else site
    table = pd.DataFrame(level[:, None] + random.normal(size=(len(site), 6))).add_prefix("f")
    return table.assign(
        patient=[f"P{number}" for number in range(len(site))],
        site=[f"S{each}" for each in site],
        ebv=np.where(positive, "positive", "negative"),
        days=random.exponential(1000 * np.exp(-1.0 * site)),
        died=1,
        part=np.where(random.random(len(site)) < 0.5, "test", "development"),
    )


def train(table, output, target="ebv", **options):
    return pylorus.train(table, target, output, **{"covariates": "f*"} | options)


def leading(run, design="cross_validation", target="ebv"):
    return run.metrics["targets"][target][design]["models"]["auto"]


def mostly_blank(table):
    return table.assign(site=table["site"].mask(np.arange(len(table)) % 5 < 3))


@pytest.mark.parametrize(
    "recorded",
    [
        mostly_blank,
        lambda table: table.assign(site=table["site"].where(table["site"] == "S1")),
        lambda table: table.rename(columns={"site": "scanner"}),
        lambda table: table.rename(columns={"site": "Hospital name"}),
        lambda table: table.rename(columns={"site": "scanner"}).assign(site=[*"AB"] * 150),
    ],
)
def test_however_the_place_is_recorded_it_is_not_credited(recorded, tmp_path):
    found = leading(train(recorded(cohort()), tmp_path))
    assert not found["better_than_chance"] and found["auc"]["value"] < 0.65


def test_patients_with_no_site_are_counted_in_the_answer(tmp_path):
    summary = train(mostly_blank(cohort()), tmp_path).summary
    assert "It leaves out 180 patients whose site is not recorded" in summary
    assert "trained on other sites" not in summary


def test_a_test_cohort_is_compared_within_its_sites(tmp_path):
    outcome = {"time": "days", "event": "died"}
    cohort().to_csv(table := tmp_path / "cohort.csv", index=False)
    run = train(table, tmp_path / "run", test_where="part=test", cross_validate=False, **outcome)
    for target, measure in (("ebv", "auc"), ("days", "concordance")):
        found = leading(run, "test", target)
        assert not found["better_than_chance"] and found[f"{measure}_across_sites"]["low"] > 0.6
    assert leading(run, "test", "days")["log_rank"]["p"] > 0.05
    linked = pylorus.associate(run, output=tmp_path / "linked", target="days", **outcome)
    assert linked.metrics["survival"]["log_rank"]["p"] > 0.05


def test_new_sites_of_one_class_each_can_still_confirm_a_model(tmp_path):
    there = cohort([(10, share) for share in (0, 1) * 10], signal=1, seed=1)
    there = there.assign(site="new " + there["site"], patient="new " + there["patient"])
    run = train(cohort(signal=1), tmp_path, test=there, cross_validate=False)
    assert leading(run, "test")["better_than_chance"]
    assert "treats each site, not each patient, as one observation" in run.summary


def test_any_tables_score_is_tested_within_sites_and_kept_as_it_is(tmp_path):
    table = cohort()
    linked = pylorus.associate(table, "f0", tmp_path, against="ebv,f1", time="days", event="died")
    assert (linked.tables["columns"]["p"] > 0.01).all() and linked.tables["cox"]["p"].min() > 0.01
    assert linked.tables["scores"]["f0"].tolist() == pytest.approx(table["f0"].tolist())


def test_what_differs_only_between_sites_cannot_be_tested(tmp_path):
    cohort([(12, share) for share in (0, 1) * 5]).to_csv(table := tmp_path / "c.csv", index=False)
    with pytest.raises(
        PylorusError, match="does not vary among patients of the same fold and site"
    ):
        pylorus.associate(train(table, tmp_path / "run"), output=tmp_path / "out", against="ebv")


def test_a_cut_parts_the_scores_that_the_user_has_seen(tmp_path):
    cohort(signal=0.5).to_csv(table := tmp_path / "c.csv", index=False)
    run = train(table, tmp_path / "run")
    linked = pylorus.associate(run, output=tmp_path / "out", time="days", event="died", cut=0.5)
    high = linked.tables["kaplan_meier"].query("group == 'high'")["at_risk"].max()
    assert high == (run.predictions["prob_positive"] > 0.5).sum()


def test_probabilities_that_miss_a_held_out_sites_case_mix_are_said_to(tmp_path):
    run = train(cohort([(240, 0.08), (60, 0.5)], signal=0.6), tmp_path, repeats=3)
    assert "where 17% were positive. Each fold's model took its case mix" in run.summary
    assert run.metrics["targets"]["ebv"]["design"]["repeats"] == 1


def test_a_class_that_has_a_site_to_itself_is_named(tmp_path):
    table = cohort(signal=0.6)
    table.loc[table["site"] == "S0", "ebv"] = "other"
    table["ebv"] = table["ebv"].map({"negative": "a", "positive": "b", "other": "c"})
    assert "That leaves out 'c'" in train(table, tmp_path).summary


def test_a_model_of_the_site_gets_patient_folds(tmp_path):
    run = train(cohort(signal=0.6), tmp_path, covariates="f*,site")
    assert run.metrics["targets"]["ebv"]["design"]["split"] == "patient"
    assert run.predictions["unusual"].mean() < 0.05


def test_folds_that_only_mark_a_test_set_are_refused(tmp_path):
    table = cohort().assign(fold=["train", "test"] * 150)
    with pytest.raises(PylorusError, match="--test-where fold=test"):
        train(table, tmp_path)
