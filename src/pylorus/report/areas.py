"""Each class's area and share, as one table with a column for each class."""

from collections.abc import Sequence

import pandas as pd

from pylorus.report.page import Table
from pylorus.report.wording import number, percent

_NAMES = ["id", "patient"]
_CAPTION = (
    "Each class's area in mm² and, in brackets, its share of the whole area that was classified. "
    "The exact numbers are in predictions.csv."
)


def split_off_areas(
    rows: pd.DataFrame, classes: Sequence[str]
) -> tuple[pd.DataFrame, Table | None]:
    """What else the rows say, and the table of those that have areas and shares."""
    areas, shares = ([f"{kind}_{name}" for name in classes] for kind in ("area_mm2", "share"))
    if not classes or not {*areas, *shares} <= set(rows):
        return rows, None
    has_areas = rows[areas].notna().all(axis=1)
    measured = rows[has_areas]
    cells = {
        name: measured[area].map(_area) + " (" + measured[share].map(percent) + ")"
        for name, area, share in zip(classes, areas, shares, strict=True)
    }
    table = pd.concat([measured.filter(_NAMES), pd.DataFrame(cells)], axis=1)
    rest = rows.drop(columns=areas)
    rest.loc[has_areas, shares] = None  # An image of unknown scale may have shares alone.
    says_more = rest.drop(columns=_NAMES, errors="ignore").notna().any(axis=1)
    return rest[says_more | ~has_areas].dropna(axis=1, how="all"), Table(table, _CAPTION)


def _area(mm2: float) -> str:
    return number(mm2, ".3f" if 0 < mm2 < 0.1 else ",.2f")
