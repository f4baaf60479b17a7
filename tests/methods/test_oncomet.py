import json

import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.learn.bags.classifiers import (
    CLASSIFIERS,
    classifier_scores,
    fit_classifier,
    tree_votes,
)
from pylorus.learn.model_folder import read_arrays
from pylorus.slides import opened
from pylorus.synthetic.cohort import draw_cohort

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def points():
    random = np.random.default_rng(0)
    labels = np.arange(150) % 3
    values = (random.normal(size=(150, 4)) + 2.5 * np.eye(4)[labels]).astype(np.float32)
    return values[:90], labels[:90], values[90:], labels[90:]


def test_stored_trees_vote_as_scikit_learn_does(points):
    values, labels, new, _ = points
    forest = RandomForestClassifier(random_state=0).fit(values, labels).predict_proba(new)
    assert tree_votes(fit_classifier("forest", values, labels, 0), new) == pytest.approx(forest)
    boosted = AdaBoostClassifier(random_state=0).fit(values, labels).predict(new)
    assert (
        tree_votes(fit_classifier("adaboost", values, labels, 0), new).argmax(1) == boosted
    ).all()


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_each_classifier_separates_plain_classes(points, kind, classes):
    values, labels, new, truth = points
    arrays = fit_classifier(kind, values[labels < classes], labels[labels < classes], 0)
    called = classifier_scores(kind, arrays, new[truth < classes]).argmax(1)
    assert (called == truth[truth < classes]).mean() > 0.8


def test_extra_minority_cases_train_but_are_never_scored(tmp_path):
    cohort = feature_cohort(tmp_path, 30, signal=8).drop([1, 3, 5, 7])
    feature_cohort(tmp_path, 10, signal=8, seed=1).to_csv(tmp_path / "extra.csv", index=False)
    config = {"oncomet": {"extra": tmp_path / "extra.csv", "classifiers": ["knn"], "smote": False}}
    run = pylorus.train(cohort, "ebv", tmp_path / "run", method="oncomet", folds=2, config=config)
    remembered = read_arrays(run.models["ebv-oncomet"])["0/labels"]
    assert np.bincount(remembered).tolist() == [15, 11 + 5]
    assert set(run.predictions["id"]) == set(cohort["patient"])
    card = (run.models["ebv-oncomet"] / "model.json").read_text()
    assert json.loads(card)["holds_patient_data"] and "extra.csv" not in card

    cohort.to_csv(tmp_path / "extra.csv", index=False)
    with pytest.raises(pylorus.PylorusError, match="extra cases and the cohort share patients"):
        pylorus.train(cohort, "ebv", tmp_path / "run", method="oncomet", config=config)


def test_slides_are_decoded_once_for_three_references(tmp_path, monkeypatch):
    cohort, streams, stream = draw_cohort(tmp_path, 8, seed=5), [], opened.stream_tiles
    monkeypatch.setattr(opened, "stream_tiles", lambda *a: streams.append(a[0].path) or stream(*a))
    run = pylorus.train(
        cohort, "ebv", tmp_path / "run", method="oncomet", folds=2, tile_px=64, precision="float32",
        encoder=str(save_tiny_encoder(tmp_path / "encoder")),
        config={"oncomet": {"classifiers": ["logistic"]}},
    )  # fmt: skip
    assert len(streams) == len(set(streams)) == 8
    assert "counted 3 times" in run.report.read_text(encoding="utf-8")
    new = pylorus.predict(
        run, sorted(tmp_path.glob("slides/*"))[:2], tmp_path / "new", precision="float32"
    )
    negative, positive = new.predictions["prob_positive"]
    assert negative < positive
    assert (tmp_path / "new/synthetic-02/tiles.geojson").exists()


def test_extra_slides_are_embedded_as_the_cohorts_features_were(tmp_path):
    rows = pd.read_csv(draw_cohort(tmp_path, 10, seed=6))
    rows = rows.drop(columns="annotation")
    rows["slide"] = [tmp_path / path for path in rows["slide"]]
    small = {"encoder": str(save_tiny_encoder(tmp_path / "encoder")), "tile_px": 32}
    made = pylorus.embed(list(rows["slide"][:8]), tmp_path / "features", **small)
    rows[8:].to_csv(tmp_path / "extra.csv", index=False)
    cohort = rows[:8].drop(columns="slide").assign(features=list(made.files.values()))
    own = {
        "extra": tmp_path / "extra.csv",
        "extra_classes": "all",
        "classifiers": ["knn"],
        "smote": False,
    }
    run = pylorus.train(
        cohort, "ebv", tmp_path / "run", method="oncomet", folds=2, config={"oncomet": own}
    )
    assert len(read_arrays(run.models["ebv-oncomet"])["0/labels"]) == 10
