"""The state of a training between epochs, and its pickle-free file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import atomic_with_checksum


@dataclass
class History:
    """Mean losses by epoch. `held_out` stays empty without held-out batches."""

    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The epoch, counted from one, whose weights the network ends with."""
        return 1 + self.held_out.index(min(self.held_out)) if self.held_out else len(self.training)


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {name: _stored(value) for name, value in network.state_dict().items()}


def checkpoint_path(network: nn.Module, *keys: object) -> Path:
    """Named by everything that decides the result, the starting weights included."""
    digest = hashlib.sha256(repr((version("pylorus"), keys)).encode())
    for name, value in network.state_dict().items():
        digest.update(f"{name}{value.shape}".encode())
        digest.update(_stored(value).reshape(-1).view(torch.uint8).numpy().tobytes())
    digest.update(bytes(weight.requires_grad for weight in network.parameters()))
    return cache_folder("training") / f"{digest.hexdigest()[:32]}.safetensors"


@dataclass
class State:
    network: nn.Module
    optimisers: Sequence[Optimizer]
    history: History = field(default_factory=History)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        tensors = {f"now/{name}": value for name, value in weights_of(self.network).items()}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        for player, optimiser in enumerate(self.optimisers):
            for number, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{player}/{number}/{k}": _stored(v) for k, v in moments.items()}
        with atomic_with_checksum(path) as partial:
            save_file(tensors, partial, {"history": json.dumps(vars(self.history))})

    def load(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))
            for key in file.offset_keys():
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        self.network.load_state_dict(parts["now"])
        self.best = parts.get("best", {})
        for player, optimiser in enumerate(self.optimisers):
            saved = optimiser.state_dict()
            for key, value in parts.get(str(player), {}).items():
                number, name = key.split("/")
                weight = optimiser.param_groups[0]["params"][int(number)]
                if name != "step":  # Fused optimisers need moments laid out as their weights are.
                    value = torch.empty_like(weight).copy_(value)
                saved["state"].setdefault(int(number), {})[name] = value
            optimiser.load_state_dict(saved)


def _stored(value: Tensor) -> Tensor:
    return value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
