"""What a sample and a scout estimate, on simulated tiles whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort

import pylorus
from pylorus.core.recipe import DEFAULT_TILES, TISSUE_RULE, Recipe, Tiling
from pylorus.learn.bags.bag import Bag
from pylorus.learn.bags.pooling import STATISTICS, pool
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.ensemble.sampled import score_samples
from pylorus.learn.model_folder import stored_models
from pylorus.learn.scout.search import Search, chosen_tiles
from pylorus.slides.embedding.writer import feature_writer
from pylorus.slides.features import Features, MadeFrom
from pylorus.stats.survey import even_sample

POINTS = np.indices((80, 80)).reshape(2, -1).T
SAMPLE = even_sample(POINTS, DEFAULT_TILES)


def test_pooled_statistics_do_not_drift_with_the_budget():
    tiles = np.random.default_rng(0).gamma(4, 0.5, (len(POINTS), 1500))  # skewed, of deviation 1
    whole, few = pool(tiles), pool(tiles[SAMPLE], np.full(len(SAMPLE), len(tiles) / len(SAMPLE)))
    for name in STATISTICS:
        assert abs(np.mean(few[name] - whole[name])) < 0.02, name


def searched(random, focus):
    """Tiles' true scores, those that were encoded, and their weights. The scout sees them dimly."""
    coarse = random.normal(size=(len(POINTS), 12))
    coarse[np.hypot(*(POINTS - random.uniform(0, 80, 2)).T).argsort()[:focus], 0] += 6
    scores = coarse[:, :1] + random.normal(0, 0.7, (len(POINTS), 1))
    search = Search(
        POINTS, coarse, coarse[:, :2].mean(axis=1, keepdims=True), lambda each: each[:, 0]
    )
    search.learn(SAMPLE, scores[SAMPLE])
    search.look(chosen_tiles(len(SAMPLE)), 1, lambda rows: (rows, scores[rows]))
    return scores[:, 0], search.rows, search.weights()


@pytest.mark.parametrize("focus", [0, 19, 400])
def test_chosen_tiles_find_a_focus_without_making_it_seem_larger(focus):
    errors = []
    for seed in range(30):
        scores, rows, weights = searched(np.random.default_rng(seed), focus)
        assert len(set(rows)) == len(rows) == 320 and weights.sum() == pytest.approx(len(scores))
        errors.append(
            (
                weights @ (scores[rows] > 4.5) - np.sum(scores > 4.5),
                weights @ scores[rows] / len(scores) - scores.mean(),
            )
        )
    sizes, means = np.transpose(errors)
    assert abs(sizes.mean()) <= 1 + 0.1 * focus and abs(means.mean()) < 0.03
    if focus == 19:  # 0.3%, which the sample alone misses half of the time
        assert np.abs(sizes).max() <= 3


def test_the_sampling_error_covers_the_full_pass(tmp_path, no_figures):
    pooled = {"config": {"auto": {"use_attention": False}}, "folds": 2}
    run = pylorus.train(feature_cohort(tmp_path), "ebv", tmp_path / "run", **pooled)
    model = Ensemble.load(stored_models(run.output)[0], {})
    source = MadeFrom.model_construct(quality={"tiles_not_sampled": len(POINTS) - len(SAMPLE)})
    ratios = []
    for seed in range(600):
        random = np.random.default_rng(seed)
        tiles = random.normal(size=(len(POINTS), 8)).astype(np.float32)
        tiles[random.random(len(tiles)) < 0.05, 0] += 4
        full = Evidence.of_bags([Bag.to_score(tiles, np.ones(len(tiles)))])
        file = Features(
            tiles[SAMPLE], model.slides.provenance.origin, POINTS[SAMPLE], source=source
        )
        found = score_samples(model, [(file, None)], full, 0)
        ratios.append(abs(found.scores - model.scores(full))[0, 1] / found.margin)
    assert np.mean(np.less(ratios, 1)) >= 0.92 and np.median(ratios) > 0.2


def budget_run(folder, tiles, signal):
    """`train`'s numbers on 200 patients, half of whom have one feature raised in every tile."""
    points, rows = POINTS[:1600], []
    recipe = Recipe(
        tiling=Tiling(),
        tissue_rule=TISSUE_RULE,
        encoder="e",
        weights="0",
        pooling="model",
        tiles=tiles,
    )
    kept = even_sample(points, tiles)
    source = MadeFrom(
        path="", fingerprint="", key="", precision="float32", size=(80, 80), span=1, mpp=0.5,
        quality={"tiles_not_sampled": len(points) - len(kept)},
    )  # fmt: skip
    for number in range(200):
        random = np.random.default_rng(number)
        values = random.normal(0, 4, (len(points), 3)) + random.normal(0, 1, 3)
        values[:, 0] += signal * (number % 2)
        with feature_writer(path := folder / f"{number}.h5") as writer:
            for row in kept:
                writer.add(*points[row], values[row].astype(np.float32))
            writer.finish(recipe, source)
        rows.append({"patient": number, "features": path, "ebv": number % 2})
    pooled = {"config": {"auto": {"use_attention": False}}, "folds": 2}
    run = pylorus.train(pd.DataFrame(rows), "ebv", folder / "run", **pooled)
    return run.metrics["targets"]["ebv"]["tile_budget"]["auto"], run.summary


def test_the_report_foretells_what_more_tiles_would_gain(tmp_path, no_figures):
    few, advice = budget_run(tmp_path / "few", 16, 1.5)
    many, _ = budget_run(tmp_path / "many", 256, 1.5)
    assert 0.02 < few["as_read"] - few["halved"] < many["as_read"] - few["as_read"]
    assert "would probably help" in advice
    assert "would probably help" not in budget_run(tmp_path / "noise", 16, 0)[1]
