"""solvephase's L-BFGS, tuned in its favour.

It is told the truth: the search below finds the precision, the number of power iterations and the
fewest L-BFGS steps that reach the wanted error. Only the best such run is timed, without checks.
"""

import numpy as np
import solvephase

from benchmarks.timing import median_times, seconds
from phaseless import relative_error
from phaseless.operators import CodedDiffraction


def _operator(A, precision, device):
    backend = solvephase.get_backend(device, precision)
    if isinstance(A, CodedDiffraction):
        return solvephase.CodedDiffractionOperator(A.masks, backend=backend)
    return solvephase.MatrixOperator(A, backend=backend)


def _solve(operator, y, power, steps, **more):
    options = {"check_every": steps, "tol": 0.0, "seed": 0, **more}
    solvephase.wirtinger(
        operator, y, method="lbfgs", power_iterations=power, iterations=steps, **options
    )


def _steps_to(error, operator, y, x, power):
    reached = []

    def watch(iteration, z, residual):
        if relative_error(z, x, conjugate=True) <= error:
            reached.append(iteration)
        return bool(reached)

    _solve(operator, y, power, 300, check_every=1, callback=watch)
    return reached[0] if reached else None


def best_time(A, y, x, error, systems=1, device="cpu"):
    """Seconds for `systems` such solves that share one set-up; NaN if it never gets there."""
    precision = "single" if error >= 1e-5 else "double"
    operator, runs = _operator(A, precision, device), []
    for power in (1, 10, 30):
        if steps := _steps_to(error, operator, y, x, power):
            runs.append(lambda power=power, steps=steps: _solve(operator, y, power, steps))
    if not runs:
        return np.nan
    repeats = 1 if seconds(runs[0]) > 0.5 else 15
    set_up, *solves = median_times(lambda: _operator(A, precision, device), *runs, repeats=repeats)
    return set_up + systems * min(solves)
