"""Synthetic lesions whose grade sets their brightness, but not their size."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from ct_files import phantom, save
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pylorus
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.ct import vit
from pylorus.learn.ct.predictors import Radiomics
from pylorus.learn.ensemble.evidence import Evidence, Problem
from pylorus.learn.ensemble.linear_heads import Lasso, Svm
from pylorus.learn.ensemble.weighing import stack
from pylorus.learn.folds import make_folds
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request
from pylorus.methods.base import Setup, find_method
from pylorus.report import style
from pylorus.report.ct import model_findings, nomogram_terms
from pylorus.report.nomogram import rulers

TINY = {"cube": {"size": 8, "margin_mm": 0}, "patch": 4, "width": 16, "depth": 1, "heads": 2}
TINY |= {"epochs": 15, "rate": 0.01}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder, random, made = tmp_path_factory.mktemp("ct"), np.random.default_rng(0), []
    for number in range(42):
        grade, radius = number % 3, random.uniform(6, 9)
        voxels, mask = phantom(radius, number, 40 + 70 * grade + number)
        if number % 5 == 0:
            mask[1::2] = False
        pixel = (0.7, 0.9)[number % 2]
        where = {"spacing": (pixel, pixel, 2.5)}
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"] = random.normal(number % 2, 0.5, (20, 8)).astype("float32")
        made.append(
            {
                "id": f"c{number}",
                "patient": f"p{number}",
                "ct": save(folder / f"c{number}.nrrd", voxels, **where),
                "mask": save(folder / f"m{number}.nrrd", mask, **where),
                "mask2": save(folder / f"r{number}.nrrd", mask | np.roll(mask, 1, 2), **where),
                "features": folder / f"{number}.h5" if number % 7 else None,
                "t_stage": ["pT2", "3", "T4a"][grade],
                "advanced": ["no", "yes"][grade == 2],
                "marker": str(number % 2),
                "age": 50.0 + 5 * grade + random.normal(0, 4),
                "hospital": "B" if number >= 36 else "A",
            }
        )
    return pd.DataFrame(made)


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    seen, train = [], vit.train_network

    def counted(settings, cubes, *others):
        seen.append(len(cubes))
        return train(settings, cubes, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vit, "train_network", counted)
        patch.setattr(style, "render", lambda figure: (b"<svg/>", b""))
        result = pylorus.train(
            rows.drop(columns="features"),
            "t_stage",
            tmp_path_factory.mktemp("run"),
            method="auto,ct-radiomics,ct-vit",
            folds=4,
            test_where="hospital=B",
            config={"ct-vit": TINY},
        )
    return result, seen


def fitted(rows, target, config, covariates=()):
    method = find_method("ct-radiomics")(
        Setup(covariates=covariates, config={"ct-radiomics": config})
    )
    (cases,), _ = method.tasks(rows, Request((target,)), store := Store({}))
    cases = make_folds(cases, 3).assign(cases)
    return cases, method.fit(cases, store), store


def test_each_method_finds_what_size_cannot(run):
    result, _ = run
    held_out = result.predictions.query("fold != 'test'")
    aucs = held_out.groupby("method").apply(
        lambda each: roc_auc_score(each["truth"] == "severe", each["prob_severe"])
    )
    assert aucs["ct-size"] < 0.7 < aucs["ct-radiomics"]
    assert aucs[["ct-vit", "ct-hybrid"]].min() > 0.9
    assert set(held_out["truth"]) == {"mild", "moderate", "severe"}


def test_methods_and_folds_share_their_networks(run):
    _, seen = run
    assert len(seen) == 6 + 4  # One for each pair of folds, and one for each fold.
    assert max(seen) < 36


def test_saved_models_repeat_their_test_predictions(run, rows, tmp_path):
    result, _ = run
    new = rows.query("hospital == 'B'")[["patient", "ct", "mask"]]
    again = pylorus.predict(result, new, tmp_path).predictions
    keys, columns = ["method", "id"], ["prob_mild", "prob_moderate", "prob_severe"]
    before = result.predictions.query("fold == 'test'").sort_values(keys)
    assert len(before) == 4 * 6
    np.testing.assert_allclose(again.sort_values(keys)[columns], before[columns], atol=1e-6)


def test_a_model_keeps_its_spacing_and_admits_to_patient_data(run):
    cards = {k: json.loads((v / "model.json").read_text()) for k, v in run[0].models.items()}
    assert [k for k, card in cards.items() if card["holds_patient_data"]] == [
        "t_stage-ct-radiomics"
    ]
    chosen = cards["t_stage-ct-hybrid"]["state"]["predictors"]["radiomics"]
    assert chosen["measure"]["params"]["setting"]["resampledPixelSpacing"] == [0.75] * 3
    assert chosen["reread"] == 36  # Not the test cohort's.
    assert "original_firstorder_Median" in chosen["names"]
    assert len(chosen["names"]) < chosen["measured"] == 753


def test_the_nomogram_reads_the_models_own_probabilities(rows):
    config = {"model": "lasso", "ring_mm": 3}
    cases, fit, store = fitted(rows.drop(columns="mask2"), "advanced", config, ("age",))
    names, evidence = fit.model.predictor(Radiomics).names, fit.model.evidence(cases, store)
    assert any(name.startswith("ring_") for name in names)
    terms, intercept = nomogram_terms(fit.model, evidence, 1)
    values = pd.DataFrame(evidence.blocks["radiomics"], columns=names).assign(age=rows["age"])
    predicted = fit.model.predict(cases, store).scores["prob_yes"]
    log_odds = intercept + sum(term.slope * values[term.name] for term in terms)
    np.testing.assert_allclose(expit(log_odds), predicted, atol=1e-9)

    def read(ruler, value):
        marks = np.array(ruler[2], float)
        return np.polyval(np.polyfit(marks, ruler[1], 1), value)

    _, *each, total, chance = rulers(terms, intercept, "yes")
    place = read(total, sum(read(ruler, values[ruler[0]]) for ruler in each))
    chances = np.array(chance[2], float)
    by_hand = np.polyval(np.polyfit(chance[1], np.log(chances / (1 - chances)), 1), place)
    np.testing.assert_allclose(expit(by_hand), predicted, atol=0.03)
    numbers = model_findings("m", fit.model, evidence).numbers()["targets"]["advanced"]["ct"]["m"]
    table = pd.DataFrame(numbers["coefficients"]).set_index("Feature")
    own, rest = table.loc["Intercept", "For yes"], table.drop(index="Intercept")
    from_table = own + ((values[rest.index] - rest["Mean"]) / rest["SD"]) @ rest["For yes"]
    np.testing.assert_allclose(expit(from_table), predicted, atol=1e-6)


def test_slides_join_ct_for_the_patients_who_have_both(rows, tmp_path, no_figures):
    config = {"ct-radiomics": {"model": "ridge", "slides": True}}
    how = {"method": "ct-radiomics", "folds": 3, "config": config, "test_where": "hospital=B"}
    run = pylorus.train(rows, "marker", tmp_path / "run", **how)
    scores, has = (
        run.predictions.query("method == 'ct-radiomics'").set_index("id"),
        rows["features"].notna(),
    )
    assert scores["with_slide"][rows["id"]].tolist() == has.tolist()
    paired = scores.loc[rows["id"][has]]
    assert roc_auc_score(paired["truth"], paired["prob_1"]) == 1
    new = pylorus.predict(run, rows[35:], tmp_path / "new", method="ct-radiomics").predictions
    assert new["with_slide"].tolist() == has[35:].tolist() and not has[35]
    np.testing.assert_allclose(new["prob_1"][1:], scores["prob_1"][rows["id"][36:]])


def test_3d_features_leave_out_key_slice_outlines(rows):
    method = find_method("ct-radiomics")(Setup(config={"ct-radiomics": {"slice": "all"}}))
    cases, store = Cases.per("row", Target(name="t"), rows[:2]), Store({})
    (failure,) = store.prepare(method.needs(cases, cases, store))
    assert (failure.id, "no 3D shape" in failure.reason) == ("c0", True)


def test_a_second_run_reads_no_scan(rows, tmp_path, monkeypatch, no_figures):
    how = {"method": "ct-radiomics", "folds": 3}
    first = pylorus.train(rows.drop(columns="features"), "advanced", tmp_path / "a", **how)
    monkeypatch.setattr("pylorus.ct.measures.read_lesions", None)
    again = pylorus.train(rows.drop(columns="features"), "advanced", tmp_path / "b", **how)
    pd.testing.assert_frame_equal(again.predictions, first.predictions)


def cases_with(labels):
    names = [f"p{number}" for number in range(len(labels))]
    rows = pd.DataFrame({"id": names, "patient": names})
    return Cases.per("row", Target(name="y", classes=("a", "b")), rows).assign(
        truth=np.take(["a", "b"], labels)
    )


def table(seed=0):
    random = np.random.default_rng(seed)
    values, labels = random.normal(size=(120, 30)), np.arange(120) % 3 == 0
    values[:, 4] += 2.5 * labels
    inner = [np.arange(120) % 4 == k for k in range(4)]
    return Problem(Evidence({"x": values}), cases_with(labels * 1), inner, Store({}))


def test_the_stored_svm_is_scikit_learns():
    (evidence, cases, *_), new = table(), table(1)[0]
    steps = StandardScaler(), PCA(15), SVC(kernel="sigmoid", gamma="auto", class_weight="balanced")
    expected = (
        make_pipeline(*steps)
        .fit(evidence.blocks["x"], cases.labels)
        .decision_function(new.blocks["x"])
    )
    head, _ = Svm(("x",), 15).fit(table())
    np.testing.assert_allclose(head.scores(new)[:, 1], expected, atol=1e-6)


def test_lasso_finds_the_one_feature_that_matters():
    head, _ = Lasso(("x",)).fit(table())
    assert np.abs(head.slopes[:, 1]).argmax() == 4
    assert np.count_nonzero(head.slopes) < 8


def test_the_stack_adds_independent_evidence_and_ignores_noise():
    random = np.random.default_rng(0)
    labels = np.arange(3000) % 2
    scores = np.zeros((3, 3000, 2))
    scores[..., 1] = random.normal(size=(3, 3000)) + np.outer([1, 2, 0], labels)
    members, _ = stack([None] * 3, scores, cases_with(labels), [])
    slopes = [each.weight * each.slope for each in members]
    assert slopes == pytest.approx([1, 2, 0], abs=0.15)  # The true log-odds per unit.


def test_harmonising_removes_a_scanner_s_offset_and_travels_with_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(style, "render", lambda figure: (b"<svg/>", b""))
    made = []
    for number in range(48):
        label, scanner = number % 2, number // 2 % 2
        voxels, mask = phantom(7, number, 40 + 12 * label + 90 * scanner + number % 7)
        made.append(
            {
                "patient": f"p{number}",
                "ct": save(tmp_path / f"c{number}.nrrd", voxels),
                "mask": save(tmp_path / f"m{number}.nrrd", mask),
                "advanced": label,
                "Kernel": ["Soft", "sharp"][scanner],
            }
        )
    rows = pd.DataFrame(made)
    config = {"ct-radiomics": {"model": "ridge", "harmonise": "kernel"}}
    options = {"method": "ct-radiomics", "folds": 3, "config": config}
    pylorus.train(rows[:40], "advanced", tmp_path / "run", **options)
    assert "harmonised between 2 values" in (tmp_path / "run" / "report.html").read_text()

    new = rows[40:].assign(Kernel=rows["Kernel"].str.upper())

    def predicted(table, name):
        found = pylorus.predict(tmp_path / "run", table, tmp_path / name).predictions
        return found.query("method == 'ct-radiomics'").reset_index()

    together = predicted(new, "new")
    assert roc_auc_score(new["advanced"], together["prob_1"]) == 1
    assert not together["why_unusual"].fillna("").str.contains("harmonised").any()
    strange = new.assign(Kernel=["other", *new["Kernel"][1:]])
    apart = predicted(strange, "strange")
    assert "not harmonised" in apart["why_unusual"][0]
    assert apart["prob_1"][0] != together["prob_1"][0]
    assert apart["prob_1"][1:].tolist() == together["prob_1"][1:].tolist()

    with pytest.raises(pylorus.PylorusError, match="10 patients each"):
        pylorus.train(rows[:16], "advanced", tmp_path / "few", **options)
