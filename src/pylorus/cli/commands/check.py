from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pylorus
from pylorus.cli.commands.train import LEARNING, VALIDATION
from pylorus.cli.options import BUDGET, CT, RUNTIME, TABLES, TILES, CohortPath, Group, command
from pylorus.core.result import Result

_OF_TRAIN = LEARNING[1] | VALIDATION[1]
LABELS: Group = (
    "Labels",
    {name: _OF_TRAIN[name] for name in ("target", "positive", "time", "event", "folds")},
)


@command(LABELS, TABLES, TILES, BUDGET, RUNTIME, CT)
def check(
    cohort: CohortPath,
    output: Annotated[Path | None, Option("--output", "-o", help="A folder for previews.")] = None,
    measure: Annotated[
        bool, Option("--measure", help="Time the encoder here. It is downloaded if need be.")
    ] = False,
    **options: Any,
) -> Result:
    """Say what was read, what is wrong, and how long a run will take."""
    return pylorus.check(cohort, output=output, measure=measure, **options)
