"""Heads score a case's evidence. This file has their contract and the pooled, linear kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pylorus.learn.bags import Evidence
from pylorus.learn.cases import Cases
from pylorus.learn.folds import held_out_together
from pylorus.learn.outcome import Outcome
from pylorus.learn.pooling import STATISTICS, rank
from pylorus.learn.ridge import Linear, fit_ridge


class Head(Protocol):
    @property
    def name(self) -> str: ...

    def scores(self, evidence: Evidence) -> np.ndarray:
        """Cases x classes, before calibration; one column for survival."""

    def influence(self, tiles: np.ndarray) -> np.ndarray:
        """Tiles x classes: how the bag's scores move as each tile counts for more."""

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its description and its arrays."""


@dataclass(frozen=True)
class PooledHead:
    blocks: tuple[str, ...]
    linear: Linear

    @classmethod
    def fit(
        cls, blocks: Sequence[str], evidence: Evidence, cases: Cases, inner: Sequence[np.ndarray]
    ) -> tuple[Self, np.ndarray]:
        outcome = Outcome.of(cases)
        responses = outcome.residuals()
        groups = held_out_together(cases, inner)
        linear, held_out = fit_ridge(evidence.blocks(blocks), responses, groups, inner)
        # As in discriminant analysis, this turns least-squares scores into logits.
        unexplained = np.clip((responses - held_out).var() / responses.var(), 0.1, 1)
        scale = 1 / (outcome.observed.mean(axis=0) * unexplained)
        scaled = Linear(linear.weights * scale, linear.offsets * scale)
        return cls(tuple(blocks), scaled), held_out * scale

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(tuple(description["blocks"]), Linear(arrays["weights"], arrays["offsets"]))

    @property
    def name(self) -> str:
        return f"ridge on {' + '.join(self.blocks)}"

    def scores(self, evidence: Evidence) -> np.ndarray:
        return self.linear.scores(evidence.blocks(self.blocks))

    def influence(self, tiles: np.ndarray) -> np.ndarray:
        ranked, width = rank(tiles), tiles.shape[1]
        total = np.zeros((len(tiles), len(self.linear.offsets)))
        for position, block in enumerate(self.blocks):
            if block in STATISTICS:  # Covariates come last, and no tile moves them.
                weights = self.linear.weights[position * width : (position + 1) * width]
                total += STATISTICS[block].influence(ranked, tiles) @ weights.astype(np.float32)
        return total

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"kind": "pooled", "blocks": self.blocks}, vars(self.linear)
