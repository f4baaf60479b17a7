from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import CT, RUNTIME, TABLES, TILES, Group, command

_TEACHING: Group = (TILES[0], {name: TILES[1][name] for name in ("encoder", "tile_um", "tile_px")})


@command(TABLES, _TEACHING, RUNTIME, CT)
def view(
    folder: Annotated[
        Path, typer.Argument(help="A folder of results; or, with -o, slides, scans or their table.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Mark slides or outline scans, and keep the work here."
        ),
    ] = None,
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1; 0 is any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the address in the browser.")] = True,
    **options: Any,
) -> Any:
    """Look at the tissue behind each result, teach a model on slides, or outline lesions on CT."""
    with (
        pylorus.view(folder, output, port=port, browser=browser, **options) as viewer,
        suppress(KeyboardInterrupt),
    ):
        typer.echo(viewer)
        typer.echo(
            f"From another machine, first: ssh -L {viewer.port}:127.0.0.1:{viewer.port} HOST"
        )
        typer.echo("Press Ctrl+C to stop.")
        viewer.wait()
    raise typer.Exit
