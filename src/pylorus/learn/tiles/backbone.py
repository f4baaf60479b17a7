"""The network under a tile classifier's head: an encoder, frozen or fine-tuned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import atomic_with_checksum, is_intact
from pylorus.core.files import write_bytes, write_json
from pylorus.core.progress import progress
from pylorus.core.recipe import Stain
from pylorus.engine.encoders import Encoder
from pylorus.engine.encoders.encoder import NAME_FILE
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Network, Runner
from pylorus.learn.tiles.augment import Augmenter
from pylorus.learn.tiles.source import TileSource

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
    tuned: "torch.nn.Module | None" = None

    @property
    def key(self) -> str | None:
        if self.tuned is not None:
            return None
        return key_of(self.encoder.network(self.tile_px).key, self.depths and _DEPTHS_VERSION)

    def build(self) -> "torch.nn.Module":
        from pylorus.learn.tiles.modules import DepthPooled

        module = self.encoder.build(self.tile_px) if self.tuned is None else self.tuned
        return DepthPooled(module) if self.depths else module

    def runner(self, tiles: int) -> Runner:
        """For about this many tiles. A few do not repay a compilation that cannot be cached."""
        return _runner(self, self.key is None and tiles * self.tile_px**2 < _WORTH_COMPILING_PX)

    def features(
        self,
        source: TileSource,
        tiles: pd.DataFrame,
        stain: Stain,
        augment: Augmenter | None = None,
    ) -> np.ndarray:
        """A vector for each row of `tiles`. A frozen encoder's are cached, input by input."""
        groups = {str(k): rows for k, rows in tiles.groupby("input", sort=False).indices.items()}
        numbers, features = tiles["tile"].to_numpy(), np.empty((0, 0), np.float32)
        for name, vectors in self._by_input(source, list(groups), stain, augment):
            if not features.size:
                features = np.empty((len(tiles), vectors.shape[1]), np.float32)
            features[groups[name]] = vectors[numbers[groups[name]]]
        return features

    def save_tuned(self, folder: Path) -> None:
        """As a timm model folder, so that prediction needs no download."""
        from safetensors.torch import save

        assert self.tuned is not None
        weights = self.tuned.get_submodule("backbone").state_dict()
        tensors = {name: value.cpu().contiguous() for name, value in weights.items()}
        write_bytes(folder / "model.safetensors", save(tensors))
        write_json(folder / "config.json", self.encoder.config | {"num_classes": 0})
        write_json(folder / NAME_FILE, {"name": self.encoder.name})

    def _by_input(
        self, source: TileSource, names: list[str], stain: Stain, augment: Augmenter | None
    ) -> Iterator[tuple[str, np.ndarray]]:
        folder, key = cache_folder("tile-features"), self.key
        recipe = key, stain.digest(), augment, self.options.get("precision", "auto")
        paths = {name: folder / f"{key_of(recipe, source.key(name))}.npy" for name in names}
        missing = {name: len(source.grids[name]) for name in names if not is_intact(paths[name])}
        yield from ((name, np.load(paths[name])) for name in names if name not in missing)
        if not missing:
            return
        places = [(name, number) for name, count in missing.items() for number in range(count)]

        def pixels() -> Iterator[np.ndarray]:
            for position, tile in source.pixels(
                pd.DataFrame(places, columns=["input", "tile"]), stain
            ):
                name, number = places[position]
                yield augment(tile, int(source.key(name), 16), number) if augment else tile
                advance(1)

        # One stream for all inputs, so that the cores stay busy when each is a single image.
        with progress("Encoding", len(places), "tiles") as advance:
            outputs = self.runner(len(places)).map(pixels())
            for name, count in missing.items():
                vectors = np.stack(list(islice(outputs, count)))
                if key is not None:
                    with atomic_with_checksum(paths[name]) as partial:
                        np.save(partial, vectors)
                yield name, vectors


@lru_cache(maxsize=4)
def _runner(backbone: Backbone, eager: bool) -> Runner:
    network = Network(backbone.build, backbone.encoder.mean, backbone.encoder.std, backbone.key)
    return Runner(network, backbone.options, eager=eager)
