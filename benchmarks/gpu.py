"""On a GPU, with y already there, set-up included. `--device` names it."""

from functools import partial

import numpy as np

from benchmarks.speed import coded, gaussian
from benchmarks.timing import median_times, show
from phaseless import InputError, solve
from phaseless.likelihoods.least_squares import amplitude_rule
from phaseless.operators import Dense
from phaseless.runtime.devices import named_device
from phaseless.runtime.pointwise import Pointwise

COLUMNS = ("work", "time", "outcome", "target on an H100")


def rows(options):
    try:
        device = named_device(options.device)
    except InputError as error:
        yield str(error), lambda: [""] * 3
        return
    yield "a sweep of a real 32,000 × 8,000 matrix", partial(sweep, device)
    yield "complex 16,000 × 2,000", partial(solved, options, gaussian(16_000, 2_000, "complex"), "")
    yield "320 × 1280, 12 masks", partial(solved, options, coded("complex"), "30 ms, 5 ×")


def sweep(device):
    A = np.random.default_rng(0).random((32_000, 8_000), np.float32)
    there, z = device.upload(A), np.ones((1, 1, A.shape[1]), np.float32)
    operator, stage = Dense(A).on(device), Pointwise(amplitude_rule, A[None, :, 0].copy())
    ours, read = median_times(lambda: operator.sweep(z, stage), lambda: float(device.xp.sum(there)))
    return show(ours), f"{read / ours:.0%} of the speed of summing it", "70%"


def solved(options, problem, target):
    A, x, y = problem
    work = partial(
        solve, A, named_device(options.device).upload(y), tol=1e-5, device=options.device
    )
    (ours,) = median_times(work)
    outcome = f"error {work().error(x):.0e}"
    if not options.no_peer:
        from benchmarks.peer_solvephase import best_time

        outcome += f"; solvephase takes {best_time(A, y, x, 1e-5, device='gpu') / ours:.1f} ×"
    return show(ours), outcome, target
