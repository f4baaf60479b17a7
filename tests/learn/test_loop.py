import numpy as np
import pytest
import torch
from torch import nn

from pylorus.core.cache import cache_folder
from pylorus.core.errors import PylorusError
from pylorus.learn.loop import training
from pylorus.learn.loop.batches import balanced_rows, hold_out_patients, in_batches
from pylorus.learn.loop.schedule import Schedule
from pylorus.learn.loop.training import fit_network, seeded


def squared_error(network, inputs, targets):
    return ((network(inputs).float() - targets) ** 2).mean()


def line(slope):
    inputs = np.linspace(-1, 1, 16, dtype=np.float32)[:, None]
    return lambda rng=None: [(inputs, slope * inputs)]


def from_zero():
    network = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(network.weight)
    return network


def convolutional():
    with seeded(0):
        return nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 1)
        )


def noise(rng):
    for _ in range(2):
        yield rng.random((4, 3, 4, 4), np.float32), rng.random((4, 1), np.float32)


@pytest.mark.parametrize("optimiser", ["adam", "adamw", "sgd"])
def test_each_optimiser_finds_a_slope(optimiser):
    network = from_zero()
    schedule = Schedule(epochs=150, rate=0.1, optimiser=optimiser)
    fit_network(network, line(2), squared_error, schedule, steps=1)
    assert network.weight.item() == pytest.approx(2, abs=0.01)


def test_early_stopping_keeps_the_weights_that_did_best_on_held_out_data():
    network = from_zero()
    schedule = Schedule(epochs=100, rate=0.05, cosine=False, patience=3)
    history = fit_network(network, line(2), squared_error, schedule, steps=1, held_out=line(1))
    assert network.weight.item() == pytest.approx(1, abs=0.03)
    assert len(history.training) == history.best_epoch + 3


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_a_resumed_training_equals_an_unbroken_one(monkeypatch, optimiser):
    monkeypatch.setattr(training, "SAVE_EVERY_S", -1)
    epochs_begun = []

    def train(data_key, fail_at=None):
        def batches(rng):
            epochs_begun.append(1)
            if len(epochs_begun) == fail_at:
                raise KeyboardInterrupt
            return noise(rng)

        epochs_begun.clear()
        network, schedule = convolutional(), Schedule(epochs=4, optimiser=optimiser)
        fit_network(network, batches, squared_error, schedule, steps=2, data_key=data_key)
        return network.state_dict()

    unbroken = train(None)
    with pytest.raises(KeyboardInterrupt):
        train("first", fail_at=3)
    for data_key, epochs in [("first", 2), ("first", 0), ("other data", 4)]:
        torch.testing.assert_close(train(data_key), unbroken, rtol=0, atol=0)
        assert len(epochs_begun) == epochs
    for path in cache_folder("training").glob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-64] + bytes(64 * [1]))
    torch.testing.assert_close(train("first"), unbroken, rtol=0, atol=0)
    assert len(epochs_begun) == 4


def test_frozen_parts_keep_their_weights_and_statistics():
    network = convolutional()
    network[:2].requires_grad_(False)
    fit_network(network, noise, squared_error, Schedule(epochs=2), steps=2)
    torch.testing.assert_close(network[:2].state_dict(), convolutional()[:2].state_dict())
    assert not torch.equal(network[4].weight, convolutional()[4].weight)


def test_rivals_each_follow_their_own_loss():
    pair = nn.ModuleDict({"leader": from_zero(), "follower": from_zero()})
    losses = {
        "leader": lambda pair, x, y: squared_error(pair.leader, x, y),
        "follower": lambda pair, x, y: squared_error(pair.follower, x, -pair.leader(x)),
    }
    fit_network(pair, line(1), losses, Schedule(epochs=200, rate=0.05), steps=1)
    assert [part.weight.item() for part in pair.values()] == pytest.approx([1, -1], abs=0.01)


def test_divergence_names_the_remedy():
    schedule = Schedule(epochs=50, rate=1e9, optimiser="sgd")
    with pytest.raises(PylorusError, match="lower 'rate'"):
        fit_network(from_zero(), line(1), squared_error, schedule, steps=1)


def test_the_cosine_matches_torch():
    optimiser = torch.optim.SGD(from_zero().parameters(), 0.1)
    theirs = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 10, eta_min=0.001)
    for step in range(10):
        ours = Schedule(rate=0.1, floor=0.01).rate_at(step, 10)
        assert ours == pytest.approx(theirs.get_last_lr()[0])
        optimiser.step()
        theirs.step()


def test_balanced_rows_repeat_only_the_rare_class():
    labels = np.repeat([0, 1], [90, 10])
    rows = balanced_rows(labels, 100, np.random.default_rng(0))
    assert np.bincount(labels[rows]).tolist() == [50, 50]
    assert len(set(rows)) == 60
    assert [len(batch) for batch in in_batches(rows[:33], 32)] == [17, 16]


def test_held_out_patients_are_whole_and_leave_every_class_in_training():
    patients = np.repeat(np.arange(41), 3)
    labels = np.repeat([0] * 34 + [1] * 6 + [2], 3)
    held = hold_out_patients(patients, labels, seed=0)
    assert not set(patients[held]) & set(patients[~held])
    assert np.bincount(labels[held], minlength=3).tolist() == [15, 3, 0]
