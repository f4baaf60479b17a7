"""layout.csv, which is the user's: what they wrote in it outlasts every change that we make."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.columns import find_column
from pylorus.cohort.spelling import tidy
from pylorus.cohort.table import read_text
from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.core.files import write_csv
from pylorus.core.options import TableArg
from pylorus.slides.lesion.placements import Placement, Slot, assume_layout, with_gaps

Cells = dict[Any, Any]
_FIELDS = list(Placement.model_fields)


class LayoutTable:
    """`rows` has each specimen's placements. A row whose strip number is blank is not among them.

    `names` are the specimens' and slides' own, which a spreadsheet may have turned from 007 to 7.
    """

    def __init__(self, source: TableArg | None = None, names: Iterable[str] = ()) -> None:
        table = pd.DataFrame(columns=_FIELDS) if source is None else read_text(source)
        table = table.rename(columns={find_column(table, name): name for name in _FIELDS})
        self._columns, self._cells = list(table.columns), table.to_dict("records")
        self.rows: dict[str, list[Placement]] = {}
        respelt = respelling(names)
        for line, cells in enumerate(self._cells, 2):
            for column in ("specimen", "slide"):
                cells[column] = cells[column] and respelt(cells[column])
            if cells["strip"] is not None:
                placement = _parsed(cells, f"row {line} of the layout")
                self.rows.setdefault(placement.specimen, []).append(placement)
                cells.update(_as_cells(placement))

    def replace(self, specimen: str, placements: Sequence[Placement]) -> None:
        """Notes in other columns stay with their tissue, in a row with no strip if need be."""
        if list(placements) == self.rows.get(specimen):
            return
        old = [cells for cells in self._cells if cells["specimen"] == specimen]
        place = self._cells.index(old[0]) if old else len(self._cells)
        numbered = [cells for cells in old if cells["strip"] is not None]
        earlier = list(zip(self.rows.get(specimen, []), numbered, strict=True))
        new = []
        for row in placements:
            same = next((pair for pair in earlier if pair[0].tissue == row.tissue), None)
            if same:
                earlier.remove(same)
            new.append((same[1] if same else dict.fromkeys(self._columns)) | _as_cells(row))
        notes = set(self._columns) - set(_FIELDS)
        new += [c | {"strip": None} for _, c in earlier if any(c[name] for name in notes)]
        new += [cells for cells in old if cells["strip"] is None]
        self._cells = [cells for cells in self._cells if cells["specimen"] != specimen]
        self._cells[place:place] = new
        self.rows[specimen] = list(placements)

    def write(self, path: Path) -> None:
        write_csv(path, pd.DataFrame(self._cells, columns=self._columns, dtype=object))


class Layouts:
    """Chooses between the user's corrections and a fresh assumption, and never loses the first.

    What was assumed is kept beside the layout. That shows which specimens were corrected, and
    whether their pieces are still those that the corrections were made for.
    """

    FILES = "layout.csv", ".assumed-layout.csv"

    def __init__(
        self,
        output: Path,
        given: TableArg | None,
        specimens: list[str],
        slides: Iterable[str] = (),
    ) -> None:
        current, assumed = (path if (path := output / n).exists() else None for n in self.FILES)
        self.is_given = given is not None
        self.assumed = LayoutTable(assumed)
        self.table = LayoutTable(current if given is None else given, [*specimens, *slides])
        if unknown := set(self.table.rows) - set(specimens) - set(self.assumed.rows):
            raise PylorusError(
                f"The layout names {listing(unknown)}. The specimens are: {listing(specimens)}."
            )

    def choose(self, specimen: str, slots: Sequence[Slot]) -> tuple[list[Placement], bool]:
        """A specimen's rows, and whether they are the user's."""
        fresh = assume_layout(specimen, slots)
        before, rows = self.assumed.rows.get(specimen), self.table.rows.get(specimen)
        if rows is None or (rows == before and not self.is_given):
            rows = fresh
        elif before != fresh and not self.is_given:
            raise InputError(
                "Its slides or their strips have changed since the layout was corrected. Delete "
                "its rows from layout.csv to start again, or pass that file as --layout to insist."
            )
        self.assumed.replace(specimen, fresh)
        self.table.replace(specimen, rows)
        return rows, with_gaps(rows) != with_gaps(fresh)

    def write(self, folder: Path) -> None:
        for name, table in zip(self.FILES, (self.table, self.assumed), strict=True):
            table.write(folder / name)


def _parsed(cells: Cells, where: str) -> Placement:
    given = {name: cells[name] for name in _FIELDS if cells[name] is not None}
    pieces = tidy(given.get("pieces", ""))
    if not re.fullmatch(r"(\d+( ?\+ ?\d+)*)?", pieces):
        raise PylorusError(f"In {where}: write pieces as 2 or 2+3, not '{pieces}'.")
    given["pieces"] = re.findall(r"\d+", pieces)
    given["strip"] = tidy(given["strip"])
    given["offset_mm"] = (
        tidy(given.get("offset_mm", 0)).replace(",", ".").removesuffix("mm").strip()
    )
    return Placement.parse(given, where)


def _as_cells(row: Placement) -> Cells:
    switches = {name: "yes" if getattr(row, name) else "no" for name in ("reverse", "close_gaps")}
    numbers = {"strip": str(row.strip), "pieces": "+".join(map(str, row.pieces))}
    return row.model_dump() | numbers | switches


def respelling(names: Iterable[str]) -> Callable[[str], str]:
    """From a cell to the one of `names` that it means, in any letter case or less leading zeros."""
    names = set(names)
    uses = Counter(map(_loosely, names))
    spellings = {_loosely(name): name for name in names if uses[_loosely(name)] == 1}
    return lambda cell: spellings.get(_loosely(cell), cell)


def _loosely(name: str) -> str:
    return tidy(name).casefold().lstrip("0") or name
