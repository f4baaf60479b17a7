"""`--encoder A,B`."""

import shutil

import numpy as np
import pytest
from scipy.special import logit
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.cohort.cohort import read_cohort
from pylorus.synthetic.cohort import draw_cohort
from pylorus.viewer.cases import find_models
from pylorus.viewer.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures_in_module")
SMALL = {"tile_px": 32, "tiles": 32, "folds": 2, "config": {"auto": {"use_attention": False}}}
METHODS = ["auto-one", "auto-two", "auto-blend"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    for seed, name in enumerate(("one", "two"), 11):
        save_tiny_encoder(folder / name, seed)
    draw_cohort(folder, 8)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    encoders = f"{folder / 'one'},{folder / 'two'}"
    return pylorus.train(folder / "cohort.csv", "ebv", folder / "run", encoder=encoders, **SMALL)


def test_each_encoder_scores_as_it_would_alone_and_all_are_compared(run, folder):
    found = dict(list(run.predictions.groupby("method", sort=False)))
    assert list(found) == METHODS == [name.removeprefix("ebv-") for name in run.models]
    assert len({tuple(zip(each["id"], each["fold"], strict=True)) for each in found.values()}) == 1
    alone = pylorus.train(
        folder / "cohort.csv", "ebv", folder / "alone", encoder=folder / "two", **SMALL
    )
    assert (
        found["auto-two"]["prob_positive"].tolist() == alone.predictions["prob_positive"].tolist()
    )
    assert list(run.metrics["targets"]["ebv"]["cross_validation"]["models"]) == METHODS


def test_the_blend_predicts_from_encoders_that_have_moved(run, folder, tmp_path):
    moved = [shutil.copytree(folder / name, tmp_path / f"new-{name}") for name in ("two", "one")]
    slides = sorted((folder / "slides").glob("*.svs"))[:4]
    table = pylorus.predict(run, slides, tmp_path / "out", encoder=moved).predictions
    chances = table.pivot_table("prob_positive", "id", "method")
    mean = logit(chances[METHODS[:2]].clip(1e-3, 1 - 1e-3)).mean(axis=1)
    assert np.corrcoef(mean, logit(chances["auto-blend"]))[0, 1] > 0.999
    assert table["sampling_error"].notna().all()
    only = pylorus.predict(run, slides, tmp_path / "only", method="auto-blend").predictions
    assert only["prob_positive"].tolist() == chances["auto-blend"].tolist()


def test_the_viewer_knows_each_model(run):
    assert {model.name for model in find_models(Folder(run.output))} == set(run.models)


def test_lists_that_cannot_be_compared_are_refused(folder, tmp_path):
    cohort, both = folder / "cohort.csv", [folder / "one", folder / "two"]
    with pytest.raises(pylorus.PylorusError, match="Only `train` compares encoders"):
        pylorus.embed(cohort, tmp_path / "out", encoder=both)
    with pytest.raises(pylorus.PylorusError, match="'tiles' takes one --encoder"):
        pylorus.train(cohort, "ebv", tmp_path / "out", method="tiles", encoder=both)
    with pytest.raises(pylorus.PylorusError, match="need names that differ"):
        pylorus.train(cohort, "ebv", tmp_path / "out", encoder=["a/one", "b/One"])


def test_each_encoder_and_the_blend_are_validated_as_they_predict(run, folder, tmp_path):
    lone = shutil.copytree(run.output / "models", tmp_path / "shared/models").parent
    rows = read_cohort(folder / "cohort.csv").rows[:2]
    found, expected = (
        command(lone, rows, tmp_path / command.__name__).predictions
        for command in (pylorus.validate, pylorus.predict)
    )
    assert found["method"].nunique() == 3
    assert found.filter(like="prob_").equals(expected.filter(like="prob_"))
