"""The command line. Exit status: 0 converged, 1 not converged, 2 bad input."""

import sys
import warnings

import typer

from phaseless.cli import compare, demo, reproduce, solve
from phaseless.errors import ConvergenceWarning, InputError
from phaseless.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (solve.solve, demo.demo, compare.compare, reproduce.reproduce):
    app.command()(command)


@app.callback(invoke_without_command=True)
def options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Phase retrieval: recover x from y ≈ |Ax|²."""
    if version:
        print(f"phaseless {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> int:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return app(arguments, prog_name="phaseless", standalone_mode=False) or 0
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        if not error.format_message():  # no arguments: the help has been printed
            return 2
        message = f"{error.format_message()} See phaseless --help."
    print("error:", *message.split(), file=sys.stderr)
    return 2
