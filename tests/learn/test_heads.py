import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from pylorus.learn import ridge
from pylorus.learn.bags.pooling import STATISTICS, Ranked, pool
from pylorus.learn.calibration import Observed
from pylorus.learn.novelty import Novelty
from pylorus.learn.outcomes import Classes
from pylorus.learn.site_shifts import Restaining, site_shifts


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


def stained_cohort(random, count=600):
    """Column 0 is the signal. Column 1 is a stain, which goes with the class at most sites."""
    sites = np.arange(count) % 12
    positive = random.random(count) < np.where(sites % 2, 0.8, 0.2)
    values = random.normal(size=(count, 6))
    values[:, 0] += positive
    values[:, 1] = 0.2 * values[:, 1] + sites % 2
    return values, np.eye(2)[positive * 1], sites, [sites // 3 == fold for fold in range(4)]


def test_site_shifts_hold_the_stain_and_not_the_class():
    random = np.random.default_rng(0)
    sites = np.repeat([0, 1, 2, 3, -1], 2000)
    positive, stain = np.isin(sites, [0, 1]), np.isin(sites, [0, 2])
    values = np.c_[3 * positive, 2 * stain] + random.normal(size=(len(sites), 2))
    assert len(site_shifts(values, np.eye(2)[positive * 1], sites)) == 4
    known = sites >= 0
    shifts = site_shifts(values[known], np.eye(2)[positive[known] * 1], sites[known])
    assert shifts.T @ shifts == pytest.approx(np.diag([0, 1]), abs=0.06)


def test_a_ridge_across_sites_leans_less_on_the_stain():
    values, responses, sites, masks = stained_cohort(np.random.default_rng(0))
    plain, across = (
        fit(values, [6], responses, sites, masks)[0].weights[:, 1]
        for fit in (ridge.fit_ridge, ridge.fit_ridge_across_sites)
    )
    assert abs(across[1] / across[0]) < 0.5 * plain[1] / plain[0]


@pytest.mark.parametrize("width", [6, 700])
def test_without_its_penalty_a_ridge_across_sites_is_the_plain_one(width, monkeypatch):
    random = np.random.default_rng(0)
    _, responses, sites, masks = stained_cohort(random, 120)
    given = random.normal(size=(120, width)), [width], responses, sites, masks
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.01]))
    monkeypatch.setattr(ridge, "_SITE_PENALTY", 0)
    plain, across = ridge.fit_ridge(*given), ridge.fit_ridge_across_sites(*given)
    assert across[0](given[0]) == pytest.approx(plain[0](given[0]))
    assert across[1] == pytest.approx(plain[1])


def test_a_held_out_sites_labels_do_not_move_its_scores(monkeypatch):
    values, responses, sites, masks = stained_cohort(np.random.default_rng(0))
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.01]))
    flipped = np.where(masks[0][:, None], 1 - responses, responses)
    first, second = (
        ridge.fit_ridge_across_sites(values, [6], each, sites, masks)[1][masks[0]]
        for each in (responses, flipped)
    )
    assert first - first.mean(0) == pytest.approx(second - second.mean(0))


def test_restaining_moves_features_most_where_sites_differ():
    random = np.random.default_rng(0)
    values, responses, sites, _ = stained_cohort(random)
    moves = Restaining.fit(values, responses, sites).draw(4000, random) / values.std(0)
    assert moves.mean(0) == pytest.approx(0, abs=0.1)
    assert moves.std(0)[1] > 1.5 * np.delete(moves.std(0), 1).max()
