"""3D vision transformers as a head: one for each inner fold, so every case has a held-out score.

The network itself is in `vit.py`, so that these settings can be read without torch.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from pylorus.ct.measures import Cube
from pylorus.engine.measures import Arrays
from pylorus.engine.memo import key_of
from pylorus.engine.store import Store, Training
from pylorus.learn.cases import Cases
from pylorus.learn.ct.predictors import Cubes
from pylorus.learn.ensemble.evidence import Evidence, Head, Problem, Stored
from pylorus.learn.loop.schedule import Schedule
from pylorus.learn.model import cross_fit
from pylorus.learn.model_folder import arrays_under

if TYPE_CHECKING:
    from pylorus.learn.ct.vit import CubeNetwork


class TransformerSettings(Schedule):
    cube: Cube = Cube()
    #: A channel for each range of Hounsfield units: soft tissue, then air to bone.
    windows: tuple[tuple[float, float], ...] = Field(
        default=((-160, 240), (-1000, 600)), min_length=1, max_length=4
    )
    patch: int = Field(default=6, ge=2)
    width: int = Field(default=64, ge=8, le=1024)
    depth: int = Field(default=2, ge=1, le=24)
    heads: int = Field(default=4, ge=1)
    batch: int = Field(default=32, ge=1, le=1024)
    epochs: int = Field(default=30, ge=1, le=100_000)
    decay: float = Field(default=0.05, ge=0)
    warmup: float = Field(default=0.1, ge=0, lt=1)
    clip: float | None = Field(default=1, gt=0)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.cube.size % self.patch or self.width % self.heads:
            raise ValueError("patch must divide cube.size, and heads must divide width")
        if any(low >= high for low, high in self.windows):
            raise ValueError("each of the windows must run from low to high")
        return self


@dataclass(frozen=True)
class TransformerHead(Head):
    kind = "transformer"
    settings: TransformerSettings
    networks: Sequence[CubeNetwork]

    @property
    def name(self) -> str:
        return self.kind

    def scores(self, evidence: Evidence) -> np.ndarray:
        return np.mean(
            [each.read(evidence.blocks[Cubes.name])[0] for each in self.networks], axis=0
        )

    def last_layers(self, evidence: Evidence) -> np.ndarray:
        return np.hstack([each.read(evidence.blocks[Cubes.name])[1] for each in self.networks])

    def stored(self) -> Stored:
        state = {"settings": self.settings.model_dump(mode="json"), "networks": len(self.networks)}
        return state, {
            f"{number}/{name}": values
            for number, network in enumerate(self.networks)
            for name, values in network.arrays().items()
        }

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays) -> Self:
        from pylorus.learn.ct.vit import restore_network

        settings = TransformerSettings.model_validate(state["settings"])
        each = [arrays_under(str(number), arrays) for number in range(state["networks"])]
        return cls(
            settings, [restore_network(settings, len(own["head.bias"]), own) for own in each]
        )


@dataclass(frozen=True)
class Transformers:
    settings: TransformerSettings
    seed: int

    def fit(self, problem: Problem) -> tuple[TransformerHead, np.ndarray]:
        evidence, cases, inner, store = problem
        networks, held_out = cross_fit(
            inner,
            len(cases.target.classes),
            lambda kept: store.trained(self.training(evidence, cases, kept)),
            lambda network, held: network.read(evidence.blocks[Cubes.name][held])[0],
        )
        return TransformerHead(self.settings, networks), held_out

    def training(self, evidence: Evidence, cases: Cases, kept: np.ndarray) -> Training:
        """The network that saw neither fold 1 nor fold 2 serves both, and serves every method.

        Five folds and the final model, of `ct-vit` and `ct-hybrid`, need 15 networks and not 50.
        """
        cubes, labels = evidence.blocks[Cubes.name][kept], cases.labels[kept]
        classes, digest = len(cases.target.classes), hashlib.sha256(cubes.data)
        key = key_of(self, classes, digest.hexdigest(), labels.tolist())

        def run(store: Store) -> Any:  # cloudpickle evaluates a nested function's annotations.
            from pylorus.learn.ct.vit import train_network

            return train_network(
                self.settings, cubes, labels, classes, self.seed, store.options, key
            )

        return Training(key, run)
