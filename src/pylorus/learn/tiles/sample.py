"""The tiles that a classifier learns from or scores. Only their places are kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.core.recipe import TISSUE_RULE, Stain, Tiling
from pylorus.core.result import Exclusion
from pylorus.engine.memo import key_of
from pylorus.engine.store import Store
from pylorus.learn.tiles.choosing import Chosen
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.stream import Transform
from pylorus.slides.tiling import TileGrid

_KEPT_BYTES = 1 << 30


class Sampled(NamedTuple):
    grid: TileGrid
    columns: dict[str, np.ndarray]
    #: Changes when the tiles' pixels do.
    key: str


@dataclass(frozen=True)
class TileSample(PixelMeasure[Sampled]):
    """Unless `scaled`, images are tiled in their own pixels, whatever their `mpp`."""

    tiling: Tiling
    choose: Callable[[OpenInput, TileGrid], Chosen]
    scaled: bool = True
    rule: str = TISSUE_RULE
    activity = "Finding tiles"

    def view(self, opened: OpenInput) -> OpenInput:
        return opened.for_model(self.scaled, self.rule)

    def take(self, opened: OpenInput) -> Sampled:
        view = self.view(opened)
        grid = view.plan(self.tiling, self.rule)
        kept, columns = self.choose(view, grid)
        # Decoding them now turns a damaged file into one exclusion, not a failure in mid-training.
        readable = np.array([tile.index for tile in view.tiles(grid.select(kept))])
        grid = grid.select(kept[readable])
        key = key_of(view.fingerprint, view.mpp, grid.span, grid.size, grid.coords.tobytes())
        return Sampled(grid, {name: values[readable] for name, values in columns.items()}, key)


@dataclass(frozen=True)
class TileSet:
    """`table` has a row for each tile: `input`, `patient`, `tile` (its number there), `x` and `y`."""

    sample: TileSample
    rows: pd.DataFrame
    table: pd.DataFrame

    @classmethod
    def of(cls, sample: TileSample, rows: pd.DataFrame, store: Store) -> Self:
        """All the sample's tiles, of the rows that could be read."""
        found = store.get(sample, rows)
        patients = dict(zip(rows["id"], rows["patient"], strict=True))
        columns: dict[str, list[Any]] = {
            name: [] for name in ("input", "patient", "tile", "x", "y", "truth")
        }
        for name, (grid, own, _) in found.items():
            count, (x, y) = len(grid), grid.coords.T
            places = {
                "input": [name] * count,
                "patient": [patients[name]] * count,
                "tile": range(count),
            }
            for column, values in (places | {"x": x, "y": y} | own).items():
                columns.setdefault(column, []).extend(values)
        return cls(sample, rows, pd.DataFrame(columns))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def used_rows(self) -> pd.DataFrame:
        return self.rows[self.rows["id"].isin(self.table["input"])]

    def where(self, keep: np.ndarray | pd.Series) -> Self:
        return replace(self, table=self.table[keep])

    def assign(self, **columns: object) -> Self:
        return replace(self, table=self.table.assign(**columns))

    def gather(self, of_input: Callable[[str], np.ndarray]) -> np.ndarray:
        """A row for each tile, from arrays that have one for each of an input's sampled tiles."""
        numbers, gathered = self.table["tile"].to_numpy(), np.empty((0, 0))
        for name, positions in self.table.groupby("input", sort=False).indices.items():
            own = of_input(str(name))
            if not gathered.size:
                gathered = np.empty((len(self), *own.shape[1:]), own.dtype)
            gathered[positions] = own[numbers[positions]]
        return gathered


def annotated_tiles(
    sample: TileSample, rows: pd.DataFrame, store: Store
) -> tuple[TileSet, list[Exclusion]]:
    """The tiles of the rows that have an annotation, of which there must be some."""
    if not {"slide", "annotation"} <= set(rows) or not len(rows := annotated_rows(rows)):
        raise PylorusError(
            "Nothing says what the tiles show. Give each 'slide' an 'annotation' file in the table."
        )
    tiles, failures = TileSet.of(sample, rows, store), store.get(sample, rows).failures
    if not len(tiles):
        reasons = listing((f"{item.id}: {item.reason}" for item in failures), 2)
        raise PylorusError(f"No annotated slide could be used. {reasons}")
    return tiles, failures


def annotated_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["annotation"].notna()] if "annotation" in rows else rows[:0]


class TilePixels:
    """Normalised pixels in any order, for fine-tuning. Up to a gigabyte wait for the next epoch."""

    def __init__(self, tiles: TileSet, stain: Stain, store: Store) -> None:
        self._tiles, self._stain = tiles, stain
        self._inputs = tiles.sample.inputs(tiles.used_rows, store.options)
        self._sampled = store.get(tiles.sample, tiles.used_rows)
        self._transforms: dict[str, Transform | None] = {}
        self._kept: dict[tuple[str, int], np.ndarray] = {}

    def read(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For these rows of the table, each one's position among them and its pixels."""
        table = self._tiles.table.iloc[rows]
        numbers = table["tile"].to_numpy()
        for group, positions in table.groupby("input", sort=False).indices.items():
            name, own = str(group), numbers[positions]
            wanted = np.unique(own).tolist()
            unread = self._decode(name, [n for n in wanted if (name, n) not in self._kept])
            for number in wanted:
                if (pixels := self._kept.get((name, number))) is None:
                    pixels = next(unread)
                    if len(self._kept) * pixels.nbytes < _KEPT_BYTES:
                        self._kept[name, number] = pixels
                yield from ((position, pixels) for position in positions[own == number].tolist())
            next(unread, None)  # Reaching its end closes the slide.

    def _decode(self, name: str, numbers: list[int]) -> Iterator[np.ndarray]:
        if not numbers:
            return
        with OpenInput(self._inputs[name]) as opened:
            view = self._tiles.sample.view(opened)
            if name not in self._transforms:
                self._transforms[name] = view.stain_transform(self._stain)
            grid = self._sampled[name].grid.select(np.array(numbers))
            yield from (tile.pixels for tile in view.tiles(grid, self._transforms[name]))
