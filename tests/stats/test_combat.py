import numpy as np
import pytest

from pylorus.stats.combat import combat


@pytest.fixture
def batched():
    random, batches = np.random.default_rng(0), np.repeat([0, 1, 2], [12, 20, 30])
    values = random.normal(size=(62, 8)) * random.uniform(0.5, 2, (3, 8))[batches]
    return values + random.normal(size=(3, 8))[batches] + 10, batches


def harmonised(values, batches):
    offsets, gains = combat(values, batches)
    return offsets[batches] + gains[batches] * values


def test_it_equals_neurocombat(batched):
    # From neuroCombat 0.2.12 on the same table.
    expected = [[10.6716, 9.6613, 9.6441], [10.8627, 8.8944, 7.8926], [12.4772, 10.0614, 8.0109]]
    assert harmonised(*batched)[[0, 12, 61], :3] == pytest.approx(np.array(expected), abs=1e-4)


def test_units_do_not_matter_and_unusable_features_are_left_alone(batched):
    values, batches = batched
    units = 10.0 ** np.arange(-4, 4)
    constant, gappy = np.where(batches == 1, 3, values[:, 0]), np.r_[np.nan, values[1:, 1]]
    found = harmonised(np.c_[values * units, constant, gappy], batches)
    np.testing.assert_allclose(found[:, :8], harmonised(values, batches) * units)
    np.testing.assert_array_equal(found[:, 8:], np.c_[constant, gappy])
