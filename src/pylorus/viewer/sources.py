"""The slides, images and scans that a folder of results names."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.roles import COMPANIONS, KINDS

_FILE_ROLES = (*KINDS, *COMPANIONS, "tile_scores")
_SLIDE_FILES = "annotation", "mask", "artefacts", "tile_scores"


@dataclass(frozen=True, eq=False)
class Viewable:
    """One thing to look at. `cells` is its row of inputs.csv, and `files` the paths in that.

    Unlike a model's input, it may be of any kind, and its files may have moved or be gone.
    """

    id: str
    kind: str  # "slide", "image", "ct", or "features" where no slide is named
    cells: dict[str, str]
    files: dict[str, Path]

    @property
    def patient(self) -> str:
        return self.cells.get("patient", self.id)

    def number(self, column: str) -> float | None:
        return float(self.cells[column]) if column in self.cells else None


def read_sources(table: pd.DataFrame, folder: Path) -> list[Viewable]:
    return [source for row in table.to_dict("records") for source in _in_row(row, folder)]


def _in_row(row: dict[Any, Any], folder: Path) -> Iterator[Viewable]:
    """A row with both a CT and a slide gives two."""
    cells = {name: cell for name, cell in row.items() if isinstance(cell, str)}
    paths = {role: folder / cells[role] for role in _FILE_ROLES if role in cells}

    def source(kind: str, *companions: str) -> Viewable:
        files = {role: paths[role] for role in (kind, *companions) if role in paths}
        return Viewable(cells["id"], kind, cells, files)

    if "ct" in paths:
        yield source("ct", "mask", "mask2")
        paths.pop("mask", None)
    kind = next((kind for kind in ("slide", "image", "features") if kind in paths), None)
    if kind or "ct" not in paths:
        yield source(kind or "features", *_SLIDE_FILES)
