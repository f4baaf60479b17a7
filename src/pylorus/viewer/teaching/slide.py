"""One slide while it is taught from: its tiles, which are marked, and what is known of each."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from pylorus.core.units import area_in_mm2
from pylorus.learn.tiles.choosing import tile_classes
from pylorus.learn.tiles.settings import TileSettings
from pylorus.slides.annotations import Region
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.tile_shares import tile_shares
from pylorus.slides.tiling import TileGrid
from pylorus.stats.survey import spread_order
from pylorus.viewer.teaching.marks import NOTHING, Areas, Marks, joined


@dataclass(frozen=True)
class Known:
    """The features of some tiles. It is replaced and never changed, so any thread may read it."""

    #: For each of the slide's tiles, its row of `values`, or -1.
    places: np.ndarray
    values: np.ndarray

    @classmethod
    def nothing(cls, tiles: int) -> Self:
        return cls(np.full(tiles, -1, np.int32), np.empty((0, 0), np.float32))

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.places >= 0)

    def among(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.places[rows] >= 0]

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self.values[self.places[rows]]

    def plus(self, rows: np.ndarray, values: np.ndarray) -> Self:
        places = self.places.copy()
        places[rows] = len(self.values) + np.arange(len(rows))
        return type(self)(places, np.r_[self.values, values] if len(self.values) else values)

    def only(self, rows: np.ndarray) -> Self:
        rows = self.among(np.unique(rows))
        return self.nothing(len(self.places)).plus(rows, self.of(rows))


class TaughtTiles:
    def __init__(self, opened: OpenInput, grid: TileGrid, settings: TileSettings) -> None:
        self.grid, self._settings = grid, settings
        #: Every beginning of this order is spread evenly over the tissue.
        self.order = spread_order(grid.coords, np.random.default_rng(0))[0]
        tissue = tile_shares(opened.tissue().solid, opened.size, grid.coords, grid.span)
        self.areas_mm2 = tissue * area_in_mm2(grid.span**2, opened.slide.mpp)
        #: By the scout, and by the encoder.
        self.coarse = self.fine = Known.nothing(len(grid))
        self.unreadable = np.zeros(len(grid), bool)
        #: Each tile's marked class, or None; and for each class, the tiles that are learnt from.
        self.truth = np.full(len(grid), None, object)
        self.examples: dict[str, np.ndarray] = {}
        #: How many tiles are marked with each class.
        self.counts: dict[str, int] = {}
        self._areas: Areas = {}

    @property
    def example_rows(self) -> np.ndarray:
        """The classes take turns, so that the first few hold some of each."""
        each = [np.empty(0, int), *self.examples.values()]
        turns = np.concatenate([np.arange(len(rows)) for rows in each])
        return np.concatenate(each)[turns.argsort(kind="stable")]

    def within(self, box: tuple[float, ...]) -> np.ndarray:
        """The tiles that a box touches, in `order`."""
        boxes = self.grid.boxes[self.order]
        return self.order[((boxes[:, 2:] > box[:2]) & (boxes[:, :2] < box[2:])).all(axis=1)]

    def follow(self, areas: Areas) -> None:
        """Label anew only the tiles where the marks have changed."""
        pairs = (
            (self._areas.get(n, NOTHING), areas.get(n, NOTHING)) for n in {*areas, *self._areas}
        )
        changed = joined(
            shapely.envelope(a.symmetric_difference(b)) for a, b in pairs if a is not b
        )
        self._areas = areas
        if changed.is_empty or not len(rows := self.within(changed.bounds)):
            return
        regions, truth = [Region(area, name) for name, area in areas.items()], self.truth.copy()
        truth[rows] = tile_classes(regions, self.grid.select(rows), self._settings.min_share)[0]
        most, in_order = self._settings.tiles_per_class, truth[self.order]
        marked = {name: self.order[in_order == name] for name in sorted(set(truth) - {None})}
        self.examples = {name: own[:most] for name, own in marked.items()}
        self.truth, self.counts = truth, {name: len(own) for name, own in marked.items()}


@dataclass(eq=False)
class TaughtSlide:
    number: int
    item: Input
    patient: str
    marks: Marks
    #: A file of regions that some model predicted, which may be accepted as marks.
    predicted: Path | None
    #: Once its tissue has been found.
    tiles: TaughtTiles | None = None
    problem: str = ""
