"""A small multilayer perceptron that joins a patient's few slide-level values into one probability."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np
from scipy.special import expit

from pylorus.learn.linear import Scaler
from pylorus.learn.loop.batches import balanced_rows, in_batches
from pylorus.learn.loop.schedule import Schedule
from pylorus.learn.model import cross_fit

_WIDTH, _DROPOUT, _BATCH = 64, 0.2, 8
_SCHEDULE = Schedule(epochs=30, optimiser="adam", rate=5e-4)
_FEWEST_DRAWS = 64  # in an epoch; a tiny cohort would otherwise end close to its random start
_LAYERS = 3


@dataclass(frozen=True)
class Perceptron:
    """Applied in NumPy. A missing value counts as the training patients' mean."""

    arrays: Mapping[str, np.ndarray]

    @classmethod
    def fit(cls, values: np.ndarray, positive: np.ndarray, seed: int) -> Self:
        import torch
        from torch import nn

        from pylorus.learn.loop.training import fit_network, seeded

        scaler = Scaler.fit(values)
        arrays = {"mean": scaler.centre, "gain": scaler.scale}
        inputs, truth = scaler(values).astype(np.float32), positive.astype(np.float32)
        with seeded(seed):
            layers = [nn.Linear(values.shape[1], _WIDTH), nn.Linear(_WIDTH, _WIDTH)]
            layers.append(nn.Linear(_WIDTH, 1))
        network = nn.Sequential(
            layers[0], nn.ReLU(), layers[1], nn.ReLU(), nn.Dropout(_DROPOUT), layers[2]
        )
        draws = max(len(values), _FEWEST_DRAWS)

        def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            drawn = in_batches(balanced_rows(positive, draws, rng), _BATCH)
            return ((inputs[rows], truth[rows]) for rows in drawn)

        def loss(network: nn.Module, inputs: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
            return nn.functional.binary_cross_entropy_with_logits(network(inputs)[:, 0], truth)

        how: dict[str, Any] = {"seed": seed, "device": "cpu", "label": "Learning the fusion"}
        fit_network(network, batches, loss, _SCHEDULE, steps=ceil(draws / _BATCH), **how)
        for depth, layer in enumerate(layers):
            arrays |= {
                f"{name}{depth}": value.numpy() for name, value in layer.state_dict().items()
            }
        return cls(arrays)

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Negative and positive, for each row. A row with no value at all gets NaN."""
        signal = Scaler(self.arrays["mean"], self.arrays["gain"])(values)
        for depth in range(_LAYERS):
            signal = signal.clip(0) if depth else signal
            signal = signal @ self.arrays[f"weight{depth}"].T + self.arrays[f"bias{depth}"]
        positive = np.where(np.isfinite(values).any(1), expit(signal[:, 0]), np.nan)
        return np.column_stack([1 - positive, positive])


def fit_perceptron(
    values: np.ndarray, positive: np.ndarray, inner: Sequence[np.ndarray], seed: int
) -> tuple[Perceptron, np.ndarray]:
    """That of all cases, and each case's class-balanced scores from one that was not shown it.

    Any of `values` that a network produced must be out of fold, or the perceptron would learn to
    trust that network as much as its training patients deserve.
    """

    def fit(kept: np.ndarray) -> Perceptron | None:
        has_both = 0 < positive[kept].mean() < 1
        return Perceptron.fit(values[kept], positive[kept], seed) if has_both else None

    _, held_out = cross_fit(inner, 2, fit, lambda each, held: each.probabilities(values[held]))
    return Perceptron.fit(values, positive, seed), held_out
