"""The `pylorus` command."""

import io
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from pylorus import __version__
from pylorus.cli import commands
from pylorus.core.errors import PylorusError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def pylorus(version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    """Validated biomarkers from H&E slides and CT. For research, not diagnosis."""
    if version:
        typer.echo(f"pylorus {__version__}")
        raise typer.Exit


for module in pkgutil.iter_modules(commands.__path__):
    function = getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
    app.command(module.name, no_args_is_help=module.name != "demo")(function)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # A scheduler's polite kill tidies up as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log's code page may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="pylorus")
    except (PylorusError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
