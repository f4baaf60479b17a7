"""`validate`: equal to `train --test`, strict about labels and patients, and honest in recalibrating."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort, write_bag
from scipy.special import expit

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.slides.features import read_features
from pylorus.viewer.cases import find_models, list_cases
from pylorus.viewer.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures_in_module")
QUICK = {"folds": 2, "config": {"auto": {"use_attention": False}}}


def hospital(seed, patients, prevalence, signal=1.5, shift=0.0):
    random = np.random.default_rng(seed)
    ebv = np.arange(patients) < round(prevalence * patients)
    marker = random.normal(size=patients) + signal * ebv + shift
    return pd.DataFrame(
        {"patient": [f"H{seed}-{n}" for n in range(patients)], "marker": marker}
        | {"ebv": np.where(ebv, "positive", "negative")}
    )


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def recalibration(result, target="ebv"):
    return result.metrics["targets"][target]["recalibration"]["auto"]


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    home, away = (feature_cohort(folder / str(seed), 30, seed=seed) for seed in (0, 1))
    home["site"], away["site"] = np.repeat(["A", "B"], 15), np.repeat(["B", "C"], 15)
    asked = {"time": "days", "event": "died", "covariates": "age", "test": away}
    return home, away, pylorus.train(home, "ebv", folder / "run", **asked, **QUICK)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markers")
    return pylorus.train(hospital(0, 400, 0.4), "ebv", folder, covariates="marker", folds=2)


def test_it_equals_the_test_cohort_of_train(bags, tmp_path):
    _, away, trained = bags
    result = pylorus.validate(trained, away, tmp_path)
    for target in ("ebv", "days"):
        ours, theirs = (
            each.predictions.query(f"fold == 'test' and target == '{target}'")
            .dropna(axis=1, how="all")
            .reset_index(drop=True)
            for each in (result, trained)
        )
        pd.testing.assert_frame_equal(
            ours, theirs, check_exact=True, check_like=True, check_dtype=False
        )
        ours, theirs = (
            json.loads((each.output / "metrics.json").read_bytes())["targets"][target]
            for each in (result, trained)
        )
        assert ours["test"] == theirs["test"]
    development = ours["beside_development"]["auto"]["development"]["figures"]["concordance"]
    held_out = theirs["cross_validation"]["models"]["auto"]["concordance"]
    assert development == pytest.approx(held_out, abs=1e-4)


def test_labels_are_read_as_the_models_classes_or_refused(run, tmp_path):
    rows = hospital(1, 40, 0.3)
    spelt = rows.assign(EBER=rows["ebv"].map({"positive": "Pos", "negative": "neg"}))
    result = pylorus.validate(run, spelt.drop(columns="ebv"), tmp_path, truth="eber")
    assert result.predictions["truth"].tolist() == rows["ebv"].tolist()
    for table, options, message in [
        (rows.replace({"ebv": {"negative": "weak"}}), {}, "'weak', which is not one of"),
        (rows.drop(columns="ebv"), {}, "name that column with --truth"),
        (rows.assign(ebv=None), {}, "has no value for 'ebv'"),
        (rows.drop(columns="marker"), {}, "also needs the column 'marker'"),
        (hospital(0, 400, 0.4), {}, "learnt from all of these patients"),
        ([rows, rows], {"recalibrate": True}, "give one cohort"),
        (rows, {"stain": "macenko"}, "reads no slides through a stain normaliser"),
        (rows, {"event": "died"}, "this is not one"),
    ]:
        with pytest.raises(PylorusError, match=message):
            pylorus.validate(run, table, tmp_path / "refused", **options)
    for output in (run.output, run.models["ebv-auto"]):
        with pytest.raises(PylorusError, match="Choose another"):
            pylorus.validate(run, rows, output)


def test_training_patients_are_left_out_and_a_lone_model_says_that_it_cannot(bags, tmp_path):
    home, away, trained = bags
    mixed = pd.concat([away, home[:2], home[2:3].assign(patient="renamed")])
    result = pylorus.validate(trained, mixed, tmp_path / "out", target="ebv")
    assert result.predictions["patient"].tolist() == away["patient"].tolist()
    assert len(result.excluded) == 3 and "leave out 3 rows" in result.summary
    lone = shutil.copytree(trained.models["ebv-auto"], tmp_path / "lone")
    result = pylorus.validate(lone, away, tmp_path / "alone")
    assert "could not be recognised" in result.summary
    assert "In development, auto had AUC" in result.summary


def test_several_cohorts_are_reported_apart_and_open_in_evaluate_and_view(bags, tmp_path):
    _, away, trained = bags
    paths = [
        write_bag(tmp_path / path.name, read_features(path).values + 4) for path in away["features"]
    ]
    away.to_csv(first := tmp_path / "aperio.csv", index=False)
    away.assign(features=paths, age=away["age"] + 30).to_csv(second := tmp_path / "leica.csv")
    result = pylorus.validate(trained, [first, second], tmp_path / "out", target="ebv")
    found = result.metrics["targets"]["ebv"]
    expected = trained.metrics["targets"]["ebv"]["test"]["models"]["auto"]["auc"]
    assert found["test:aperio"]["models"]["auto"]["auc"] == expected
    near, far = found["shift"]["auto"].values()
    assert near["images"] < 0.5 < far["images"]
    assert abs(near["covariates"]["age"]) < 0.5 < far["covariates"]["age"]
    assert "'leica' differs markedly from the training data in the images, age" in result.summary
    calls = result.predictions.groupby("test_cohort")["predicted"].agg(list).map(np.array)
    (agreement,) = found["agreement"]
    assert agreement["same_call"]["value"] == (calls["aperio"] == calls["leica"]).mean() < 1
    assert "ebv-forest" in " ".join(path.name for path in (result.output / "figures").iterdir())

    again = pylorus.evaluate(result, "truth", "prob_positive", tmp_path / "again")
    (evaluated,) = again.metrics["targets"]["ebv"]["test:aperio"]["models"].values()
    assert evaluated["auc"] == expected
    folder = Folder(result.output)
    (model,) = find_models(folder)
    listed = list_cases(folder, model)["cases"]
    assert len(listed) == 60 and all(len(case["sources"]) == 1 for case in listed)
    assert folder.sources[listed[-1]["sources"][0]].files["features"] == paths[-1]


def test_two_scanners_in_one_cohort_are_compared(bags, tmp_path):
    _, away, trained = bags
    paths = [
        write_bag(tmp_path / f"b-{path.name}", read_features(path).values + 0.01)
        for path in away["features"][:10]
    ]
    both = pd.concat([away.assign(scanner="A"), away[:10].assign(scanner="B", features=paths)])
    result = pylorus.validate(trained, both, tmp_path / "out", target="ebv")
    (found,) = result.metrics["targets"]["ebv"]["agreement"]
    assert (found["first"], found["second"], found["patients"]) == ("A", "B", 10)
    assert 0.99 < found["icc"] < 1


@pytest.mark.parametrize("signal", [1.5, 0], ids=["signal", "noise"])
def test_recalibration_suits_a_hospital_with_a_fifth_of_the_prevalence(run, signal, tmp_path):
    original, rows = files_of(run.output), hospital(1, 500, 0.08, signal)
    result = pylorus.validate(run, rows, tmp_path / "adapted", recalibrate=True)
    assert files_of(run.output) == original
    assert result.predictions["prob_positive"].mean() > 0.2  # These stay the frozen model's.
    later = pd.concat([hospital(2, 2000, 0.08, signal), rows[:1]])
    predicted = pylorus.predict(result, later, tmp_path / "later").predictions
    assert predicted["prob_positive"].mean() == pytest.approx(0.08, abs=0.02)
    assert predicted["seen_in_training"].tolist() == [False] * 2000 + [True]
    found = recalibration(result)
    assert found["after"]["mean_probability"] == pytest.approx(0.08, abs=0.02)
    assert ("slope" in found["updated"]) == (signal == 0)
    # Nothing is gained from noise: the best Brier score there is that of the prevalence.
    assert (found["after"]["brier"]["value"] < 0.08 * 0.92 - 0.002) == (signal > 0)
    card = json.loads((result.models["ebv-auto"] / "model.json").read_bytes())
    assert [(each["patients"], each["events"]) for each in card["recalibrations"]] == [(500, 40)]


def test_few_events_change_only_the_intercept_and_fewer_change_nothing(run, tmp_path):
    source = run
    for seed in (3, 4):  # The second adapts a model that is adapted already.
        rows = hospital(seed, 100, 0.1, shift=seed - 3)
        source = pylorus.validate(source, rows, tmp_path / str(seed), recalibrate=True)
        assert recalibration(source)["updated"] == ["intercept"]
        after = pylorus.predict(source, rows, tmp_path / f"after-{seed}").predictions
        assert after["prob_positive"].mean() == pytest.approx(0.1, abs=1e-3)
        calls = ["predicted", "ruled_out"]
        assert after[calls].to_numpy().tolist() == source.predictions[calls].to_numpy().tolist()
    result = pylorus.validate(run, hospital(5, 100, 0.04), tmp_path / "none", recalibrate=True)
    assert "was not recalibrated" in result.summary
    cards = (each.models["ebv-auto"] / "model.json" for each in (run, result))
    original, copy = (json.loads(path.read_bytes()) | {"checksum": ""} for path in cards)
    assert copy == original


def test_a_patients_own_label_does_not_shape_their_recalibrated_score(run, tmp_path):
    rows = hospital(6, 120, 0.3)
    pylorus.validate(run, rows, tmp_path, recalibrate=True)
    held = pd.read_csv(tmp_path / "recalibrated.csv").query("part == 1")
    others = rows[~rows["patient"].isin(held["patient"])]
    without = pylorus.validate(run, others, tmp_path / "without", recalibrate=True)
    found = pylorus.predict(without, rows.drop(others.index), tmp_path / "held").predictions
    assert found["prob_positive"].tolist() == pytest.approx(
        held["prob_positive"].tolist(), abs=1e-5
    )


def test_risk_groups_and_several_classes_are_recalibrated(tmp_path):
    def cohort(seed, shift):
        rows, random = hospital(seed, 240, 0.5, shift=shift), np.random.default_rng(seed + 99)
        grade = random.binomial(2, expit(rows["marker"] - shift - 0.75))
        days = random.exponential(500 * np.exp(-rows["marker"]))
        return rows.assign(grade=np.take(["G1", "G2", "G3"], grade), days=days, died=1)

    asked = {"time": "days", "event": "died", "covariates": "marker", "folds": 2}
    trained, rows = pylorus.train(cohort(0, 0), "grade", tmp_path / "run", **asked), cohort(1, 1.5)
    result = pylorus.validate(trained, rows, tmp_path / "adapted", recalibrate=True)
    found = recalibration(result, "days")
    assert found["before"]["high_risk"] > 0.8
    assert found["after"]["high_risk"] == pytest.approx(0.5, abs=0.05)
    graded = pylorus.predict(result, rows, tmp_path / "new", target="grade").predictions
    assert graded["prob_G3"].mean() == pytest.approx((rows["grade"] == "G3").mean(), abs=1e-3)
