"""One try: from a start to a judged fit."""

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.residuals import Assumptions
from phaseless.methods.refinement import Descent, descend
from phaseless.methods.reweighting import maximise_likelihood
from phaseless.problem import Problem

LOOSEST = 1e-3  # a looser fit could not be told from a wrong one
MOST_ITERATIONS = 400


def magnification(problem: Problem, z: Array) -> Array:
    """The relative error of x, for each unit of relative error in z."""
    columns = problem.frame.columns
    return np.sqrt(columns.mean_square) * norms(z) / (norms(columns.expand(z)) + TINY)


def goal_for(problem: Problem, assumed: Assumptions) -> Array:
    return np.full(len(problem.y), min(assumed.tol, LOOSEST) / 1.1)


def attempt(problem: Problem, z: Array, assumed: Assumptions) -> Fit:
    """Fit amplitudes, which is all that exact data need, and then model what is left."""
    goal = goal_for(problem, assumed)
    end = descend(problem, z, goal, MOST_ITERATIONS)
    k = len(z)
    exact = end.residual <= 1.1 * goal
    if problem.frame.rows is not None or problem.censored is not None:
        exact[:] = False  # the residual of the loss is not the user's
    spare = problem.used - problem.unknowns
    error = end.residual * np.sqrt(problem.used * end.softness)
    fit = Fit.of_exact(end.z, end.residual, error, spare, problem.m)
    if not exact.all():
        rest = np.flatnonzero(~exact)
        part = problem if len(rest) == k else problem.take(rest)
        start = Descent(*(values[rest] for values in end))
        fit.put(rest, conclude(part, start, assumed, fit.background[rest], fit.outlier[rest]))
    return fit


def conclude(
    problem: Problem, start: Descent, assumed: Assumptions, background: Array, outlier: Array
) -> Fit:
    goal = goal_for(problem, assumed)
    fit = maximise_likelihood(problem, start, assumed, goal, background, outlier)
    if problem.modes > 1:
        # A weak mode moves the intensities only in second order, and is known that much worse.
        sizes = np.linalg.svd(np.nan_to_num(fit.z), compute_uv=False)
        weakness = sizes[:, 0] / (3 * sizes[:, -1] + 2 * np.sqrt(fit.error) * sizes[:, 0] + TINY)
        fit.error *= np.where(sizes[:, -1] > 1e-14 * sizes[:, 0], np.maximum(weakness, 1), 1)
    fit.exact = fit.residual <= max(1.1 * goal[0], 1e-14)
    fit.score[fit.exact] = -np.inf
    fit.heavy_tailed &= ~fit.exact
    # What is left of an exact fit is not averaged down as noise is.
    fit.error[fit.exact] = np.maximum(fit.error, problem.parts**0.5 * fit.residual)[fit.exact]
    return fit
