"""The small files beside results, any of which may be absent."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.table import read_text
from pylorus.core.errors import PylorusError
from pylorus.core.stored import RESULTS_FORMAT, read_stored


def read_record(path: Path | None, newest: int = RESULTS_FORMAT) -> dict[str, Any]:
    return read_stored(path, newest) if path and path.is_file() else {}


def read_rows(path: Path | None, key: str = "id") -> pd.DataFrame:
    """A table as text. One that is absent, or is a header alone, has no rows."""
    if path is None or not path.is_file() or _is_header_alone(path):
        return pd.DataFrame(columns=[key], dtype=object)
    table = read_text(path)
    if key not in table or table[key].isna().any():
        raise PylorusError(f"Every row of {path} needs its '{key}'. Run the command again.")
    return table


def _is_header_alone(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\r" not in file.readline().strip() and not file.read(64).strip()


def nested(value: Any, key: str) -> Iterator[Any]:
    """Whatever lies under a key at any depth. Each method arranges its model's card its own way."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name == key and isinstance(inner, dict):
                yield inner
            yield from nested(inner, key)
