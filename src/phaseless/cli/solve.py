"""`phaseless solve`."""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import phaseless
from phaseless.arrays import Array
from phaseless.io import check_destination, load, save
from phaseless.result import Result

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]


def solve(
    a: Annotated[
        str, Argument(metavar="A", help="The matrix: FILE.npy, FILE.npz or FILE.npz:NAME.")
    ],
    y: Annotated[str, Argument(metavar="Y", help="The intensities, one row for each row of A.")],
    output: Annotated[Path, Option("--output", "-o", help="The .npz file for the result.")],
    method: Annotated[str, Option(help="auto, or a published method such as twf.")] = "auto",
    init: Annotated[str | None, Option(help="A start by name, or a file with a guess.")] = None,
    domain: Annotated[str, Option(help="auto, real, complex or nonnegative.")] = "auto",
    tol: Annotated[float | None, Option(help="The wanted relative error of x.")] = None,
    amplitudes: Annotated[
        bool, Option("--amplitudes", help="Y holds |Ax|, not its square.")
    ] = False,
    mask: Annotated[str | None, Option(help="A file of flags: True = use.")] = None,
    noise: Annotated[str, Option(help="auto, poisson, gaussian, camera or outliers.")] = "auto",
    background: Annotated[str, Option(help="auto, a number or a file.")] = "auto",
    saturation: Annotated[float | None, Option(help="The value at which Y is clipped.")] = None,
    max_iter: Annotated[int | None, Option(help="A limit on the steps of each system.")] = None,
    seed: Annotated[int | None, Option(help="Another seed for the starts.")] = None,
    progress: Annotated[bool | None, Option(help="Show a bar. By default, on a terminal.")] = None,
    force: Force = False,
) -> int:
    """Recover x from the intensities Y ≈ |Ax|², and say whether it is right."""
    check_destination(output, ".npz", force)
    began = time.perf_counter()
    result = phaseless.solve(
        load(a),
        load(y),
        method=method,
        init=load(init) if init and "." in init else init,
        domain=domain,
        tol=tol,
        amplitudes=amplitudes,
        mask=None if mask is None else load(mask),
        noise=noise,
        background=_number_or_file(background),
        saturation="auto" if saturation is None else saturation,
        max_iter=max_iter,
        rng=seed,
        progress=progress,
    )
    seconds = time.perf_counter() - began
    save(result, output)
    return report(result, seconds, f"x {result.x.shape} is in {output}")


def _number_or_file(text: str) -> str | float | Array:
    try:
        return float(text)
    except ValueError:
        return text if text == "auto" else load(text)


def report(result: Result, seconds: float, outcome: str) -> int:
    """Print the verdict. Returns the exit status."""
    lit = np.ravel(result.status) != phaseless.Status.NO_SIGNAL
    converged = bool(np.ravel(result.converged)[lit].all())
    headline = "Converged" if converged else "NOT converged"
    name = "" if np.ndim(result.status) else f" ({result.status.name})"
    print(f"{headline if lit.any() else 'No signal'}{name}. {result.message}")
    if lit.any():
        for label, figure in (
            ("residual", result.residual),
            ("error estimate", result.error_estimate),
        ):
            values = np.ravel(figure)[lit]
            worst = f" median, {values.max():.2g} worst" if len(values) > 1 else ""
            print(f"  {label:<16}{np.median(values):.2g}{worst}")
        print(f"  {'work':<16}{np.ravel(result.passes)[lit].mean():.0f} passes, {seconds:.2f} s")
    print(f"  {'saved':<16}{outcome}")
    return 0 if converged else 1
