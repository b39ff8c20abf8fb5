"""A gain for each row, fitted by turns with the systems that share it."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.diagnostics.shared import DRIFT_SYSTEMS, drift_step, independent_systems
from phaseless.methods.descent import descend
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.thresholds import LOST

_MOST_ROUNDS, _STEPS = 60, 30  # each round gains a constant factor on exact data
_BEYOND_CHANCE = 6  # standard deviations
_INDEPENDENT = 0.6  # of as many systems: random x of modest length overlap by so much
_SHARED = 0.3  # of the systems: an outlier in more of them is a row that drifted far
_TIGHTER = 30  # than `tol`, since the gains' errors add to that of x


def shows_drift(candidate: Candidate) -> bool:
    fit, stated = candidate.fit, candidate.job.assumed.noise.drift
    useful = (fit.error < LOST) & ~fit.exact
    if stated is False or np.count_nonzero(useful) < DRIFT_SYSTEMS or candidate.cut_short:
        return False
    if independent_systems(fit.z[useful]) < _INDEPENDENT * DRIFT_SYSTEMS:
        return False
    problem = candidate.problem.without(fit.background, fit.outlier).take(useful)
    return stated or drift_step(problem, fit.z[useful])[1] > _BEYOND_CHANCE


def fit_drift(candidate: Candidate) -> Array:
    """Return gains of mean 1 over the rows in use. The others keep 1."""
    useful = candidate.fit.error < LOST
    fit = candidate.fit.take(useful)
    outlier = fit.outlier & (fit.outlier.mean(axis=0) < _SHARED)
    problem = candidate.problem.take(useful).without(fit.background * fit.has_background, outlier)
    in_use = np.ones(problem.m, bool) if problem.weight is None else problem.weight.any(axis=0)
    gains, z, residual = np.ones(problem.m), fit.z, fit.residual
    goal = np.full(len(z), candidate.job.assumed.tol / _TIGHTER)
    for _ in range(_MOST_ROUNDS):
        factors, excess = drift_step(replace(problem, y=problem.y / gains), z)
        if excess < 0 or residual.max() < 3 * goal[0]:
            break
        gains *= factors
        end = descend(replace(problem, y=problem.y / gains), z, goal, _STEPS, residual=residual)
        z, residual = end.z, end.residual
    return np.where(in_use, gains / gains[in_use].mean(), 1)
