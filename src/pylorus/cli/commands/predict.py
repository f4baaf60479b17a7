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
    WITHIN,
    Group,
    Inputs,
    Output,
    command,
)
from pylorus.core.result import Result

RUN = "A run, one of its model folders, or a published tile classifier's hub id or folder."
MODELS: Group = (
    "Models",
    {
        "method": (str, "Only the run's models of these methods."),
        "target": (str, "Only the run's models of these targets."),
        "encoder": (str, "Where the model's own encoder is on this machine."),
    },
)
PUBLISHED: Group = (
    "Models",
    {
        "tile_um": (
            float,
            "For a timm classifier: the width in microns of the tiles it learnt from.",
        )
    },
)


@command(MODELS, PUBLISHED, TABLES, BUDGET, WITHIN, RUNTIME, CT, CLUSTER, SHARD)
def predict(
    # Not a Path, which would drop the ./ that tells a folder from a hub id.
    run: Annotated[str, typer.Argument(help=RUN)],
    inputs: Inputs,
    output: Output = Path("pylorus-predict"),
    **options: Any,
) -> Result:
    """Apply a trained or published model to new slides, features or CT, with maps and a report."""
    return pylorus.predict(run, inputs, output, **options)
