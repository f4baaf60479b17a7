"""The tiles that a classifier learns from. Only their places are kept; pixels are read again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.recipe import TISSUE_RULE, Stain, Tiling
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.engine.memo import key_of
from pylorus.learn.tiles.choosing import Chosen, Row
from pylorus.slides.embedding import pixel_inputs
from pylorus.slides.embedding_input import Input, OpenInput, open_input
from pylorus.slides.stain import tile_transform
from pylorus.slides.stream import Transform
from pylorus.slides.tiling import TileGrid

Chooser = Callable[[Row, OpenInput, TileGrid], Chosen]
COLUMNS = ["input", "patient", "tile", "x", "y", "truth"]
_KEPT_BYTES = 1 << 30


class TileSource:
    """Tiles are named by rows of a table: `input` (a cohort row's id) and `tile` (a number in it).

    Unless `scaled`, images are tiled in their own pixels, whatever their `mpp`.
    """

    def __init__(
        self,
        tiling: Tiling,
        options: Mapping[str, Any],
        scaled: bool = True,
        rule: str = TISSUE_RULE,
    ) -> None:
        self.tiling, self.options, self.scaled, self.rule = tiling, options, scaled, rule
        self.inputs: dict[str, Input] = {}
        self.grids: dict[str, TileGrid] = {}
        self._keys: dict[str, str] = {}
        self._stain = Stain()
        self._transforms: dict[str, Transform] = {}
        self._kept: dict[tuple[str, int], np.ndarray] = {}

    def add(self, rows: pd.DataFrame, choose: Chooser) -> tuple[pd.DataFrame, list[Exclusion]]:
        """The readable tiles that `choose` picks from each row, and the rows that failed."""
        inputs = pixel_inputs(rows, self.options)
        if not self.scaled:
            inputs = {k: replace(item, mpp=None, fallback_mpp=None) for k, item in inputs.items()}
        records: dict[str, Any] = {row["id"]: row for row in rows.to_dict("records")}
        jobs = {name: (item, records[name]) for name, item in inputs.items()}
        found, failures = run_jobs(
            partial(_plan, self.tiling, self.rule, choose), jobs, "Finding tiles"
        )
        table = []
        for name, (grid, truth, key) in found.items():
            self.inputs[name], self.grids[name], self._keys[name] = inputs[name], grid, key
            places = enumerate(zip(grid.coords.tolist(), truth, strict=True))
            table += [(name, records[name]["patient"], n, *at, kind) for n, (at, kind) in places]
        self._kept.clear()
        return pd.DataFrame(table, columns=COLUMNS), failures

    def key(self, name: str) -> str:
        """Changes when an input's tiles do."""
        return self._keys[name]

    def pixels(
        self, tiles: pd.DataFrame, stain: Stain, keep: bool = False
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each row's position and normalised pixels, input by input and in rising `tile` order.

        `keep` holds up to a gigabyte of them for the next epoch.
        """
        if stain != self._stain:
            self._stain, self._transforms, self._kept = stain, {}, {}
        numbers = tiles["tile"].to_numpy()
        for group, positions in tiles.groupby("input", sort=False).indices.items():
            name = str(group)
            wanted: dict[int, list[int]] = {}
            for position in sorted(positions, key=numbers.__getitem__):
                wanted.setdefault(int(numbers[position]), []).append(int(position))
            unread = self._read(name, [n for n in wanted if (name, n) not in self._kept])
            for number, copies in wanted.items():
                if (pixels := self._kept.get((name, number))) is None:
                    pixels = next(unread)
                    if keep and len(self._kept) * pixels.nbytes < _KEPT_BYTES:
                        self._kept[name, number] = pixels
                yield from ((position, pixels) for position in copies)
            next(unread, None)  # Reaching its end closes the slide.

    def _read(self, name: str, numbers: list[int]) -> Iterator[np.ndarray]:
        if not numbers:
            return
        with open_input(self.inputs[name]) as opened:
            if opened.slide is None:
                opened.plan(self.tiling)  # which loads the image
            if name not in self._transforms:
                self._transforms[name] = tile_transform(self._stain, opened.slide) or _unchanged
            grid = self.grids[name].select(np.array(numbers))
            for tile in opened.tiles(grid, self._transforms[name]):
                yield tile.pixels


def _plan(
    tiling: Tiling, rule: str, choose: Chooser, job: tuple[Input, Row]
) -> tuple[TileGrid, Any, str]:
    item, row = job
    with open_input(item) as opened:
        grid = opened.plan(tiling, rule)
        kept, truth = choose(row, opened, grid)
        grid = grid.select(kept)
        # Decoding them now turns a damaged file into one exclusion, not a failure in mid-training.
        readable = np.array([tile.index for tile in opened.tiles(grid, _unchanged)])
        grid = grid.select(readable)
        key = key_of(opened.fingerprint, opened.mpp, grid.span, grid.size, grid.coords.tobytes())
        return grid, truth[readable], key


def _unchanged(pixels: np.ndarray, x: int, y: int) -> np.ndarray:
    return pixels
