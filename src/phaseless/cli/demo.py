"""`phaseless demo`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import phaseless
from phaseless.cli.solve import Force
from phaseless.errors import InputError
from phaseless.io import inputs

_MOST_PIXELS = 1 << 20


def demo(
    image: Annotated[Path | None, Argument(help="A photograph; by default, a sample.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The .png file to draw.")] = None,
    masks: Annotated[int, Option(min=1, max=64, help="How many coded diffraction patterns.")] = 12,
    force: Force = False,
) -> int:
    """Recover a photograph from coded diffraction patterns, as Chen and Candès did."""
    from phaseless.cli.verdict import print_verdict
    from phaseless.io.destinations import check_destination, free_name
    from phaseless.io.write import save_figure
    from phaseless.plots.images import panels

    output = output or free_name("phaseless-demo", ".png")
    if image:
        inputs.note(image)
    check_destination(output, [".png"], force)
    truth = phaseless.simulate.photograph(path=image)
    if truth.size > _MOST_PIXELS:
        height, width = (
            max(1, int(side * (_MOST_PIXELS / truth.size) ** 0.5)) for side in truth.shape
        )
        truth = phaseless.simulate.photograph((height, width), image)
    if not truth.any():
        raise InputError(f"{image} is black, so it diffracts no light. Choose another picture.")
    print(f"Recovering {truth.shape[0]} × {truth.shape[1]} pixels from {masks} patterns.")
    A = phaseless.operators.CodedDiffraction.random(truth.shape, masks, rng=0)
    y = phaseless.simulate.measure(A, truth)

    start = phaseless.solve(A, y, max_iter=0, progress=False)
    began = time.perf_counter()
    result = phaseless.solve(A, y, tol=1e-5)
    seconds = time.perf_counter() - began
    pictures = {"Truth": truth} | {
        f"{name}: error {found.error(truth):.2g}": found.aligned(truth).real
        for name, found in (("Spectral start", start), ("Result", result))
    }
    output = save_figure(panels(pictures), output, force)
    print_verdict(result, seconds, f"{output}; the true error is {result.error(truth):.2g}")
    return 0 if result.converged else 1
