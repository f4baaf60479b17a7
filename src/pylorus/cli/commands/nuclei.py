from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import CLUSTER, RUNTIME, SHARD, TABLES, WITHIN, Inputs, Output, command
from pylorus.core.result import Result


@command(TABLES, WITHIN, RUNTIME, CLUSTER, SHARD)
def nuclei(
    inputs: Inputs,
    output: Output = Path("pylorus-nuclei"),
    model: Annotated[
        Path | None, typer.Option(help="A run of 'train --method nuclei', to use instead of ours.")
    ] = None,
    geojson: Annotated[bool, typer.Option(help="Write each nucleus's outline for QuPath.")] = True,
    **options: Any,
) -> Result:
    """Find and classify every nucleus, and map the lymphocytes. --within measures a tumour."""
    return pylorus.nuclei(inputs, output, model=model, geojson=geojson, **options)
