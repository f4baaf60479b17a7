"""A bounded sample of tissue tiles from one input, to learn or to show its colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylorus.core.errors import InputError
from pylorus.core.recipe import Stain, Tiling
from pylorus.slides.images import read_image, resize
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.stain import normalise, tile_transform
from pylorus.slides.stain.density import is_blank
from pylorus.slides.stain.normalisers import Pixels


class StainSample(NamedTuple):
    item: Input
    tiles: list[Pixels]


def sample_tiles(tiling: Tiling, most: int, seed: int, item: Input) -> StainSample:
    """In random order. A plain image is one tile, as it is for an encoder."""
    if item.kind == "image":
        tiles = [resize(read_image(item.path), (tiling.size_px, tiling.size_px))]
    else:
        with OpenInput(item) as opened:
            grid = opened.plan(tiling)
            chosen = np.random.default_rng(seed).permutation(len(grid))[:most]
            read = list(opened.tiles(grid.select(np.sort(chosen))))
        tiles = [read[i].pixels for i in np.random.default_rng(seed).permutation(len(read))]
    if not (tiles := [tile for tile in tiles if not is_blank(tile)]):
        raise InputError(f"{item.path.name} shows no stained tissue.")
    return StainSample(item, tiles)


def normalised(sample: StainSample, stain: Stain) -> Sequence[Pixels]:
    """The tiles as a command would see them, with their slide's own estimate."""
    item = sample.item
    if item.kind == "image":
        return [normalise(tile, stain) for tile in sample.tiles]
    with item.open_slide() as slide:
        transform = tile_transform(stain, slide)
    return [transform(tile, 0, 0) if transform else tile for tile in sample.tiles]
