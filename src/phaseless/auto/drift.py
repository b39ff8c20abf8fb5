"""A gain for each row, fitted by turns with the systems that share it."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.auto.run import Run
from phaseless.diagnostics.shared import DRIFT_SYSTEMS, drift_step, independent_systems
from phaseless.methods.refinement import descend

_MOST_ROUNDS = 60
_BEYOND_CHANCE = 6


def shows_drift(run: Run) -> bool:
    fit, stated = run.search.fit, run.job.assumed.noise.drift
    useful = (fit.error < 0.3) & ~fit.exact
    if stated is False or np.count_nonzero(useful) < DRIFT_SYSTEMS or run.search.cut_short:
        return False
    if independent_systems(fit.z[useful]) < 0.6 * DRIFT_SYSTEMS:
        return False
    problem = run.problem.without(fit.background, fit.outlier).take(useful)
    return stated or drift_step(problem, fit.z[useful])[1] > _BEYOND_CHANCE


def fit_drift(run: Run) -> Array:
    """Gains of mean 1 over the rows in use; the others keep 1."""
    useful = run.search.fit.error < 0.3
    fit = run.search.fit.take(useful)
    # What looked like junk may be just the rows that drifted most.
    junk = fit.outlier & (fit.outlier.mean(axis=0) < 0.3)
    problem = run.problem.take(useful).without(fit.background * fit.has_background, junk)
    in_use = np.ones(problem.m, bool) if problem.weight is None else problem.weight.any(axis=0)
    gains, z, residual = np.ones(problem.m), fit.z, fit.residual
    goal = np.full(len(z), run.job.assumed.tol / 30)
    for _ in range(_MOST_ROUNDS):
        factors, excess = drift_step(replace(problem, y=problem.y / gains), z)
        if excess < 0 or residual.max() < 3 * goal[0]:
            break
        gains *= factors
        end = descend(replace(problem, y=problem.y / gains), z, goal, 30, residual=residual)
        z, residual = end.z, end.residual
    return np.where(in_use, gains / gains[in_use].mean(), 1)
