"""One pass over an input's tiles: through the encoder and into feature files."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import numpy as np

from pylorus.core.recipe import Recipe
from pylorus.engine.encoders import Encoder, encoder_for
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Runner
from pylorus.slides.embedding.writer import feature_writer
from pylorus.slides.features import FORMAT_VERSION, MadeFrom
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid


@dataclass(frozen=True)
class Embedder:
    """Small enough to send to another process, which then compiles the encoder once."""

    encoder: Encoder
    tile_px: int
    device: str
    precision: str

    @classmethod
    def of(cls, recipe: Recipe, options: Mapping[str, Any]) -> Self:
        encoder = encoder_for(recipe, options.get("encoder"))
        device, precision = options.get("device", "auto"), options.get("precision", "auto")
        embedder = cls(encoder, recipe.tiling.size_px, device, precision)
        _runner(embedder)  # refuses a wrong device or precision now; compiles nothing yet
        return embedder

    @property
    def memory(self) -> int:
        """Roughly, in bytes: the weights as stored, and again as compiled, with some to spare."""
        return round(2.25 * self.encoder.weights_file.stat().st_size)

    def key(self, opened: OpenInput, recipe: Recipe) -> str:
        read_as = opened.item.kind, opened.mpp and float(opened.mpp)
        return key_of(
            FORMAT_VERSION, opened.fingerprint, read_as, recipe.identity(), self.precision
        )

    def vectors(
        self, opened: OpenInput, grid: TileGrid, recipe: Recipe
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each readable tile's row in `grid`, and its features."""
        return (
            (tile.index, vector)
            for tile, vector in opened.through(_runner(self), grid, [recipe.stain])
        )

    def write(self, opened: OpenInput, files: Mapping[Path, Recipe]) -> TileGrid:
        """Make each file by its recipe. The recipes differ only in their stain."""
        recipes = list(files.values())
        grid = opened.plan(recipes[0].tiling, recipes[0].tissue_rule)
        precision = _runner(self).precision((grid.size, grid.size, 3))
        with ExitStack() as stack:
            writers = [stack.enter_context(feature_writer(path)) for path in files]
            stains = [recipe.stain for recipe in recipes]
            encoded = stack.enter_context(closing(opened.through(_runner(self), grid, stains)))
            for (tile, vector), writer in zip(encoded, cycle(writers)):
                writer.add(tile.x, tile.y, vector)
            for writer, recipe in zip(writers, recipes, strict=True):
                source = MadeFrom(
                    path=str(opened.item.path),
                    fingerprint=opened.fingerprint,
                    key=self.key(opened, recipe),
                    precision=precision,
                    size=opened.size,
                    span=grid.span,
                    mpp=opened.mpp,
                    scanner=opened.slide.scanner if opened.item.is_scaled else None,
                    quality=_quality(opened, recipe, len(grid), len(writer)),
                )
                writer.finish(recipe, source)
        return grid


@lru_cache(maxsize=4)  # One job may run each of a command's encoders in turn.
def _runner(embedder: Embedder) -> Runner:
    options = {"device": embedder.device, "precision": embedder.precision}
    return Runner(embedder.encoder.network(embedder.tile_px), options)


def _quality(opened: OpenInput, recipe: Recipe, planned: int, embedded: int) -> dict[str, float]:
    quality: dict[str, float] = {"tiles": embedded, "corrupt_tiles": planned - embedded}
    if not opened.is_whole(recipe.tiling):
        tissue = opened.tissue(recipe.tissue_rule)
        quality["tissue_mm2"] = round(tissue.area_mm2, 3)
        quality |= {f"{name}_share": round(share, 4) for name, share in tissue.shares.items()}
    return quality
