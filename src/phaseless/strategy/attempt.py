"""One try: from a start to a fit, with its noise and its error."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, fixed_rng, mode_sizes
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import Assumptions
from phaseless.methods import LBFGS
from phaseless.methods.descent import Descent, descend
from phaseless.methods.reweighting import maximise_likelihood
from phaseless.problems.linear import GAUSSIAN_SPREAD, Problem
from phaseless.strategy.thresholds import LOOSEST, MOST_STEPS, ROUGH, ROUNDING

_SLACK = 1.1  # a descent stops on an estimate of its error, so it aims a little below `tol`
_PATIENCE = 20  # steps on several modes, after which a missing one is sooner found by a new start
_MISSING_MODE = 0.01  # the residual above which that is the likely cause
_INVISIBLE = 30  # times the residual: a mode whose square is below that is not borne out
_HARD = 55  # steps; matrices without structure rarely take so many


def goal_for(problem: Problem, assumed: Assumptions) -> Array:
    return np.full(len(problem.y), min(assumed.tol, LOOSEST) / _SLACK)


def attempt(problem: Problem, z: Array, assumed: Assumptions, hasty: bool = False) -> Fit:
    """Fit amplitudes, which is all that exact data need, and then model what is left."""
    goal = goal_for(problem, assumed)
    if assumed.instrument:  # it comes here settled already
        end = descend(problem, z, goal, MOST_STEPS, lambda *stage: LBFGS(slack=0.01))
    else:
        end = descend(
            problem, z, goal, MOST_STEPS if problem.modes == 1 else _PATIENCE, hasty=hasty
        )
    if problem.modes > 1:
        _push_on(problem, end, goal)
        _drop_invisible_mode(problem, end, goal)
    exact = end.residual <= _SLACK * goal
    if problem.A.rows is not None or problem.censored is not None:
        exact[:] = False  # the residual of the loss is not the user's
    error = end.residual * np.sqrt(problem.used * end.softness)
    if problem.modes > 1:
        error = np.maximum(error, _with_weakest_mode(problem, end.z, end.residual, exact))
    fit = Fit.of_exact(end.z, end.residual, error, problem.used - problem.unknowns, problem.m)
    if not exact.any():
        fit = conclude(problem, end, assumed, fit.background, fit.outlier)
    elif not exact.all():
        start, rest = Descent(*(values[~exact] for values in end)), fit.take(~exact)
        noisy = conclude(problem.take(~exact), start, assumed, rest.background, rest.outlier)
        fit = fit.merged(~exact, noisy)
    fit.was_hard = end.steps > _HARD
    return fit


def _with_weakest_mode(problem: Problem, z: Array, error: Array, exact: Array) -> Array:
    """A weak mode moves the intensities only in second order, and is known that much worse."""
    sizes = mode_sizes(z)
    share = sizes[:, -1] / (sizes[:, 0] + TINY)
    # Beside a field that all rows share, as 0/1 patterns do, noise alone grows such a mode.
    common = 0 if problem.separate else np.clip(1 - problem.spread / GAUSSIAN_SPREAD, 0, 1)
    # These factors were fitted to the errors of simulated solves.
    proven = np.maximum(share**2 - 1.2 * common * error, 0)
    weakness = 1 / (np.sqrt(4 * proven + 0.5 * error) + TINY)
    return error * np.where(exact & (share < ROUNDING), 1, np.maximum(weakness, 1))


def _push_on(problem: Problem, end: Descent, goal: Array) -> None:
    """Go on with the slow systems, of which those that are far off get a new weakest mode."""
    slow = ~end.finished
    lost = slow & (end.residual > _MISSING_MODE)
    if lost.any() and problem.counters.budget.iterations_left > 0:
        end.z[lost] = with_weakest_renewed(problem.take(lost), end.z[lost], fixed_rng())
    if slow.any():
        _resume(problem, end, slow, goal)


def _drop_invisible_mode(problem: Problem, end: Descent, goal: Array) -> None:
    """A mode of size s changes y by only s², so an exact fit can keep a spurious one."""
    sizes = mode_sizes(end.z)[:, -1]
    spurious = (end.residual < ROUGH) & (sizes > ROUNDING) & (sizes**2 < _INVISIBLE * end.residual)
    if spurious.any():
        end.z[spurious] = without_weakest(end.z[spurious])
        _resume(problem, end, spurious, goal)


def _resume(problem: Problem, end: Descent, systems: Array, goal: Array) -> None:
    rest = descend(problem.take(systems), end.z[systems], goal[systems], MOST_STEPS)
    for whole, part in zip(end, rest._replace(steps=rest.steps + end.steps[systems]), strict=True):
        whole[systems] = part


def conclude(
    problem: Problem, start: Descent, assumed: Assumptions, background: Array, outlier: Array
) -> Fit:
    """Fit the noise model and z by turns, from the end of a descent."""
    goal = goal_for(problem, assumed)
    fit = maximise_likelihood(problem, start, assumed, goal, background, outlier)
    exact, error = fit.residual <= max(_SLACK * goal[0], ROUNDING), fit.error
    if problem.modes > 1:
        error = _with_weakest_mode(problem, fit.z, error, exact)
    # What is left of an exact fit is not averaged down as noise is.
    error = np.where(exact, np.maximum(error, problem.parts**0.5 * fit.residual), error)
    score, heavy_tailed = np.where(exact, -np.inf, fit.score), fit.heavy_tailed & ~exact
    return replace(fit, exact=exact, error=error, score=score, heavy_tailed=heavy_tailed)
