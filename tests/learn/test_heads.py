import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from pylorus.learn import ridge
from pylorus.learn.bags.pooling import STATISTICS, Ranked, pool
from pylorus.learn.calibration import Observed
from pylorus.learn.novelty import Novelty
from pylorus.learn.outcomes import Classes


@pytest.mark.parametrize("width", [5, 80])
def test_ridge_and_its_held_out_scores_match_scikit_learn(width, monkeypatch):
    random = np.random.default_rng(0)
    values, responses = random.normal(3, 2, (40, width)), random.normal(size=(40, 2))
    masks = [np.arange(40) % 4 == fold for fold in range(4)]
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.01]))
    linear, held_out = ridge.fit_ridge(values, [width], responses, np.arange(40), masks)

    design = (values - values.mean(0)) / values.std(0) / np.sqrt(width)
    assert linear(values) == pytest.approx(Ridge(0.4).fit(design, responses).predict(design))
    expected = np.empty_like(responses)
    for mask in masks:
        expected[mask] = Ridge(0.4).fit(design[~mask], responses[~mask]).predict(design[mask])
        expected[mask] -= responses[~mask].mean(0)
    assert held_out - held_out.mean(0) == pytest.approx(expected - expected.mean(0))


def test_pooling_matches_numpy():
    tiles = np.random.default_rng(0).normal(size=(50, 3))
    ranked = np.sort(tiles, axis=0)
    expected = (
        tiles.mean(0),
        tiles.std(0),
        ranked[-5:].mean(0),
        ranked[:5].mean(0),
        np.median(tiles, 0),
    )
    assert np.stack(list(pool(tiles).values())) == pytest.approx(np.stack(expected), abs=1e-6)


@pytest.mark.parametrize("name", ["mean", "spread", "top", "bottom"])
def test_a_tiles_influence_is_the_effect_of_repeating_it(name):
    tiles = np.random.default_rng(0).normal(size=(5000, 1))
    influence = STATISTICS[name].influence(Ranked(tiles), tiles)
    for tile in (tiles.argmax(), tiles.argmin()):
        change = pool(np.r_[tiles, [tiles[tile]] * 10])[name] - pool(tiles)[name]
        assert change * 501 == pytest.approx(influence[tile], rel=0.05, abs=0.05)


def test_calibration_matches_logistic_regression():
    random = np.random.default_rng(0)
    score = random.normal(size=4000)
    positive = random.random(4000) < expit(2 * score - 1)
    slope, offsets = Observed(Classes(("a", "b")), np.eye(2)[positive * 1]).calibrate(
        np.c_[-score, score] / 2
    )
    expected = LogisticRegression(C=1e9).fit(score[:, None], positive)
    assert slope == pytest.approx(expected.coef_[0, 0], abs=0.02)
    assert np.diff(offsets) == pytest.approx(expected.intercept_, abs=0.02)


def test_novelty_flags_shifted_cases_and_few_others():
    random = np.random.default_rng(0)
    novelty = Novelty.fit(random.normal(size=(60, 32)))
    assert novelty.is_unusual(random.normal(size=(500, 32))).mean() < 0.02
    assert novelty.is_unusual(random.normal(2, size=(50, 32))).all()
