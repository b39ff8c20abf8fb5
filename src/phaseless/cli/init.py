"""`phaseless init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phaseless.cli.solve import Force
from phaseless.errors import InputError, choose


def init(
    kind: Annotated[str | None, Argument(help="The instrument. Leave it out for a list.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder to fill; by default KIND.")
    ] = None,
    force: Force = False,
) -> int:
    """Write a commented experiment file, with simulated data beside it."""
    from phaseless.experiment.samples import SAMPLES, sample_files, summary
    from phaseless.io.destinations import check_destination, free_name, make_folder, write_file

    if kind is None:
        for name in SAMPLES:
            print(f"{name:<25}{summary(name)}")
        return 0
    choose("kind of instrument", kind := kind.replace("_", "-"), SAMPLES)
    folder = output or free_name(kind, "")
    if folder.suffix == ".toml":
        raise InputError(f"--output is the folder for the experiment and its data, not {folder}.")
    files = {folder / name: content for name, content in sample_files(kind).items()}
    for path in files:
        make_folder(path.parent)
        check_destination(path, [path.suffix], force)
    for path, content in files.items():
        write_file(path, content, force)
    experiment = (folder / "experiment.toml").as_posix()
    # Double quotes are the ones that every shell knows.
    experiment = experiment if shlex.quote(experiment) == experiment else f'"{experiment}"'
    print(f"Wrote {experiment}, with simulated data beside it. Now run:\n")
    print(f"    phaseless solve {experiment} -o result.npz --report report.html")
    return 0
