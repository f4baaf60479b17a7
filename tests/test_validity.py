"""A few seeded cohorts of each simulation in benchmarks/validity.py, with bounds to suit so few."""

import sys
from pathlib import Path

import pytest
from pytest import approx

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from validity import SIMULATIONS, simulate, summarise


def simulated(name, cohorts):
    return summarise(simulate(SIMULATIONS[name], seed) for seed in range(cohorts))


@pytest.mark.parametrize(
    "name",
    [
        "noise, 150 patients",
        "noise, six sites",
        "noise, three sites, site-only features",
        "noise, sites that cannot be held out",
    ],
)
def test_noise_is_at_chance(name):
    found = simulated(name, 6)
    assert found["mean"] == approx(0.5, abs=0.06)
    assert found["covered"] > 0.8 and found["above chance"] < 0.2
    assert found["width"] > 0.17  # One fixed model's would be 0.14 at 300 patients.


def test_a_real_signal_is_found_at_its_size_across_sites():
    found = simulated("signal of 0.70, six sites", 6)
    assert found["mean"] == approx(0.7, abs=0.035)
    assert found["above chance"] == 1 and found["width"] < 0.175


@pytest.mark.parametrize(
    ("name", "cohorts"),
    [
        ("survival, site-only features", 5),
        ("associate, noise, six sites", 5),
        ("associate, no effect beyond age and stage", 15),
    ],
)
def test_no_difference_in_survival_is_found_where_there_is_none(name, cohorts):
    found = simulated(name, cohorts)
    assert found.get("mean", 0.5) == approx(0.5, abs=0.04)
    tests = [share for key, share in found.items() if "Cox" in key or "log-rank" in key]
    assert len(tests) >= 2 and max(tests) <= 0.2


@pytest.mark.parametrize("name", [name for name in SIMULATIONS if name.startswith("calibration")])
def test_mean_probability_is_the_observed_share(name):
    found = simulated(name, 1)
    assert found["mean probability"] == approx(found["observed"], abs=0.03)
    assert found["Brier against a constant's"] < 1.1
