"""The network under a tile classifier's head: an encoder, frozen or fine-tuned."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.core.files import write_bytes, write_json
from pylorus.engine.encoders import Encoder
from pylorus.engine.encoders.encoder import NAME_FILE
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Network, Runner

if TYPE_CHECKING:
    import torch

_DEPTHS_VERSION = 1  # Raise it when DepthPooled changes.
_WORTH_COMPILING_PX = 200 * 224**2


@dataclass(frozen=True, eq=False)
class Backbone:
    encoder: Encoder
    tile_px: int
    options: Mapping[str, Any]
    #: Whether middle layers are pooled too, as they are for a frozen encoder.
    depths: bool
    #: The encoder's module just after fine-tuning. Once saved, it is an encoder like any other.
    tuned: torch.nn.Module | None = None

    @property
    def key(self) -> str | None:
        if self.tuned is not None:
            return None
        return key_of(self.encoder.network(self.tile_px).key, self.depths and _DEPTHS_VERSION)

    @cached_property
    def identity(self) -> str:
        """Changes whenever its features may."""
        weights = hashlib.sha256()
        for values in self.tuned.state_dict().values() if self.tuned else ():
            weights.update(values.cpu().numpy().tobytes())
        return key_of(
            self.key, self.tile_px, weights.hexdigest(), self.options.get("precision", "auto")
        )

    def __eq__(self, other: object) -> bool:
        """Equal ones share a compiled network."""
        return isinstance(other, Backbone) and self._runs_as == other._runs_as

    def __hash__(self) -> int:
        return hash(self._runs_as)

    @property
    def _runs_as(self) -> tuple[object, ...]:
        return self.identity, self.encoder.name, self.options.get("device")

    def __repr__(self) -> str:
        return f"Backbone({self.identity})"

    def build(self) -> torch.nn.Module:
        from pylorus.learn.tiles.modules import DepthPooled

        module = self.encoder.build(self.tile_px) if self.tuned is None else self.tuned
        return DepthPooled(module) if self.depths else module

    def runner(self, tiles: int) -> Runner:
        """For about this many tiles. A few do not repay a compilation that cannot be cached."""
        return _runner(self, self.key is None and tiles * self.tile_px**2 < _WORTH_COMPILING_PX)

    def save_tuned(self, folder: Path) -> None:
        """As a timm model folder, so that prediction needs no download."""
        from safetensors.torch import save

        assert self.tuned is not None
        weights = self.tuned.get_submodule("backbone").state_dict()
        tensors = {name: value.cpu().contiguous() for name, value in weights.items()}
        write_bytes(folder / "model.safetensors", save(tensors))
        write_json(folder / "config.json", self.encoder.config | {"num_classes": 0})
        write_json(folder / NAME_FILE, {"name": self.encoder.name})


@lru_cache(maxsize=8)
def _runner(backbone: Backbone, eager: bool) -> Runner:
    network = Network(backbone.build, backbone.encoder.mean, backbone.encoder.std, backbone.key)
    return Runner(network, backbone.options, eager=eager)
