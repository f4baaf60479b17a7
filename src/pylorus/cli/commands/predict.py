from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import (
    BUDGET,
    CLUSTER,
    CT,
    RUNTIME,
    SHARD,
    TABLES,
    Group,
    Inputs,
    Output,
    command,
)
from pylorus.core.result import Result

MODELS: Group = (
    "Models",
    {
        "method": (str, "Only the run's models of these methods."),
        "target": (str, "Only the run's models of these targets."),
        "encoder": (str, "Where the model's own encoder is on this machine."),
    },
)


@command(MODELS, TABLES, BUDGET, RUNTIME, CT, CLUSTER, SHARD)
def predict(
    run: Annotated[Path, typer.Argument(help="A run, or one of its model folders.")],
    inputs: Inputs,
    output: Output = Path("pylorus-predict"),
    **options: Any,
) -> Result:
    """Apply a trained model to new slides, features or CT, with maps and a report."""
    return pylorus.predict(run, inputs, output, **options)
