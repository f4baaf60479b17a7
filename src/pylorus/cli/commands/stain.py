from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import RUNTIME, TABLES, TILES, Output, command
from pylorus.core.result import Result

_TILE_SIZE = TILES[0], {name: TILES[1][name] for name in ("tile_um", "tile_px")}


@command(TABLES, _TILE_SIZE, RUNTIME)
def stain(
    source: Annotated[Path, typer.Argument(help="Slides to recolour: a file, folder or table.")],
    target: Annotated[Path, typer.Argument(help="Slides that have the wanted colours.")],
    output: Output,
    steps: Annotated[int, typer.Option(help="Batches to train each network on.")] = 2000,
    seed: int = 0,
    **options: Any,
) -> Result:
    """Train StainGAN and StainNet between two sets of slides, to repeat published comparisons."""
    return pylorus.stain(source, target, output, steps=steps, seed=seed, **options)
