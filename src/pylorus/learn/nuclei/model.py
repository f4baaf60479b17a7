"""A trained nucleus model, and the one that comes with Pylorus."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import PathArg
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Network, Runner
from pylorus.learn.model_folder import (
    read_arrays,
    reading_model,
    stored_models,
    write_arrays,
)
from pylorus.learn.nuclei.detector import Detector, NucleusRules

if TYPE_CHECKING:
    from pylorus.learn.nuclei.network import NucleusNetwork

SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class NucleusFinder:
    """Weights and the rules for reading their maps. Loading one does not import torch."""

    rules: NucleusRules
    weights: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, network: NucleusNetwork, rules: NucleusRules) -> Self:
        """Convolutions are kept in half precision, which is finer than the bfloat16 they run in."""
        arrays = {name: value.numpy() for name, value in network.state_dict().items()}
        return cls(
            rules, {k: v.astype(np.float16) if v.ndim == 4 else v for k, v in arrays.items()}
        )

    @classmethod
    def load(cls, folder: Path, state: Mapping[str, Any]) -> Self:
        with reading_model(folder):
            return cls(NucleusRules.model_validate(state), read_arrays(folder))

    @classmethod
    def find(cls, path: PathArg | None = None) -> Self:
        """The model of a run, or of a model folder; by default, the shipped one."""
        found = stored_models(Path(path or SHIPPED))
        for folder, card, _ in found:
            if card.method == "nuclei":
                return cls.load(folder, card.state)
        methods = listing(each.card.method for each in found)
        raise PylorusError(
            f"{path} holds no nucleus model, only {methods}: train one with --method nuclei."
        )

    def save(self, folder: Path) -> dict[str, Any]:
        write_arrays(folder, self.weights)
        return self.rules.model_dump()

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, rules=self.rules.model_copy(update={"threshold": threshold}))

    def network(self) -> NucleusNetwork:
        import torch

        from pylorus.learn.nuclei.network import NucleusNetwork

        network = NucleusNetwork(len(self.rules.classes))
        network.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        return network

    def detector(self, options: Mapping[str, Any], few_fields: bool = False) -> Detector:
        """For `few_fields`, as in one fold, nothing is compiled and nothing is cached."""
        if few_fields:
            return Detector(self.rules, Runner(Network(self.network), options, eager=True))
        digest = hashlib.sha256()
        for name in sorted(self.weights):
            digest.update(self.weights[name].tobytes())
        runner = Runner(Network(self.network, key=digest.hexdigest()), options)
        key = key_of(digest.hexdigest(), self.rules.digest(), options.get("precision", "auto"))
        return Detector(self.rules, runner, key)
