"""A file of tile features for each input, through the cache that all commands share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pylorus.core.recipe import Recipe
from pylorus.slides.embedding.cache import cache_path, find_features
from pylorus.slides.embedding.embedder import Embedder
from pylorus.slides.opened import OpenInput, PixelMeasure


@dataclass(frozen=True)
class Embedding(PixelMeasure[Path]):
    """It is no `CachedMeasure`, since its files are those of `embed`, and may lie in that folder.

    Of the options, `device` and `precision` apply, and `encoder` may say where the weights now are.
    """

    recipe: Recipe
    options: Mapping[str, Any] = field(repr=False)
    scaled: bool = True
    #: Recipes that differ only in stain, made in the same pass so that no tile is decoded twice.
    together: Sequence[Recipe] = field(default=(), repr=False)
    activity = "Embedding"
    runs_network = True

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder.of(self.recipe, self.options)

    @property
    def memory(self) -> int:
        return self.embedder.memory

    def take(self, opened: OpenInput) -> Path:
        opened = opened.for_model(self.scaled, self.recipe.tissue_rule)
        tiles = self.recipe.tiles
        if tiles and tiles >= len(opened.plan(self.recipe.tiling, self.recipe.tissue_rule)):
            tiles = None  # so that a small slide's file serves every budget
        wanted = (each.with_tiles(tiles) for each in (self.recipe, *self.together))
        recipes = {self.embedder.key(opened, each): each for each in wanted}
        found = {key: find_features(key) for key in recipes}
        if missing := {cache_path(key): recipes[key] for key, path in found.items() if not path}:
            self.embedder.write(opened, missing)
        own = next(iter(found))
        return found[own] or cache_path(own)
