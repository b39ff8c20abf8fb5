"""The command line. Exit status: 0 converged, 1 not converged, 2 bad input.

Commands import what they need when they run, so that the help does not wait for NumPy.
"""

import sys
import warnings
from io import TextIOWrapper

import typer

from phaseless.cli import compare, demo, init, reproduce, show, solve
from phaseless.errors import ConvergenceWarning, InputError
from phaseless.io.inputs import protected
from phaseless.version import __version__

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (solve.solve, init.init, show.show, demo.demo, compare.compare, reproduce.reproduce):
    app.command(short_help=command.__doc__)(command)


@app.callback(invoke_without_command=True)
def options(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    """Phase retrieval: recover x from y ≈ |Ax|²."""
    if version:
        print(f"phaseless {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def _show_warning(message: Warning | str, *place: object, **more: object) -> None:
    print("warning:", *str(message).split(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has ≈ or ×
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), protected():
            warnings.showwarning = _show_warning
            # Patterns are ours to expand: on Windows, Typer cannot tell that they were quoted.
            options = {"standalone_mode": False, "windows_expand_args": False}
            return app(arguments, prog_name="phaseless", **options) or 0
    except InputError as error:
        message = str(error)
    except MemoryError as error:
        message = f"There is not enough memory. {error}"
    except typer.TyperException as error:
        message = f"{error.format_message()} See phaseless --help."
    print("error:", *message.split(), file=sys.stderr)
    return 2
