"""One try: from a start to a judged fit."""

import numpy as np

from phaseless.arrays import TINY, Array, fixed_rng, mode_sizes, norms
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.noise_law import Assumptions
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.methods import LBFGS
from phaseless.methods.refinement import Descent, descend
from phaseless.methods.reweighting import maximise_likelihood
from phaseless.problem import Problem

LOOSEST = 1e-3  # a looser fit could not be told from a wrong one
MOST_ITERATIONS = 400
_PATIENCE = 20


def magnification(problem: Problem, z: Array) -> Array:
    """The relative error of x, for each unit of relative error in z."""
    columns = problem.frame.columns
    return np.sqrt(columns.mean_square) * norms(z) / (norms(columns.expand(z)) + TINY)


def goal_for(problem: Problem, assumed: Assumptions) -> Array:
    return np.full(len(problem.y), min(assumed.tol, LOOSEST) / 1.1)


def attempt(problem: Problem, z: Array, assumed: Assumptions, hasty: bool = False) -> Fit:
    """Fit amplitudes, which is all that exact data need, and then model what is left."""
    goal = goal_for(problem, assumed)
    if assumed.instrument:  # it comes here settled already
        end = descend(problem, z, goal, MOST_ITERATIONS, lambda *stage: LBFGS(slack=0.01))
    else:
        end = descend(
            problem, z, goal, MOST_ITERATIONS if problem.modes == 1 else _PATIENCE, hasty=hasty
        )
    if problem.modes > 1:
        _push_on(problem, end, goal)
        _drop_invisible_mode(problem, end, goal)
    k = len(z)
    exact = end.residual <= 1.1 * goal
    if problem.frame.rows is not None or problem.censored is not None:
        exact[:] = False  # the residual of the loss is not the user's
    spare = problem.used - problem.unknowns
    error = end.residual * np.sqrt(problem.used * end.softness)
    if problem.modes > 1:
        error = np.maximum(error, _with_weakest_mode(problem, end.z, end.residual, exact))
    fit = Fit.of_exact(end.z, end.residual, error, spare, problem.m)
    if not exact.all():
        rest = np.flatnonzero(~exact)
        part = problem if len(rest) == k else problem.take(rest)
        start = Descent(*(values[rest] for values in end))
        fit.put(rest, conclude(part, start, assumed, fit.background[rest], fit.outlier[rest]))
    return fit


def _with_weakest_mode(problem: Problem, z: Array, error: Array, exact: Array) -> Array:
    """A weak mode moves the intensities only in second order, and is known that much worse."""
    sizes = mode_sizes(z)
    share = sizes[:, -1] / (sizes[:, 0] + TINY)
    # Beside a field that all rows share, as 0/1 patterns do, noise alone grows such a mode.
    common = 0 if problem.separate else np.clip(1 - problem.spread / 0.35, 0, 1)
    proven = np.maximum(share**2 - 1.2 * common * error, 0)
    weakness = 1 / (np.sqrt(4 * proven + 0.5 * error) + TINY)
    return error * np.where(exact & (share < 1e-14), 1, np.maximum(weakness, 1))


def _push_on(problem: Problem, end: Descent, goal: Array) -> None:
    """A mode that the start has missed is sooner found by a new start than by descent."""
    slow = ~end.finished
    lost = slow & (end.residual > 0.01)
    if lost.any() and problem.meter.budget.iterations_left > 0:
        end.z[lost] = with_weakest_renewed(problem.take(lost), end.z[lost], fixed_rng())
    if slow.any():
        _resume(problem, end, slow, goal)


def _drop_invisible_mode(problem: Problem, end: Descent, goal: Array) -> None:
    """A mode of size s changes y by only s², so an exact fit can keep a spurious one."""
    sizes = mode_sizes(end.z)[:, -1]
    spurious = (end.residual < 1e-4) & (sizes > 1e-14) & (sizes**2 < 30 * end.residual)
    if spurious.any():
        end.z[spurious] = without_weakest(end.z[spurious])
        _resume(problem, end, spurious, goal)


def _resume(problem: Problem, end: Descent, systems: Array, goal: Array) -> None:
    rest = descend(problem.take(systems), end.z[systems], goal[systems], MOST_ITERATIONS)
    for whole, part in zip(end, rest, strict=True):
        whole[systems] = part


def conclude(
    problem: Problem, start: Descent, assumed: Assumptions, background: Array, outlier: Array
) -> Fit:
    goal = goal_for(problem, assumed)
    fit = maximise_likelihood(problem, start, assumed, goal, background, outlier)
    fit.exact = fit.residual <= max(1.1 * goal[0], 1e-14)
    if problem.modes > 1:
        fit.error = _with_weakest_mode(problem, fit.z, fit.error, fit.exact)
    fit.score[fit.exact] = -np.inf
    fit.heavy_tailed &= ~fit.exact
    # What is left of an exact fit is not averaged down as noise is.
    fit.error[fit.exact] = np.maximum(fit.error, problem.parts**0.5 * fit.residual)[fit.exact]
    return fit
