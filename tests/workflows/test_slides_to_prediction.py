import shutil

import pandas as pd
import pytest
import shapely
from manual import blocks, commands
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.core.cache import cache_folder
from pylorus.slides.features import read_header
from pylorus.synthetic.cohort import draw_cohort

QUICK = {"config": {"auto": {"use_attention": False}}, "folds": 2, "precision": "float32"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """With a real encoder, as a newcomer runs it."""
    return pylorus.demo(tmp_path_factory.mktemp("newcomer") / "pylorus-demo")


def test_the_demo_recovers_its_planted_signal_and_says_that_it_is_synthetic(demo):
    found = demo.trained.metrics["targets"]["ebv"]["cross_validation"]
    assert found["models"]["auto"]["auc"]["value"] > 0.9
    assert set(found["groups"]) == {"site", "scanner"}
    assert demo.predicted.predictions["predicted"].tolist() == ["negative", "positive"] * 2
    assert demo.trained.predictions["unusual"].mean() < 0.25
    assert "slides are synthetic" in demo.trained.report.read_text(encoding="utf-8")


def test_the_heat_map_is_hottest_on_the_planted_tumour(demo):
    drawn = (demo.output / "synthetic/annotations/synthetic-26.geojson").read_text()
    normal, tumour = shapely.from_geojson(drawn).geoms
    tiles = pd.read_csv(demo.predicted.output / "synthetic-26/tiles.csv")
    centres = tiles["x"] + tiles["span"] / 2, tiles["y"] + tiles["span"] / 2
    pull = [tiles["pull"][shapely.contains_xy(area, *centres)].mean() for area in (normal, tumour)]
    assert pull[0] < 0 < pull[1]


def test_the_first_tutorial_and_the_python_page_follow_on(demo, cli, monkeypatch, no_figures):
    monkeypatch.chdir(demo.output.parent)
    first, *others = commands("docs/tutorials/first-model.md", "sh")
    assert first == ["demo"] and [cli(*words).status for words in others] == [0, 0, 0]
    assert len(pd.read_csv("predictions/predictions.csv")) == 4
    names = {}
    exec(*blocks("docs/python.md", "python"), names)
    assert names["auc"]["low"] <= names["auc"]["value"] and len(names["new"].predictions) == 4


def test_a_bad_slide_does_not_stop_the_others(demo, tmp_path, cli):
    shutil.copy(demo.output / "synthetic/slides/synthetic-25.svs", tmp_path)
    (tmp_path / "broken.svs").write_text("not a slide")
    done = cli("predict", demo.trained.output, tmp_path, "-o", tmp_path / "out")
    assert done.status == 1
    assert pd.read_csv(tmp_path / "out/predictions.csv")["id"].tolist() == ["synthetic-25"]
    assert pd.read_csv(tmp_path / "out/excluded.csv")["id"].tolist() == ["broken"]


def test_stains_are_compared_with_references_from_other_patients(tmp_path, no_figures):
    cohort = draw_cohort(tmp_path, 8, seed=9)
    options = {"encoder": str(save_tiny_encoder(tmp_path / "encoder")), "tile_px": 32, **QUICK}
    run = pylorus.train(cohort, "ebv", tmp_path / "run", stain="none,macenko", **options)
    assert run.predictions["stain"].value_counts().to_dict() == {"none": 8, "macenko": 8}

    headers = [read_header(path) for path in cache_folder("features").glob("*.h5")]
    ours = [recipe.stain for recipe, source in headers if str(tmp_path) in source.path]
    assert len(ours) == 24 and len({stain.digest() for stain in ours}) == 3
