"""Reading back our own JSON files, each of which says what format it is in."""

import json
from pathlib import Path
from typing import Any

from pylorus.core.errors import PylorusError

RESULTS_FORMAT = 1  # of a folder of results, recorded in its metrics.json


def read_stored(path: Path, newest: int = RESULTS_FORMAT) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = record.get("format_version", newest)
        is_newer = version > newest
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise PylorusError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    if is_newer:
        raise PylorusError(
            f"{path} was written by a newer Pylorus, in format {version}; this one reads up to "
            f"{newest}. Upgrade Pylorus."
        )
    return record


def refuse_newer_results(folder: Path) -> None:
    """A folder that is laid out by hand has no metrics.json, and is taken as it is."""
    if (folder / "metrics.json").is_file():
        read_stored(folder / "metrics.json")


def method_title(method: str, variant: str) -> str:
    """What stands for a model in the `method` column of a table of predictions."""
    return f"{method}-{variant}" if variant else method
