"""One pass over an input's tiles: through the encoder and into feature files."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from heapq import merge
from itertools import cycle
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Recipe
from pylorus.engine.encoders import Encoder, encoder_for
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Runner
from pylorus.slides.embedding.cache import budgets_made, find_features, note_budget
from pylorus.slides.embedding.writer import feature_writer
from pylorus.slides.features import FORMAT_VERSION, MadeFrom, read_features
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid, rows_among
from pylorus.stats.survey import even_sample

#: From ascending rows of a grid: each readable one with its features, once for each recipe.
type Reader = Callable[[np.ndarray], Generator[tuple[int, np.ndarray]]]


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
        if recipe.within != opened.item.within:  # or the file would misstate what it holds
            raise PylorusError(
                f"The model needs features of {recipe.within or 'all the tissue'}, but this "
                f"command reads {opened.item.within or 'all the tissue'}."
            )
        read_as = opened.item.kind, opened.mpp and float(opened.mpp)
        return key_of(
            FORMAT_VERSION, opened.fingerprint, read_as, recipe.identity(), self.precision
        )

    def reader(self, opened: OpenInput, planned: TileGrid, recipes: Sequence[Recipe]) -> Reader:
        """It encodes no tile that a stored file of another budget already holds."""
        known = [self._stored(opened, planned, recipe) for recipe in recipes]
        stains = [recipe.stain for recipe in recipes]

        def read(rows: np.ndarray) -> Generator[tuple[int, np.ndarray]]:
            is_new = np.array([any(row not in each for each in known) for row in rows.tolist()])
            new, old = rows[is_new], rows[~is_new].tolist()
            reused = ((row, each[row]) for row in old for each in known if each[row] is not None)
            if not len(new):
                yield from reused
                return
            with closing(opened.through(_runner(self), planned.select(new), stains)) as tiles:
                encoded = ((int(new[tile.index]), vector) for tile, vector in tiles)
                yield from merge(encoded, reused, key=itemgetter(0))

        return read

    def _stored(self, opened: OpenInput, planned: TileGrid, recipe: Recipe) -> dict[int, Any]:
        """The vectors of the largest sample made so far, by row. A corrupt tile has None."""
        for tiles in (None, *budgets_made(self.key(opened, recipe.with_tiles(None)))):
            if path := find_features(self.key(opened, recipe.with_tiles(tiles))):
                stored = read_features(path)
                assert stored.coords is not None
                rows = rows_among(planned.coords, stored.coords).tolist()
                vectors = zip(rows, stored.values, strict=True)
                return dict.fromkeys(even_sample(planned.coords, tiles).tolist()) | dict(vectors)
        return {}

    def write(self, opened: OpenInput, files: Mapping[Path, Recipe]) -> TileGrid:
        """Make each file by its recipe. The recipes differ only in their stain."""
        recipes = list(files.values())
        grid = opened.plan(recipes[0].tiling, recipes[0].tissue_rule)
        rows = even_sample(grid.coords, recipes[0].tiles)
        precision = _runner(self).precision((grid.size, grid.size, 3))
        with ExitStack() as stack:
            writers = [stack.enter_context(feature_writer(path)) for path in files]
            encoded = stack.enter_context(closing(self.reader(opened, grid, recipes)(rows)))
            for (row, vector), writer in zip(encoded, cycle(writers)):
                x, y = grid.coords[row].tolist()
                writer.add(x, y, vector)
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
                    quality=_quality(opened, recipe, len(grid), len(rows), len(writer)),
                )
                writer.finish(recipe, source)
                if recipe.tiles:
                    note_budget(self.key(opened, recipe.with_tiles(None)), recipe.tiles)
        return grid


@lru_cache(maxsize=4)  # One job may run each of a command's encoders in turn.
def _runner(embedder: Embedder) -> Runner:
    options = {"device": embedder.device, "precision": embedder.precision}
    return Runner(embedder.encoder.network(embedder.tile_px), options)


def _quality(
    opened: OpenInput, recipe: Recipe, planned: int, sampled: int, embedded: int
) -> dict[str, float]:
    quality: dict[str, float] = {"tiles": embedded, "corrupt_tiles": sampled - embedded}
    if recipe.tiles:
        quality["tiles_not_sampled"] = planned - sampled
    if not opened.is_whole(recipe.tiling):
        tissue = opened.tissue(recipe.tissue_rule)
        quality["tissue_mm2"] = round(tissue.area_mm2, 3)
        quality |= {f"{name}_share": round(share, 4) for name, share in tissue.shares.items()}
    return quality
