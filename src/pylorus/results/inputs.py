"""inputs.csv: the files behind a folder of results, so that later commands can find them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.roles import ROLES
from pylorus.core.files import write_csv

_OWN_COLUMNS = "ct_series", "mask_label", "tile_scores"
_OPTIONS = {"mpp": "fallback_mpp", "series": "ct_series", "label": "mask_label"}


def write_inputs(folder: Path, rows: pd.DataFrame, options: Mapping[str, Any]) -> None:
    """With the options that decide how each file is read, and a size by which to know it again."""
    own = {name: str(name).casefold() for name in rows if str(name).casefold() in _OWN_COLUMNS}
    columns = [name for name in ROLES if name in rows and name != "fold"]
    table = rows[[*columns, *own]].rename(columns=own).reset_index(drop=True)
    for option, name in _OPTIONS.items():
        if (given := options.get(option)) is not None:
            table[name] = table[name].fillna(given) if name in table else given
    for kind in ("slide", "image", "ct"):
        if kind in table:
            table[f"{kind}_bytes"] = pd.array([_size(path) for path in table[kind]], "Int64")
    write_csv(folder / "inputs.csv", table)


def _size(path: object) -> int | None:
    return path.stat().st_size if isinstance(path, Path) and path.is_file() else None
