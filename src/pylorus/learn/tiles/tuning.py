"""Fine-tuning a timm network on tiles."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from pylorus.core.recipe import Stain
from pylorus.engine.cores import allotted_cores
from pylorus.engine.runtime import Network
from pylorus.engine.runtime.graph import PixelGraph
from pylorus.engine.store import Store
from pylorus.learn.linear import Linear
from pylorus.learn.loop.batches import balanced_rows, in_batches, prefetched
from pylorus.learn.loop.training import Batch, fit_network
from pylorus.learn.tiles.augment import Augmenter
from pylorus.learn.tiles.backbone import Backbone
from pylorus.learn.tiles.modules import freeze_before_last_block
from pylorus.learn.tiles.sample import TilePixels, TileSet
from pylorus.learn.tiles.settings import TileSettings

# Batches are read this many bytes at a time, so that a slide is opened once for many tiles.
_READ_BYTES = 1 << 28
_MOST_HELD_OUT = 4000


def fine_tune(
    backbone: Backbone,
    tiles: TileSet,
    labels: np.ndarray,
    held: np.ndarray,
    stain: Stain,
    settings: TileSettings,
    seed: int,
    key: str,
    store: Store,
) -> tuple[Backbone, Linear]:
    """Train on class-balanced draws of the tiles, stopping early on the `held` ones."""
    encoder, size = backbone.encoder, backbone.tile_px
    module = encoder.build(size)
    if settings.train == "last":
        freeze_before_last_block(module.get_submodule("backbone"))
    with torch.no_grad():
        head = nn.Linear(module(torch.zeros(1, 3, size, size)).shape[1], labels.max() + 1)
        # A random head's first gradients would scramble the pretrained weights.
        head.weight.zero_()
        head.bias.zero_()
    network = PixelGraph(Network(lambda: nn.Sequential(module, head), encoder.mean, encoder.std))

    source = TilePixels(tiles, stain, store)

    def batches(rows: np.ndarray, augment: Augmenter | None) -> Iterator[Batch]:
        groups = in_batches(np.arange(len(rows)), settings.batch)
        step = max(1, _READ_BYTES // (settings.batch * size * size * 3))

        def read(start: int) -> list[Batch]:
            part = groups[start : start + step]
            first, after = part[0][0], part[-1][-1] + 1
            pixels = np.empty((after - first, size, size, 3), np.uint8)

            def place(found: tuple[int, np.ndarray]) -> None:
                position, tile = found
                pixels[position] = augment(tile, first + position) if augment else tile

            with ThreadPoolExecutor(allotted_cores()) as pool:
                list(pool.map(place, source.read(rows[first:after])))
            return [(pixels[at[0] - first : at[-1] + 1 - first], labels[rows[at]]) for at in part]

        for ready in prefetched(map(read, range(0, len(groups), step))):
            yield from ready

    def sampled(among: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
        return np.flatnonzero(among)[balanced_rows(labels[among], min(most, among.sum()), rng)]

    def epoch(rng: np.random.Generator) -> Iterator[Batch]:
        augment = Augmenter(settings.stain_jitter, settings.shift_px, int(rng.integers(2**62)))
        return batches(sampled(~held, settings.tiles_per_epoch, rng), augment)

    def held_out() -> Iterator[Batch]:
        return batches(sampled(held, _MOST_HELD_OUT, np.random.default_rng(seed)), None)

    fit_network(
        network,
        epoch,
        _cross_entropy,
        settings,
        steps=-(-int(min(settings.tiles_per_epoch, (~held).sum())) // settings.batch),
        held_out=held_out if held.any() else None,
        seed=seed,
        device=backbone.options.get("device", "auto"),
        precision=backbone.options.get("precision", "auto"),
        data_key=key,
        label="Fine-tuning",
    )
    weights, offsets = (part.detach().double().numpy() for part in (head.weight, head.bias))
    return replace(backbone, tuned=module), Linear(weights.T, offsets)


def _cross_entropy(network: nn.Module, pixels: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(network(pixels)[0], labels)
