"""`phaseless compare`."""

import runpy
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Argument, Option

import phaseless
from phaseless.cli.solve import Force
from phaseless.errors import InputError


def compare(
    a: Annotated[
        str | None, Argument(metavar="[A]", help="Without it, a Gaussian problem.")
    ] = None,
    y: Annotated[str | None, Argument(metavar="[Y]", help="The intensities of one system.")] = None,
    methods: Annotated[
        str | None,
        Option(
            help="Names, FILE.py:CLASS or MODULE:CLASS, between commas; or 'all'. By default, five."
        ),
    ] = None,
    truth: Annotated[str | None, Option(help="A file with the true x.")] = None,
    init: Annotated[str | None, Option(help="One start for all: a name or a file.")] = None,
    domain: Annotated[str, Option(help="real or complex.")] = "auto",
    amplitudes: Annotated[bool, Option("--amplitudes", help="Y holds |Ax|.")] = False,
    n: Annotated[int, Option(help="The unknowns of simulated problems.")] = 100,
    ratio: Annotated[float, Option(help="Their m/n.")] = 8,
    trials: Annotated[int, Option(help="For each m/n and each SNR.")] = 10,
    seed: Annotated[int | None, Option(min=0, help="Another draw of the problems.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The .png file to draw.")] = None,
    force: Force = False,
) -> int:
    """Run methods side by side, on your problem or a simulated one."""
    from phaseless.io.destinations import check_destination, free_name
    from phaseless.io.read import load
    from phaseless.io.write import save_figure
    from phaseless.methods import METHODS
    from phaseless.studies.comparison import DEFAULT_METHODS

    methods = methods or ",".join(DEFAULT_METHODS)
    output = output or free_name("phaseless-compare", ".png")
    names = (
        ["auto", *METHODS] if methods == "all" else [name.strip() for name in methods.split(",")]
    )
    A, Y, x = (None if source is None else load(source) for source in (a, y, truth))
    start = load(init) if init and "." in init else init
    check_destination(output, [".png"], force)
    comparison = phaseless.compare(
        A,
        Y,
        x,
        methods={name.rsplit(":", 1)[-1]: _method(name) for name in names},
        n=n,
        ratio=ratio,
        trials=trials,
        rng=seed,
        init=start,
        domain=domain,
        amplitudes=amplitudes,
    )
    output = save_figure(comparison.plot(), output, force)
    print(f"{comparison.table()}\n\nThe plots are in {output}.")
    return 0


def _method(name: str) -> Any:
    """A name as it is; the user's own class by running the file or module that they name."""
    if ":" not in name:
        return name
    source, attribute = name.rsplit(":", 1)
    try:
        return runpy.run_path(source)[attribute] if source.endswith(".py") else resolve_name(name)
    except (OSError, ImportError, KeyError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot load {attribute} from {source}: {error!r}.") from error
