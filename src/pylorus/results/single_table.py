"""Writing a result that is one table, without destroying an input or an earlier result."""

import filecmp
import shutil
from collections.abc import Iterable
from itertools import count
from os import PathLike
from pathlib import Path

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.files import atomic, write_csv
from pylorus.core.progress import note


def check_table_output(output: Path, inputs: Iterable[object]) -> None:
    if output.is_dir() or output.suffix.lower() != ".csv":
        raise PylorusError(f"-o takes the name of a .csv file to write, not {output}.")
    paths = [Path(item) for item in inputs if isinstance(item, str | PathLike)]
    if output.exists() and any(path.exists() and path.samefile(output) for path in paths):
        raise PylorusError(f"{output} is one of the inputs. Choose another name with -o.")


def write_result_table(output: Path, table: pd.DataFrame, inputs: Iterable[object]) -> None:
    """A different file of that name is kept beside it."""
    check_table_output(output, inputs)
    with atomic(output) as partial:
        write_csv(partial, table)
        if output.exists() and not filecmp.cmp(output, partial, shallow=False):
            names = (output.with_stem(f"{output.stem}.earlier-{number}") for number in count(1))
            earlier = shutil.copy2(output, next(name for name in names if not name.exists()))
            note(f"What was in {output} is now in {earlier}.")
