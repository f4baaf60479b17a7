"""The tile budget and the scout, through the commands, on drawn slides."""

import json

import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.engine.runtime import Runner
from pylorus.learn.bags.pooling import pool
from pylorus.learn.bags.slides import Slides
from pylorus.learn.model_folder import stored_models
from pylorus.methods.base import load_model
from pylorus.slides.features import read_features
from pylorus.stats.survey import largest_missed_share
from pylorus.synthetic.cohort import draw_cohort
from pylorus.synthetic.slide import Region, blob, draw_slide

pytestmark = pytest.mark.usefixtures("no_figures_in_module")
POOLED = {"config": {"auto": {"use_attention": False}}, "folds": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("budget")


@pytest.fixture(scope="module")
def small(folder):
    return {"encoder": str(save_tiny_encoder(folder / "encoder")), "tile_px": 32, "tile_um": 48}


@pytest.fixture(scope="module")
def cohort(folder):
    return draw_cohort(folder, 8)


@pytest.fixture(scope="module")
def run(folder, cohort, small):
    quick = {"attention": {"epochs": 3}, "auto": {"use_attention": False}}
    return pylorus.train(
        cohort,
        "ebv",
        folder / "run",
        method="auto,attention",
        tiles=32,
        folds=2,
        config=quick,
        **small,
    )


@pytest.fixture
def encoded(monkeypatch):
    """The width of each tile that goes through a network."""
    widths, through = [], Runner.map

    def counting(self, tiles):
        return through(self, (widths.append(len(tile)) or tile for tile in tiles))

    monkeypatch.setattr(Runner, "map", counting)
    return widths


def by_place(features):
    return dict(zip(map(tuple, features.coords), features.values, strict=True))


def test_samples_are_nested_and_a_larger_one_encodes_only_new_tiles(tmp_path, small, encoded):
    slide, found, counts = draw_slide(tmp_path / "a.svs", (2400, 2000), seed=31), {}, []
    for tiles in (32, 64, 16, "all", 100):
        made = pylorus.embed(
            slide, tmp_path / str(tiles), tiles=tiles, precision="float32", **small
        )
        found[tiles] = read_features(made.files["a"])
        counts.append(len(encoded))
    total = len(found["all"].values)
    assert counts == [32, 64, 64, total, total] and total > 200
    whole = by_place(found["all"])
    for fewer, more in ((16, 32), (32, 64), (64, 100)):
        own = by_place(found[fewer])
        assert len(own) == fewer == found[fewer].origin.recipe.tiles
        assert own.keys() < by_place(found[more]).keys()
        assert all((whole[place] == vector).all() for place, vector in own.items())
        assert found[fewer].weights.sum() == pytest.approx(total)


def test_train_scores_held_out_patients_as_predict_does(run, cohort, small, tmp_path):
    table = pd.read_csv(cohort)
    table["slide"] = [cohort.parent / name for name in table["slide"]]
    table = table[["patient", "slide", "ebv"]]
    tested = pylorus.train(
        table[2:], "ebv", tmp_path / "run", test=table[:2], tiles=32, **small, **POOLED
    )
    columns = ["prob_positive", "sampling_error", "tiles_read", "tiles"]
    expected = tested.predictions.query("fold == 'test'")[columns].to_numpy(float)
    found = pylorus.predict(tested, table[:2], tmp_path / "out").predictions
    assert found[columns].to_numpy(float) == pytest.approx(expected)
    assert (found["tiles_read"] == 40).all() and "too_few_tiles" not in found


def test_the_report_says_what_was_read_and_whether_more_would_help(run):
    page = run.report.read_text()
    assert "would more tiles help auto?" in page and "sample of 32 tiles" in page
    assert "up to 8 further tiles" in page
    numbers = run.metrics["targets"]["ebv"]
    headline = numbers["cross_validation"]["models"]["auto"]["auc"]["value"]
    assert numbers["tile_budget"]["auto"]["as_read"] == pytest.approx(headline)


@pytest.mark.parametrize(("method", "column"), [("auto", "pull"), ("attention", "attention")])
def test_the_map_covers_every_tile(run, tmp_path, encoded, method, column):
    regions = [
        Region("normal", blob(900, 800, 800, 700)),
        Region("lymphoid tumour", blob(700, 700, 250, 250)),
    ]
    slide = draw_slide(tmp_path / "new.svs", (3600, 3200), 0.5, regions, seed=len(method))
    pylorus.predict(run, slide, tmp_path / "few", method=method)
    scouted = pd.read_csv(tmp_path / "few/new/tiles.csv")
    assert scouted["encoded"].sum() == 40 and encoded.count(64) >= len(scouted) > 500
    everything = pylorus.predict(run, slide, tmp_path / "all", method=method, tiles="all")
    whole = pd.read_csv(tmp_path / "all/new/tiles.csv")
    assert (
        whole[["x", "y"]].equals(scouted[["x", "y"]]) and "at high power" not in everything.summary
    )
    assert whole[column].corr(scouted[column]) > 0.6


def test_a_patients_slides_count_by_their_tissue_and_not_by_their_samples(cohort, small, tmp_path):
    regions = [Region("lymphoid tumour", blob(900, 800, 800, 700))]
    slides = [
        draw_slide(tmp_path / "a.svs", (3600, 3200), 0.5, regions),
        cohort.parent / "slides/synthetic-02.svs",
    ]
    run = pylorus.train(cohort, "ebv", tmp_path / "run", tiles=64, **small, **POOLED)
    table = pd.DataFrame({"patient": "p", "slide": slides})
    few, whole = (
        pylorus.predict(run, table, tmp_path / str(tiles), tiles=tiles).predictions.iloc[0]
        for tiles in (64, "all")
    )
    assert few["tiles_read"] == 160 and few["sampling_error"] > 0
    assert abs(few["prob_positive"] - whole["prob_positive"]) <= few["sampling_error"]


def test_nobody_is_ruled_out_from_less_than_was_validated(cohort, small, tmp_path, monkeypatch):
    monkeypatch.setattr(Slides, "annotated", lambda self, scores, *_: scores)
    monkeypatch.setattr("pylorus.learn.outcomes.youden_threshold", lambda *_: 1)
    monkeypatch.setattr("pylorus.learn.outcomes.rule_out_threshold", lambda *_: 1)
    slide = cohort.parent / "slides/synthetic-02.svs"
    sampled = pylorus.embed(slide, tmp_path / "features", tiles=32, **small).files[slide.stem]
    for trained, inputs, tiles, ruled_out in [
        (32, slide, 32, True), (32, slide, "all", True), (32, slide, 16, False),
        (32, sampled, 32, False), ("all", slide, 32, False), ("all", sampled, "all", False),
    ]:  # fmt: skip
        run = tmp_path / f"run-{trained}"
        if not run.exists():
            pylorus.train(cohort, "ebv", run, tiles=trained, **small, **POOLED)
        found = pylorus.predict(run, inputs, tmp_path / "out", tiles=tiles)
        assert found.predictions["ruled_out"].tolist() == [ruled_out]
        assert ("are not ruled out" in found.summary) != ruled_out


def test_one_large_slide_among_small_ones(cohort, small, tmp_path):
    regions = [Region("normal", blob(900, 800, 800, 700))]
    table = pd.read_csv(cohort)[["patient", "slide", "ebv"]]
    table["slide"] = [
        draw_slide(tmp_path / "a.svs", (3600, 3200), 0.5, regions),
        *(cohort.parent / name for name in table["slide"][1:]),
    ]
    run = pylorus.train(
        table, "ebv", tmp_path / "run", tiles=64, **small | {"tile_um": 128}, **POOLED
    )
    found = run.predictions.set_index("patient").loc[table["patient"]]
    assert (found["tiles_read"] < found["tiles"]).tolist() == [True] + [False] * 7
    # Its fold's model had seen no sample.
    assert found["too_few_tiles"].eq(True).tolist() == [True] + [False] * 7
    total = found["tiles"].iloc[0]
    assert found["could_miss_share"].iloc[0] == pytest.approx(largest_missed_share(64, total))
    assert f"of {found['tiles'].sum():,} tiles" in run.report.read_text()


def test_only_methods_of_our_own_sample_by_default(cohort, small, tmp_path):
    config = {"auto": {"use_attention": False}, "oncomet": {"classifiers": ["knn"]}}
    run = pylorus.train(
        cohort, "ebv", tmp_path / "run", method="auto,oncomet", folds=2, config=config, **small
    )
    models = {each.card.method: load_model(each, {})[1] for each in stored_models(run.output)}
    assert {name: model.slides.budget for name, model in models.items()} == {
        "auto": 256,
        "oncomet": None,
    }
    assert models["auto"].scout and not models["oncomet"].scout
    assert str(tmp_path) not in json.dumps(stored_models(run.output)[0].card.state)


@pytest.mark.parametrize("tiles", ["some", "0", "8", "-64", "64.5"])
def test_a_budget_that_is_no_count_is_refused(cohort, cli, tmp_path, tiles):
    for command in (["embed", cohort], ["train", cohort, "--target", "ebv"]):
        done = cli(*command, f"--tiles={tiles}", "-o", tmp_path / "out")
        assert done.status and "--tiles takes 'all' or a whole number of at least 16" in done.text


def test_a_budget_that_would_do_nothing_is_refused(cohort, tmp_path):
    with pytest.raises(pylorus.PylorusError, match="'tiles' reads every tile"):
        pylorus.train(cohort, "ebv", tmp_path / "run", method="tiles", tiles=64)
    with pytest.raises(pylorus.PylorusError, match="--tiles applies to slides"):
        pylorus.train(feature_cohort(tmp_path), "ebv", tmp_path / "run", tiles=64)


def test_a_weight_is_as_good_as_that_many_copies():
    random = np.random.default_rng(0)
    tiles, weights = random.gamma(2, size=(41, 5)), random.integers(1, 9, 41)
    weighted, copied = pool(tiles, weights), pool(tiles.repeat(weights, axis=0))
    assert all(weighted[name] == pytest.approx(copied[name], abs=1e-5) for name in copied)
