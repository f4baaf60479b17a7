import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort, write_bag
from sklearn.metrics import roc_auc_score

import pylorus
from pylorus import PylorusError
from pylorus.stats.survival import concordance

QUICK = {"auto": {"use_attention": False}}
pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return feature_cohort(tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    return feature_cohort(tmp_path_factory.mktemp("external"), 12, seed=1)


@pytest.fixture(scope="module")
def run(cohort, external, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    return pylorus.train(cohort, "EBV", output, method="auto,attention", folds=2, test=external)


def test_both_methods_find_a_focal_signal_on_shared_folds(run):
    reported = run.metrics["targets"]["ebv"]["cross_validation"]["models"]
    found = pd.read_csv(run.output / "predictions.csv").query("fold != 'test'")
    assert found.groupby("id")["fold"].nunique().max() == 1
    assert list(found)[:10] == [
        *("id", "patient", "target", "method", "stain", "fold", "truth", "predicted"),
        *("prob_negative", "prob_positive"),
    ]
    for method, rows in found.groupby("method"):
        folds = rows.groupby("fold")
        auc = np.mean([roc_auc_score(own["truth"], own["prob_positive"]) for _, own in folds])
        assert auc > 0.9 and reported[method]["auc"]["value"] == pytest.approx(auc)


def test_a_stored_model_repeats_its_test_scores_and_maps_the_signal(run, external, tmp_path):
    predicted = pylorus.predict(run, external[:2], tmp_path).predictions.set_index(["method", "id"])
    tested = (
        run.predictions.query("fold == 'test'").set_index(["method", "id"]).loc[predicted.index]
    )
    assert predicted["prob_positive"].tolist() == pytest.approx(tested["prob_positive"].tolist())
    assert (
        predicted["predicted"].tolist()
        == tested["predicted"].tolist()
        == ["negative", "positive"] * 2
    )
    for model, column in (("ebv-auto", "pull"), ("ebv-attention", "attention")):
        tiles = pd.read_csv(tmp_path / model / "P1-001/tiles.csv")
        assert tiles[column][:6].mean() > tiles[column][6:].quantile(0.9)


def test_a_model_folder_names_no_patient_and_holds_no_pickle(run):
    files = list(run.models["ebv-auto"].iterdir())
    assert sorted(path.name for path in files) == ["card.html", "model.json", "weights.safetensors"]
    assert not any(b"P0-0" in path.read_bytes() for path in files)


def test_predict_flags_odd_inputs_and_refuses_other_features(run, tmp_path):
    random = np.random.default_rng(0)
    write_bag(tmp_path / "odd.h5", random.normal(9, size=(30, 8)))
    write_bag(tmp_path / "stamp.h5", random.normal(size=(30, 8)), "stamp")
    result = pylorus.predict(run, tmp_path, tmp_path / "out", method="auto")
    assert result.predictions[["id", "unusual"]].values.tolist() == [["odd", True]]
    (failure,) = result.excluded
    assert "from uni in STAMP" in failure.reason and "an unrecorded encoder" in failure.reason
    assert result.exit_status == 1


@pytest.mark.parametrize(("damage", "message"), [("newer", "Upgrade"), ("cut", "damaged")])
def test_newer_and_damaged_models_are_refused(run, external, tmp_path, damage, message):
    model = shutil.copytree(run.models["ebv-auto"], tmp_path / "model")
    if damage == "newer":
        (model / "model.json").write_text(json.dumps({"format_version": 99}))
    else:
        (model / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(PylorusError, match=message):
        pylorus.predict(model, external, tmp_path / "out")


def test_a_folds_own_labels_do_not_change_its_predictions(cohort, tmp_path):
    given = cohort.assign(fold=[f"f{n // 2 % 3}" for n in range(len(cohort))])
    changed = given.assign(ebv=given["ebv"].mask(given["fold"] == "f0", "positive"))
    config = {"auto": {"attention": {"epochs": 2}}}
    before, after = (
        pylorus.train(table, "ebv", tmp_path, covariates="age", config=config).predictions
        for table in (given, changed)
    )
    own = before["fold"] == "f0"
    pd.testing.assert_frame_equal(
        before[own].drop(columns="truth"), after[own].drop(columns="truth")
    )
    assert not np.allclose(before["prob_positive"][~own], after["prob_positive"][~own])
    assert (tmp_path / "earlier/1/predictions.csv").exists()


def test_classes_and_survival_are_learnt_in_one_call(cohort, tmp_path):
    found = pylorus.train(
        cohort, "grade", tmp_path, time="days", event="died", config=QUICK
    ).predictions
    grade, days = (found[found["target"] == name] for name in ("grade", "days"))
    assert (grade["predicted"] == grade["truth"]).all()
    time, event, risk = days[["time", "event", "risk"]].to_numpy(float).T
    assert concordance(time, event == 1, risk).value > 0.6  # The planted groups give about 0.7.
    assert 0.3 < (days["risk_group"] == "high").mean() < 0.7


def test_covariates_alone_train_and_predict(cohort, tmp_path):
    table = cohort.drop(columns="features")
    run = pylorus.train(table, "ebv", tmp_path / "run", covariates="a*")
    new = pd.DataFrame({"patient": ["young", "old"], "AGE": [45, 75]})
    called = pylorus.predict(run, new, tmp_path / "new").predictions["predicted"]
    assert called.tolist() == ["negative", "positive"]


def test_every_row_is_counted_or_excluded_and_noise_is_called_noise(tmp_path, cli):
    table = feature_cohort(tmp_path, signal=0)
    table.loc[0, "ebv"] = None
    table["features"][1].unlink()
    write_bag(table["features"][2], np.full((3, 8), np.nan))
    table.to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "quick.toml").write_text("[auto]\nuse_attention = false")
    done = cli("train", tmp_path / "cohort.csv", "--target", "ebv", "-o", tmp_path / "run",
               "--config", tmp_path / "quick.toml")  # fmt: skip
    assert done.status == 1 and "chance" in done.text
    assert set(pd.read_csv(tmp_path / "run/excluded.csv")["id"]) == {"P0-000", "P0-001", "P0-002"}
    counted = json.loads((tmp_path / "run/metrics.json").read_text())["counted"]
    assert (counted["given"], counted["counted"], counted["left_out"]) == (40, 37, 3)


def test_features_of_two_kinds_are_refused(cohort, tmp_path):
    odd = write_bag(tmp_path / "odd.h5", np.ones((4, 5)))
    with pytest.raises(PylorusError, match=r"have 8 features .* odd has 5 features"):
        pylorus.train(
            cohort.assign(features=[odd, *cohort["features"][1:]]), "ebv", tmp_path / "run"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "evb"}, "Did you mean 'ebv'"),
        ({"target": None}, "Say what to predict"),
        ({"method": "atention"}, "Did you mean 'attention'"),
        ({"config": {"attention": {"epoch": 3}}}, "Did you mean 'epochs'"),
        ({"config": {"tiles": {"epochs": 3}}}, r"No method of this run reads .*\[tiles\]"),
        ({"encodr": "x"}, "Did you mean 'encoder'"),
        ({"encoder": "resnet18"}, "has ready features"),
        ({"folds": 21}, "fewer than the 21 folds"),
        ({"covariates": "ebv"}, "cannot be a covariate"),
        ({"test_where": "grade=G7"}, "no row whose grade is 'G7'"),
        ({"time": "days"}, "both --time and --event"),
    ],
)
def test_mistakes_are_named_and_write_nothing(cohort, tmp_path, options, message):
    with pytest.raises(PylorusError, match=message):
        pylorus.train(cohort, **{"target": "ebv", "output": tmp_path} | options)
    assert not list(tmp_path.iterdir())


def test_patients_shared_with_the_test_cohort_are_refused(cohort, external, tmp_path):
    test = external.assign(patient=["p0-003", *external["patient"][1:]])
    with pytest.raises(PylorusError, match=r"share patients.*p0-003"):
        pylorus.train(cohort, "ebv", tmp_path, test=test)


def quick_run(table, output, target="ebv", **options):
    return pylorus.train(table, target, output, folds=2, config=QUICK, **options)


@pytest.fixture
def pairs(cohort):
    """Two rows for each of 20 patients."""
    return cohort.assign(patient=[f"Q{number % 20}" for number in range(40)])


def test_faults_in_columns_that_no_model_uses_do_not_cost_the_run(cohort, tmp_path):
    samples = pd.DataFrame({"patient": [*cohort["patient"]] * 2, "block": ["a"] * 40 + ["b"] * 40})
    run = quick_run(
        cohort.assign(wbc="5,200"), tmp_path, clinical=samples, describe="wbc,block,days"
    )
    assert set(run.metrics["targets"]["ebv"]["characteristics"]) == {"grade", "age", "days"}


def test_a_clinical_column_named_ct_leaves_predictions_per_patient(pairs, tmp_path):
    run = quick_run(pairs.assign(CT=["yes", "no"] * 20), tmp_path, covariates="ct (table)")
    assert run.predictions["id"].tolist() == run.predictions["patient"].unique().tolist()


def test_each_lesion_of_a_table_of_features_counts_and_no_name_reaches_the_model(pairs, tmp_path):
    lesions = pairs.drop(columns="features").assign(name="Mrs " + pairs["patient"])
    run = quick_run(lesions, tmp_path / "run", covariates="age,name")
    assert len(run.predictions) == 40
    assert run.predictions.groupby("patient")["fold"].nunique().max() == 1
    assert "mrs" not in (run.models["ebv-auto"] / "model.json").read_text().lower()
    assert len(pylorus.predict(run, lesions, tmp_path / "new").predictions) == 40


def test_a_covariate_that_differs_between_a_patients_slides_is_refused(pairs, tmp_path):
    with pytest.raises(PylorusError, match="'age' has two values for one patient: Q0"):
        quick_run(pairs, tmp_path, covariates="age")


def test_numbered_sites_are_groups_and_a_fold_column_may_only_name_the_test_set(cohort, tmp_path):
    table = cohort.assign(site=[*"11223"] * 8, fold=["train"] * 30 + ["test"] * 10)
    run = quick_run(table, tmp_path, covariates="site", test_where="fold=test")
    assert (run.predictions["fold"] == "test").sum() == 10
    card = json.loads((run.models["ebv-auto"] / "model.json").read_text())
    assert card["state"]["predictors"]["covariates"]["categories"] == {"site": ["1", "2", "3"]}


def test_covariates_that_say_nothing_are_refused_or_at_chance(cohort, tmp_path):
    table = cohort.drop(columns="features").assign(blank=None, name=cohort["patient"])
    with pytest.raises(PylorusError, match="No row has a value for the covariates blank"):
        quick_run(table, tmp_path, covariates="blank")
    assert "no better than chance" in quick_run(table, tmp_path, covariates="name").summary


def test_a_test_cohort_with_no_labels_is_refused(cohort, external, tmp_path):
    with pytest.raises(PylorusError, match="test cohort has no value for 'ebv'"):
        quick_run(cohort, tmp_path, test=external.assign(ebv=None), cross_validate=False)


def test_the_default_method_finds_scans_in_a_folder(cohort, tmp_path):
    for patient in cohort["patient"]:
        for ending in (".nii.gz", "_mask.nii.gz"):
            (tmp_path / f"{patient}{ending}").touch()
    with pytest.raises(PylorusError, match=r"20 patients with .* fewer than the 21 folds"):
        pylorus.train(cohort[["patient", "ebv"]], "ebv", tmp_path / "run", files=tmp_path, folds=21)


def test_a_run_is_never_set_aside_by_a_command_that_reads_it(run, external):
    for attempt in (
        lambda: pylorus.predict(run.models["ebv-auto"], external, run.output),
        lambda: pylorus.evaluate(run.output / "predictions.csv", "truth", "prob_*", run.output),
        lambda: pylorus.associate(run, output=run.output, against="truth"),
    ):
        with pytest.raises(PylorusError, match="holds the results that this command reads"):
            attempt()


def test_a_tilde_in_the_output_is_the_home_folder(cohort, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    quick_run(cohort[["patient", "ebv", "age"]], "~/run", covariates="age")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_map_that_cannot_be_drawn_does_not_cost_the_predictions(run, tmp_path, capsys):
    with h5py.File(write_bag(tmp_path / "a.h5", np.ones((30, 8))), "r+") as file:
        file["coords"][:] -= 10_000
    result = pylorus.predict(run, tmp_path / "a.h5", tmp_path / "out", method="auto")
    assert result.predictions["prob_positive"].notna().tolist() == [True]
    assert "a has no map" in capsys.readouterr().err
