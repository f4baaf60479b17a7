"""Running the scout and the encoder on a few tiles at a time, and keeping what they found."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import atomic_with_checksum, is_intact
from pylorus.core.errors import InputError
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Runner
from pylorus.learn.scout.glance import SCOUT_PX, Glance
from pylorus.learn.tiles.learner import TileLearner
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid
from pylorus.viewer.teaching.slide import Known, TaughtTiles


class TileReader:
    def __init__(self, learner: TileLearner) -> None:
        self.learner = learner
        self._glance = Glance.of(learner.recipe, learner.backbone.options)

    def plan(self, opened: OpenInput) -> TaughtTiles:
        tiles = TaughtTiles(opened, opened.plan(self.learner.recipe.tiling), self.learner.settings)
        self.recall(opened, tiles)
        return tiles

    def scout(self, opened: OpenInput, tiles: TaughtTiles, rows: np.ndarray) -> None:
        grid = replace(tiles.grid, size=SCOUT_PX)
        if found := _read(opened, tiles, grid, rows, self._glance.runner()):
            tiles.coarse = tiles.coarse.plus(
                np.array(list(found)), np.stack(list(found.values()), dtype=np.float16)
            )

    def encode(self, opened: OpenInput, tiles: TaughtTiles, rows: np.ndarray) -> None:
        if found := _read(opened, tiles, tiles.grid, rows, self.learner.backbone.runner(len(rows))):
            tiles.fine = tiles.fine.plus(np.array(list(found)), np.stack(list(found.values())))

    def keep(self, opened: OpenInput, tiles: TaughtTiles) -> None:
        """In the cache, for the next time that the slide is opened."""
        self.recall(opened, tiles)
        coarse, fine = tiles.coarse, tiles.fine
        with atomic_with_checksum(self._path(opened)) as partial:
            np.savez(partial, coarse.places, coarse.values, fine.places, fine.values)

    def recall(self, opened: OpenInput, tiles: TaughtTiles) -> None:
        if is_intact(path := self._path(opened)):
            with np.load(path) as stored:
                arrays = list(stored.values())
            tiles.coarse = _merged(tiles.coarse, Known(*arrays[:2]))
            tiles.fine = _merged(tiles.fine, Known(*arrays[2:]))

    def _path(self, opened: OpenInput) -> Path:
        key = key_of(self._glance.key, self.learner.backbone, opened.identity)
        return cache_folder("teaching") / f"{key}.npz"


def _read(
    opened: OpenInput, tiles: TaughtTiles, grid: TileGrid, rows: np.ndarray, runner: Runner
) -> dict[int, np.ndarray]:
    """By row. The corrupt tiles among so few say nothing of the slide, and are only passed over."""
    rows, found = np.sort(rows), {}
    with suppress(InputError):
        for tile, values in runner.map_tiles(opened.tiles(grid.select(rows))):
            found[int(rows[tile.index])] = values
    opened.slide.refuse_if_changed()
    tiles.unreadable[np.setdiff1d(rows, list(found))] = True
    return found


def _merged(known: Known, more: Known) -> Known:
    new = np.setdiff1d(more.rows, known.rows)
    return known.plus(new, more.of(new)) if len(new) else known
