"""Several test cohorts in one run, and the card that the model then carries."""

import json
import shutil

import pandas as pd
import pytest
from feature_cohort import feature_cohort
from typer.testing import CliRunner

import pylorus
from pylorus.cli.main import app
from pylorus.core.errors import PylorusError
from pylorus.learn.card_facts import Recalibration, shown, shown_counts
from pylorus.learn.model_folder import ModelCard
from pylorus.report.model_card import write_model

QUICK = {"config": {"auto": {"use_attention": False}}, "cross_validate": False}
# Braces must stay text in a sentence.
NAMES = ["Oslo{0}", "Lima", "site=Seoul"]

pytestmark = pytest.mark.usefixtures("no_figures_in_module")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    own, oslo, lima = (
        feature_cohort(folder / "bags", patients, signal=2, tool="stamp", seed=seed)
        for seed, patients in enumerate([44, 20, 8])
    )
    own["site"] = ["Wittenberg"] * 32 + ["Seoul"] * 12
    own["scanner"] = ["Zeiss of Dr Faust"] * 2 + ["Aperio SS7654"] * 42
    own.to_csv(folder / "own.csv", index=False)
    oslo.to_csv(folder / "Oslo{0}.csv", index=False)
    lima[["patient", "features"]].to_csv(folder / "Lima.csv", index=False)
    lima.drop(columns="features").to_csv(folder / "clinical.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder, no_figures_in_module):
    return pylorus.train(
        folder / "own.csv",
        "ebv",
        folder / "run",
        test=[folder / "Oslo{0}.csv", folder / "Lima.csv"],
        test_clinical=[None, folder / "clinical.csv"],
        test_where="site=Seoul",
        **QUICK,
    )


def test_each_cohort_is_scored_as_if_it_were_the_only_one(run, folder):
    own = pd.read_csv(folder / "own.csv").query("site != 'Seoul'")
    alone = pylorus.train(own, "ebv", folder / "alone", test=folder / "Oslo{0}.csv", **QUICK)
    assert "test_cohort" not in alone.predictions
    assert run.predictions["test_cohort"].value_counts()[NAMES].tolist() == [20, 8, 12]
    oslo = run.predictions[run.predictions["test_cohort"] == NAMES[0]]
    assert oslo["prob_positive"].tolist() == alone.predictions["prob_positive"].tolist()
    several, one = (each.metrics["targets"]["ebv"] for each in (run, alone))
    assert "test" not in several
    assert (
        several[f"test:{NAMES[0]}"]["models"]["auto"]["auc"] == one["test"]["models"]["auto"]["auc"]
    )
    assert "In the test cohort 'Oslo{0}' of 20 patients" in run.summary


def test_evaluate_and_associate_keep_the_cohorts_apart(run, folder):
    again = pylorus.evaluate(run, "truth", "prob_positive", folder / "evaluated")
    for name in NAMES:
        ours, theirs = (
            next(iter(each.metrics["targets"]["ebv"][f"test:{name}"]["models"].values()))["auc"]
            for each in (run, again)
        )
        assert theirs == pytest.approx(ours)
    associated = pylorus.associate(run, against="age", output=folder / "associated")
    assert "compared only with others of that cohort" in associated.report.read_text()
    assert [(row["column"], row["n"]) for row in associated.metrics["columns"]] == [("age", 40)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--test Oslo{0}.csv --test Lima.csv --test-clinical clinical.csv", "cannot be paired"),
        ("--test Lima.csv --test-files bags --test-files bags", "cannot be paired"),
        ("--test-where site=Seoul --test-files bags", "given with --test"),
        ("--test Lima.csv --test Lima.csv", "given twice"),
        ("--test Lima.csv --test own.csv", "Training and the test cohort 'own' share patients"),
        ("--test Lima.csv --test clinical.csv", "'Lima' and 'clinical' share patients"),
        ("--test Oslo{0}.csv --test copy.csv --test-files - --test-files -", "or a copy of it"),
    ],
)
def test_unclear_or_overlapping_cohorts_are_refused(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    shutil.copy("bags/P0-001.h5", "bags/other.h5")
    (folder / "copy.csv").write_text("patient,features,ebv\nother,bags/other.h5,positive\n")
    command = ["train", "own.csv", "--target", "ebv", "-o", "refused", *arguments.split()]
    with pytest.raises(PylorusError, match=message):
        CliRunner().invoke(app, command, catch_exceptions=False)


def test_the_card_has_the_report_s_figures_and_names_nobody(run, folder):
    model = run.models["ebv-auto"]
    card = ModelCard.read(model)
    assert card.trained_on.outcomes == {"negative": 16, "positive": 16}
    assert (card.trained_on.sites, card.trained_on.scanners) == (1, 2)
    assert card.trained_on.scanner_makers == ("Aperio",)
    assert [(each.name, each.saw_tcga) for each in card.encoders] == [("uni", False)]
    oslo, lima, _ = card.performance
    reported = run.metrics["targets"]["ebv"][f"test:{NAMES[0]}"]["models"]["auto"]
    saved = reported["operating_points"]["rule_out"]["tests_saved"]
    assert oslo.figures["auc"].model_dump() == pytest.approx(reported["auc"], abs=1e-4)
    assert oslo.figures["rule_out_tests_saved"].model_dump() == pytest.approx(saved, abs=1e-4)
    assert lima.cohort.outcomes == {"negative": None, "positive": None}
    assert list(lima.figures) == ["auc"]
    text = (model / "model.json").read_text() + (model / "card.html").read_text()
    private = "P0-0", "P1-0", "Oslo", "Lima", "Seoul", "Wittenberg", "Faust", "SS7654", folder.name
    assert [word for word in private if word in text] == []


def test_predict_opens_with_the_card_and_its_recalibrations(run, folder):
    model = shutil.copytree(run.models["ebv-auto"], folder / "copied")
    entry = Recalibration(date="2027-03-01", patients=90, events=12, updated=("intercept", "slope"))
    write_model(model, ModelCard.read(model).model_copy(update={"recalibrations": (entry,)}))
    assert json.loads((model / "model.json").read_text())["recalibrations"][0]["events"] == 12
    (model / "card.html").unlink()  # The page is for readers, and the model works without it.
    page = pylorus.predict(
        model, folder / "bags/P2-000.h5", folder / "predicted"
    ).report.read_text()
    first = page.split("<section")[1]
    assert "Model card: copied" in first
    assert "90 patients with 12 events were used to update its intercept and slope" in first
    assert "measured before the model was recalibrated" in first


def test_a_small_count_cannot_be_worked_out_from_the_others():
    assert shown_counts({"a": 50, "b": 2, "c": 9}) == {"a": 50, "b": None, "c": None}
    assert shown_counts({"a": 50, "b": 5, "c": 0}) == {"a": 50, "b": 5, "c": 0}
    assert [shown(events, 20) for events in (4, 5, 16)] == [None, 5, None]
