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
from pylorus.learn.cases import Cases, Target
from pylorus.learn.ct import vit
from pylorus.learn.ct.heads import lasso_head, svm_head
from pylorus.learn.ct.radiomics_part import RadiomicsPart
from pylorus.learn.ct.stack import Stack
from pylorus.learn.folds import make_folds
from pylorus.learn.outcome import Outcome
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
    (cases,), _ = method.tasks(rows, Request((target,)))
    cases = make_folds(cases, 3).assign(cases)
    assert method.prepare(cases) == []
    return method, cases, method.fit(cases)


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
    chosen = cards["t_stage-ct-hybrid"]["state"]["parts"]["radiomics"]
    assert chosen["measure"]["params"]["setting"]["resampledPixelSpacing"] == [0.75] * 3
    assert chosen["reread"] == 36  # Not the test cohort's.
    assert "original_firstorder_Median" in chosen["names"]
    assert len(chosen["names"]) < chosen["measured"] == 753


def test_the_nomogram_reads_the_models_own_probabilities(rows):
    config = {"model": "lasso", "ring_mm": 3}
    _, cases, fit = fitted(rows.drop(columns="mask2"), "advanced", config, ("age",))
    part = fit.model.part(RadiomicsPart)
    assert any(name.startswith("ring_") for name in part.selection.names)
    terms, intercept = nomogram_terms(fit.model, part, cases, 1)
    values = pd.DataFrame(part.values(cases), columns=part.selection.names).assign(age=rows["age"])
    predicted = fit.model.predict(cases)["prob_yes"]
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
    numbers = model_findings("m", fit.model, cases).numbers()["targets"]["advanced"]["ct"]["m"]
    table = pd.DataFrame(numbers["coefficients"]).set_index("Feature")
    own, rest = table.loc["Intercept", "For yes"], table.drop(index="Intercept")
    from_table = own + ((values[rest.index] - rest["Mean"]) / rest["SD"]) @ rest["For yes"]
    np.testing.assert_allclose(expit(from_table), predicted, atol=1e-6)


def test_slides_join_ct_for_the_patients_who_have_both(rows, tmp_path):
    method, cases, fit = fitted(rows, "marker", {"model": "ridge", "slides": True})
    scores = fit.model.predict(cases)
    has = rows["features"].notna()
    assert scores["with_slide"].tolist() == has.tolist()
    assert roc_auc_score(cases.labels[has], fit.inner_scores[has, 1]) == 1
    assert fit.model.stack.slopes[1] > 0
    fresh = type(method)(Setup())
    model = fresh.load(tmp_path, cases.target, fit.model.save(tmp_path))
    applied = fresh.apply(model, cases.target, rows[:3], tmp_path).table
    np.testing.assert_allclose(applied["prob_1"], scores["prob_1"][:3])


def test_3d_features_leave_out_key_slice_outlines(rows):
    method = find_method("ct-radiomics")(Setup(config={"ct-radiomics": {"slice": "all"}}))
    method.store.want(method.radiomics)
    (failure,) = method.prepare(Cases.per_row(Target(name="t"), rows[:2]))
    assert (failure.id, "no 3D shape" in failure.reason) == ("c0", True)


def table(seed=0):
    random = np.random.default_rng(seed)
    values, labels = random.normal(size=(120, 30)), np.arange(120) % 3 == 0
    values[:, 4] += 2.5 * labels
    return values, np.eye(2)[labels.astype(int)], [np.arange(120) % 4 == k for k in range(4)]


def test_the_stored_svm_is_scikit_learns():
    values, truth, inner = table()
    steps = StandardScaler(), PCA(15), SVC(kernel="sigmoid", gamma="auto", class_weight="balanced")
    expected = make_pipeline(*steps).fit(values, truth[:, 1]).decision_function(table(1)[0])
    head, _ = svm_head(values, truth, inner, 15)
    np.testing.assert_allclose(head.scores(table(1)[0])[:, 1], expected, atol=1e-6)


def test_lasso_finds_the_one_feature_that_matters():
    head, _ = lasso_head(*table())
    assert np.abs(head.weights[:, 1]).argmax() == 4
    assert np.count_nonzero(head.weights) < 8


def test_the_stack_adds_independent_evidence_and_ignores_noise():
    random = np.random.default_rng(0)
    labels = np.arange(3000) % 2
    scores = np.zeros((3, 3000, 2))
    scores[..., 1] = random.normal(size=(3, 3000)) + np.outer([1, 2, 0], labels)
    stack = Stack.fit(scores, Outcome(np.eye(2)[labels]), [])
    assert stack.slopes == pytest.approx([1, 2, 0], abs=0.15)  # The true log-odds per unit.
