from pathlib import Path
from typing import Any

import pylorus
from pylorus.cli.options import (
    BUDGET,
    CLUSTER,
    RUNTIME,
    SHARD,
    TABLES,
    TILES,
    WITHIN,
    Inputs,
    Output,
    command,
)
from pylorus.core.result import Result


@command(TILES, BUDGET, WITHIN, RUNTIME, TABLES, CLUSTER, SHARD)
def embed(inputs: Inputs, output: Output = Path("pylorus-embed"), **options: Any) -> Result:
    """Turn slides into tile features: one .h5 file and one thumbnail each."""
    return pylorus.embed(inputs, output, **options)
