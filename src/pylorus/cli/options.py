"""Turning a function into a command, and the options that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from pylorus.core.result import Result

Inputs = Annotated[list[Path], typer.Argument(help="Files, folders or a cohort table.")]
CohortPath = Annotated[Path, typer.Argument(help="The cohort table: CSV, TSV or Excel.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write.")]

Group = tuple[str, dict[str, tuple[Any, str]]]

TABLES: Group = (
    "Tables",
    {
        "clinical": (Path, "A second table, joined by patient."),
        "files": (Path, "A folder in which to find each row's files by id."),
        "column": (list[str], "A column's role, as in patient=NAME. May be repeated."),
        "sheet": (str, "The Excel sheet to read."),
        "missing": (list[str], "Text that means 'no value'. May be repeated."),
    },
)
TILES: Group = (
    "Reading pixels",
    {
        "encoder": (str, "A short name, timm name, hub id or local folder. `train` compares A,B."),
        "tile_um": (float, "Tile width in microns."),
        "tile_px": (int, "Tile width in pixels, as the network sees it."),
        "stain": (str, "Stain normalisation."),
        "stain_reference": (Path, "An image, slide or trained normaliser to match."),
    },
)
BUDGET: Group = (
    "Reading pixels",
    {"tiles": (str, "How many tiles of each slide to encode, evenly spread, or 'all'.")},
)
WITHIN: Group = (
    "Reading pixels",
    {
        "within": (str, "Read only this class of tissue, as annotated or as --tissue maps it."),
        "tissue": (Path, "A run of 'train --method tiles', whose map --within then follows."),
    },
)
RUNTIME: Group = (
    "Reading pixels",
    {
        "mpp": (float, "Microns per pixel, for files that record none."),
        "device": (str, "auto, cpu, cuda, cuda:N or mps."),
        "precision": (str, "auto (reduced where it agrees with float32) or float32."),
    },
)
CLUSTER: Group = (
    "Clusters",
    {
        "cluster": (str, "Run on Dask: local, slurm, or a scheduler's address."),
        "slurm": (list[str], "A setting for each job, as in gpus=1. May be repeated."),
    },
)
SHARD: Group = ("Clusters", {"shard": (str, "I/N: do only this part, for a job array.")})
CT: Group = (
    "CT",
    {
        "series": (str, "The DICOM series, where a folder holds several."),
        "label": (str, "The mask's label or structure, where it holds several."),
    },
)


def command(*groups: Group) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Pass the groups' options that the user gave as `**options`; print the result and exit."""

    def decorate(function: Callable[..., Result]) -> Callable[..., None]:
        parameters = inspect.signature(function).parameters.values()
        own = [item for item in parameters if item.kind is not item.VAR_KEYWORD]
        shared = {
            name: inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, typer.Option(help=text, rich_help_panel=panel)],
            )
            for panel, options in groups
            for name, (kind, text) in options.items()
        }

        @wraps(function)
        def run(**values: Any) -> None:
            given = {k: v for k, v in values.items() if v is not None or k not in shared}
            try:
                result = function(**given)
            except KeyboardInterrupt:
                typer.echo("Interrupted. Finished work is kept: run it again to go on.", err=True)
                raise typer.Exit(130) from None
            typer.echo(result)
            raise typer.Exit(result.exit_status)

        everything = [*own, *shared.values()]
        run.__signature__ = inspect.Signature(everything)  # type: ignore[attr-defined]
        run.__annotations__ = {item.name: item.annotation for item in everything}
        return run

    return decorate
