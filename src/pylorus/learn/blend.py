"""Several heads as one, each weighed by how well it predicted the inner folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from pylorus.learn.bags import Evidence
from pylorus.learn.cases import Cases
from pylorus.learn.heads import Head, PooledHead
from pylorus.learn.model_folder import arrays_under
from pylorus.learn.outcome import Outcome

_DRAWS = 500
_TEMPER = 0.25  # Inner scores are noisier than their likelihood admits.
_SMALLEST_WEIGHT = 0.05


@dataclass(frozen=True)
class Part:
    head: Head
    weight: float
    slope: float
    offsets: np.ndarray

    def contribution(self, scores: np.ndarray) -> np.ndarray:
        return self.weight * (self.slope * scores + self.offsets)


@dataclass(frozen=True)
class Blend:
    parts: Sequence[Part]

    @classmethod
    def fit(
        cls, candidates: Sequence[tuple[Head, np.ndarray]], cases: Cases, inner: list[np.ndarray]
    ) -> tuple[Self, np.ndarray]:
        """From heads and their inner held-out scores; gives the blend's own held-out scores too."""
        outcome = Outcome.of(cases)
        alone = []
        for head, scores in candidates:
            slope = outcome.slope(scores, inner)
            if isinstance(head, PooledHead):
                slope **= 0.5  # Its slope is 1 in theory, and an estimate from few cases is noisy.
            alone.append(Part(head, 1, slope, outcome.offsets(slope * scores)))
        logits = [part.contribution(s) for part, (_, s) in zip(alone, candidates, strict=True)]
        weights = _weights(np.stack(list(map(outcome.losses, logits)), axis=1), cases.patients)
        blended = np.tensordot(weights, logits, axes=1)
        shift = outcome.offsets(blended)  # A mean of calibrated logits is not quite calibrated.
        parts = [
            Part(part.head, float(weight), part.slope, part.offsets + shift)
            for part, weight in zip(alone, weights, strict=True)
            if weight
        ]
        return cls(parts), blended + shift

    @classmethod
    def restore(cls, parts: Sequence[Mapping[str, Any]], arrays: Mapping[str, np.ndarray]) -> Self:
        restored = []
        for number, part in enumerate(parts):
            own = arrays_under(str(number), arrays)
            head = _head_kind(part["head"]["kind"]).restore(part["head"], own)
            restored.append(Part(head, part["weight"], part["slope"], np.array(part["offsets"])))
        return cls(restored)

    def scores(self, evidence: Evidence) -> np.ndarray:
        return np.sum([part.contribution(part.head.scores(evidence)) for part in self.parts], 0)

    def influence(self, tiles: np.ndarray) -> np.ndarray:
        return np.sum([p.weight * p.slope * p.head.influence(tiles) for p in self.parts], axis=0)

    def stored(self) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
        parts = []
        arrays: dict[str, np.ndarray] = {}
        for number, part in enumerate(self.parts):
            description, own = part.head.stored()
            parts.append(vars(part) | {"head": description})
            arrays |= {f"{number}/{name}": values for name, values in own.items()}
        return parts, arrays


def _weights(losses: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Pseudo-Bayesian model averaging, bootstrapped over patients (Yao et al. 2018).

    With few positives the best head is often best by luck, and this shares the weight accordingly.
    """
    _, person = np.unique(patients, return_inverse=True)
    by_patient = np.stack([np.bincount(person, each) / np.bincount(person) for each in losses.T], 1)
    draws = np.random.default_rng(0).dirichlet(np.ones(len(by_patient)), _DRAWS) * len(by_patient)
    weights = softmax(-_TEMPER * draws @ by_patient, axis=1).mean(axis=0)
    weights[weights < min(_SMALLEST_WEIGHT, weights.max())] = 0
    return weights / weights.sum()


def _head_kind(kind: str) -> Any:
    if kind == "pooled":
        return PooledHead
    if kind == "classifier":
        from pylorus.learn.classifier_head import ClassifierHead

        return ClassifierHead
    from pylorus.learn.attention import AttentionHead

    return AttentionHead
