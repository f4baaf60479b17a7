from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import RUNTIME, TABLES, Output, command
from pylorus.core.result import Result


@command(TABLES, (RUNTIME[0], {"mpp": RUNTIME[1]["mpp"]}))
def map(
    source: Annotated[Path, typer.Argument(help="A cohort with annotations, or predict's folder.")],
    output: Output,
    interval: Annotated[
        float | None, typer.Option(help="The cutting interval in mm: as last time, or else 2.")
    ] = None,
    tumour: Annotated[str | None, typer.Option(help="The classes that are tumour, as A,B.")] = None,
    tumour_free: Annotated[
        str | None, typer.Option(help="Slides with no tumour, and so no annotation, as A,B.")
    ] = None,
    layout: Annotated[Path | None, typer.Option(help="A corrected layout kept elsewhere.")] = None,
    photo: Annotated[Path | None, typer.Option(help="A photograph to lay the map over.")] = None,
    landmarks: Annotated[Path | None, typer.Option(help="A table of strip, along, x, y.")] = None,
    config: Annotated[Path | None, typer.Option(help="TOML with annotation settings.")] = None,
    **options: Any,
) -> Result:
    """Map and measure the lesion in each ESD specimen."""
    options |= {"tumour": tumour, "layout": layout, "photo": photo, "landmarks": landmarks}
    return pylorus.map(
        source, output, interval=interval, tumour_free=tumour_free, config=config, **options
    )
