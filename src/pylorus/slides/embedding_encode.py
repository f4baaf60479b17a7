"""One pass over an input's tiles: through the encoder and into feature files."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import numpy as np

from pylorus.core.errors import PylorusError
from pylorus.core.progress import progress
from pylorus.core.recipe import TISSUE_RULES, Recipe
from pylorus.engine.encoders import Encoder, encoder_for
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Runner
from pylorus.slides.embedding_input import OpenInput
from pylorus.slides.features import FORMAT_VERSION, Source
from pylorus.slides.features_writer import feature_writer
from pylorus.slides.stream import Tile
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
        if recipe.tissue_rule not in TISSUE_RULES:
            raise PylorusError(
                f"This recipe finds tissue by the rule '{recipe.tissue_rule}', which this Pylorus "
                "does not have. Use the release that made it, or train again."
            )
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
        return ((tile.index, vector) for tile, vector in self._encode(opened, grid, [recipe]))

    def write(self, opened: OpenInput, files: Mapping[Path, Recipe]) -> TileGrid:
        """Make each file by its recipe. The recipes differ only in their stain."""
        recipes = list(files.values())
        grid = opened.plan(recipes[0].tiling, recipes[0].tissue_rule)
        precision = _runner(self).precision((grid.size, grid.size, 3))
        with ExitStack() as stack:
            writers = [stack.enter_context(feature_writer(path)) for path in files]
            encoded = stack.enter_context(closing(self._encode(opened, grid, recipes)))
            advance = stack.enter_context(progress(opened.item.id, len(grid) * len(files), "tiles"))
            for (tile, vector), writer in zip(encoded, cycle(writers)):
                writer.add(tile.x, tile.y, vector)
                advance(1)
            for writer, recipe in zip(writers, recipes, strict=True):
                source = Source(
                    path=str(opened.item.path),
                    fingerprint=opened.fingerprint,
                    key=self.key(opened, recipe),
                    precision=precision,
                    size=opened.size,
                    span=grid.span,
                    mpp=opened.mpp,
                    scanner=opened.slide.scanner if opened.slide else None,
                    quality=_quality(opened, len(grid), len(writer)),
                )
                writer.finish(recipe, source)
        return grid

    def _encode(
        self, opened: OpenInput, grid: TileGrid, recipes: Sequence[Recipe]
    ) -> Generator[tuple[Tile, np.ndarray], None, None]:
        """Each tile once for each recipe, in turn."""
        runner = _runner(self)
        transforms = [opened.stain_transform(recipe.stain, runner.in_torch) for recipe in recipes]

        def variants(pixels: np.ndarray, x: int, y: int) -> Any:
            return [apply(pixels, x, y) if apply else pixels for apply in transforms]

        with closing(opened.tiles(grid, variants)) as tiles:
            each = (tile._replace(pixels=pixels) for tile in tiles for pixels in tile.pixels)
            yield from runner.map_tiles(each)


@lru_cache(maxsize=1)
def _runner(embedder: Embedder) -> Runner:
    options = {"device": embedder.device, "precision": embedder.precision}
    return Runner(embedder.encoder.network(embedder.tile_px), options)


def _quality(opened: OpenInput, planned: int, embedded: int) -> dict[str, float]:
    quality: dict[str, float] = {"tiles": embedded, "corrupt_tiles": planned - embedded}
    if tissue := opened.tissue:
        quality["tissue_mm2"] = round(tissue.area_mm2, 3)
        quality |= {f"{name}_share": round(share, 4) for name, share in tissue.shares.items()}
    return quality
