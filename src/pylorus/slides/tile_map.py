"""What a model found on each tile of a slide, and the files that hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError
from pylorus.core.files import write_csv, write_json
from pylorus.core.stored import read_stored
from pylorus.slides.geojson import Objects, tile_shapes, write_geojson

TILES_FILE, LEGEND_FILE, MAP_PICTURE = "tiles.csv", "legend.json", "map.png"
PLACES = "x", "y", "span"
_FORMAT_1_TITLES = {
    "pull": "Contribution to the score",
    "attention": "Attention (1 is average)",
    "score": "Tile score",
    "infiltration": "Lymphocyte infiltration",
}


class Heat(NamedTuple):
    """One heat map of a slide, with a value for each tile."""

    file: str
    label: str
    values: np.ndarray
    limits: tuple[float, float]


@dataclass(frozen=True)
class TileMap:
    coords: np.ndarray  # top left
    span: float
    #: A row for each tile. Its class is in `region`, or else is the highest of the `prob_` columns.
    values: pd.DataFrame
    colours: Mapping[str, str] = field(default_factory=dict)  # by class
    titles: Mapping[str, str] = field(default_factory=dict)  # by column
    in_microns: bool = False  # as STAMP's features are; otherwise, level-0 pixels
    #: Over the whole slide: each point's class, by its place in `colours`, or -1.
    #: Without it, the classes in `region` are drawn tile by tile.
    raster: np.ndarray | None = None
    #: Each class's polygons.
    outlines: Mapping[str, np.ndarray] = field(default_factory=dict)
    heat: Sequence[Heat] = ()
    #: The slide's further files, by name: a table, or a record for JSON.
    beside: Mapping[str, pd.DataFrame | dict] = field(default_factory=dict)
    #: False for another tool's tiles, whose places may not be those of the slide at hand.
    fits_slide: bool = True
    #: The scale of `coords`, where no slide gives it.
    mpp: float | None = None

    @property
    def table(self) -> pd.DataFrame:
        places = pd.DataFrame(self.coords, columns=["x", "y"]).assign(span=self.span)
        return places.add_suffix("_um" if self.in_microns else "").join(self.values)

    @property
    def chances(self) -> pd.DataFrame:
        """Tiles x classes. A tile that has no class has NaN."""
        if "region" not in self.values:
            return self.values.filter(regex="^prob_").rename(columns=lambda name: name[5:])
        regions = self.values["region"].replace("", None).dropna()
        return pd.get_dummies(regions, dtype=float).reindex(self.values.index)

    def write(self, folder: Path, origin: tuple[float, float] | None) -> None:
        """The files for QuPath need the slide's `origin`, and are left out without it."""
        write_csv(folder / TILES_FILE, self.table)
        write_json(folder / LEGEND_FILE, {"colours": self.colours, "titles": self.titles})
        for name, content in self.beside.items():
            write: Any = write_csv if isinstance(content, pd.DataFrame) else write_json
            write(folder / name, content)
        if origin is None:
            return
        chances, classes = self.chances.dropna(), np.full(len(self.coords), None)
        if chances.size:
            classes[chances.index] = chances.idxmax(axis=1)
        numbers = {str(k): v.to_numpy() for k, v in self.values.select_dtypes("number").items()}
        tiles = Objects("tile", tile_shapes(self.coords, self.span), classes, numbers)
        write_geojson(folder / "tiles.geojson", [tiles], self.colours, origin)
        if self.outlines:
            regions = (Objects("annotation", v, [k] * len(v)) for k, v in self.outlines.items())
            write_geojson(folder / "regions.geojson", regions, self.colours, origin)

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        in_microns = "x_um" in table
        table = table.rename(columns={f"{name}_um": name for name in PLACES})
        if table.empty or not set(PLACES) <= set(table):
            raise InputError("The map has no tiles with an x, y and span. Run predict again.")
        places = table[list(PLACES)].to_numpy(float)
        values = table.drop(columns=list(PLACES)).reset_index(drop=True)
        return cls(places[:, :2], float(places[0, 2]), values, in_microns=in_microns)

    @classmethod
    def read(cls, path: Path, legend: Path, most_rows: int | None = None) -> Self:
        """Results of format 1 have no `legend`, and so no colours."""
        table = pd.read_csv(path, keep_default_na=False, na_values=[""], nrows=most_rows)
        known = read_stored(legend) if legend.is_file() else {}
        return replace(
            cls.of_table(table),
            colours=known.get("colours", {}),
            titles=known.get("titles", _FORMAT_1_TITLES),
        )

    def in_pixels(self, mpp: float) -> Self:
        if not self.in_microns:
            return self
        return replace(self, coords=self.coords / mpp, span=self.span / mpp, in_microns=False)
