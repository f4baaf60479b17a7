"""What is slow is done once in a command, however many models, folds and maps need it."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import pylorus
from pylorus.engine.store import Store
from pylorus.methods.base import Setup, find_method, method_names
from pylorus.slides import inputs
from pylorus.synthetic.cohort import draw_cohort

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def counts(tmp_path, monkeypatch, no_figures):
    """How often each slide was opened, and how often its tissue was looked for."""
    monkeypatch.chdir(shutil.copytree(STORED / "inputs", tmp_path, dirs_exist_ok=True))
    monkeypatch.setenv("PYLORUS_CACHE", "cache")
    opened, searched = Counter(), Counter()
    open_slide, find_tissue = inputs.open_slide, inputs.find_tissue
    monkeypatch.setattr(
        inputs, "open_slide", lambda *a: opened.update([a[0].name]) or open_slide(*a)
    )
    monkeypatch.setattr(
        inputs, "find_tissue", lambda *a: searched.update([a[0].path.name]) or find_tissue(*a)
    )
    return opened, searched


@pytest.mark.parametrize(
    "kind", ["auto-macenko", "oncomet", "tiles", "esd", "ebv-tracer", "ebv-regions", "segment"]
)
def test_predict_opens_a_slide_and_finds_its_tissue_once(counts, kind):
    shutil.unpack_archive(STORED / f"{kind}.zip")
    result = pylorus.predict(".", "new.svs", "out", encoder="./encoder")
    assert not result.excluded and list(Path("out").rglob("tiles.geojson"))
    assert counts == ({"new.svs": 1}, {"new.svs": 1})


def test_several_methods_train_from_one_opening_of_each_slide(counts, tmp_path):
    small = {"encoder": "./encoder", "tile_px": 32, "folds": 2, "stain": "none"}
    config = {"auto": {"use_attention": False}, "oncomet": {"classifiers": ["knn"]}}
    pylorus.train(
        draw_cohort(tmp_path, 6), "ebv", "run", method="auto,oncomet,tiles", config=config, **small
    )
    assert [list(each.values()) for each in counts] == [[1] * 6] * 2


@pytest.mark.parametrize(("name", "networks"), [("ebv-tracer", 16), ("ct-hybrid", 15)])
def test_a_cluster_is_told_beforehand_of_each_network_that_the_folds_share(
    monkeypatch, name, networks
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from validity import cohort
    from validity_methods import SimulatedStore, held_out_predictions

    announced, used, trained = set(), set(), Store.trained
    monkeypatch.setattr(
        SimulatedStore, "train_together", lambda _, each: announced.update(t.key for t in each)
    )
    monkeypatch.setattr(
        SimulatedStore, "trained", lambda store, job: used.add(job.key) or trained(store, job)
    )
    random = np.random.default_rng(0)
    held_out_predictions(name, cohort(random, [(60, 0.5)], 0.8, 4), random, whole=False)
    assert announced == used and len(used) == networks


@pytest.mark.parametrize("name", method_names())
def test_a_method_cannot_keep_state(name):
    with pytest.raises(AttributeError, match="keeps no state"):
        find_method(name)(Setup()).last_fold = 1
