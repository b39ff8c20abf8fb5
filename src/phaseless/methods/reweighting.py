"""From a fit of amplitudes to the maximum of the likelihood, by reweighted least squares."""

from dataclasses import replace

import numpy as np

from phaseless import losses
from phaseless.arrays import TINY, Array, norms
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.residuals import Assumptions, Reading, read_residuals
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.refinement import BLURRED, Descent, descend
from phaseless.problem import Problem

_MOST_ROUNDS = 12
_SETTLED = 0.35  # of the statistical error: the next round would move far less


def maximise_likelihood(
    problem: Problem,
    start: Descent,
    assumed: Assumptions,
    goal: Array,
    background: Array,
    outlier: Array,
) -> Fit:
    """Alternate between the noise model and z until z stops moving."""
    level = np.ones(len(goal))
    if outlier.any():  # they set the units, perhaps wildly
        clean = np.where(outlier, 0, np.maximum(problem.y, 0))
        level = problem.mean(clean) + TINY
        problem = problem.in_units_of(level)
    root = np.sqrt(level)
    z, background, residual = start.z / root[:, None, None], background / level, start.residual
    systems, goal, finished = np.arange(len(z)), goal, start.finished
    weight, free, moving, best = None, background != 0, np.ones(len(z), bool), None
    for round_ in range(_MOST_ROUNDS + 1):
        precise = bool((residual < BLURRED * problem.frame.fast.precision).any())
        with np.errstate(all="ignore"):
            power = problem.power(z, precise)
            now = read_residuals(problem, z, power, assumed, background, outlier, weight)
        now.fit.finished = finished
        if best is None:
            best = now.fit.take(systems)
        else:
            best.put(systems, now.fit)
        changed = (now.fit.outlier != outlier).sum(axis=1) > problem.m // 1000
        moving |= (now.wants_background & ~free) | changed
        moving &= np.isfinite(now.scatter) & (now.fit.spare > 0)
        if round_ == _MOST_ROUNDS or not moving.any() or problem.meter.budget.iterations_left <= 0:
            break
        free |= now.wants_background
        if not moving.all():
            problem, systems, goal, free = problem.take(moving), *_cut(moving, systems, goal, free)
            now = Reading(now.fit.take(moving), *_cut(moving, *now[1:]))
        end = _refit(problem, now, free, goal)
        moved = norms(end.z - now.fit.z) / (norms(end.z) + TINY)
        moving = moved > np.maximum(_SETTLED * now.fit.error, goal)
        # A fit that is this far off is no answer, and more rounds do not make it one.
        moving &= (now.fit.error < 0.5) | (round_ < 2)
        z, residual, finished = end.z, end.residual, end.finished
        background, outlier, weight = (
            now.fit.background + end.parameter,
            now.fit.outlier,
            now.weight,
        )
    assert best is not None
    return replace(
        best,
        z=best.z * root[:, None, None],
        background=best.background * level,
        variance=best.variance * level[:, None] ** np.array([2, 1, 0]),
    )


def _cut(systems: Array, *arrays: Array) -> list[Array]:
    return [array[systems] for array in arrays]


def _refit(problem: Problem, now: Reading, free: Array, goal: Array) -> Descent:
    rows = problem.frame.rows
    stiffness = now.weight.sum(axis=1, dtype=float) if rows is None else now.weight @ rows**4
    lever = free * np.sqrt(problem.m / problem.parts / (stiffness + 1e-30))

    def method(systems: Array, moved: Array) -> LBFGS:
        weight = now.weight if len(systems) == len(free) else now.weight[systems]
        return LBFGS(
            loss=lambda part: losses.intensity(part, weight, now.fit.background[systems] + moved),
            slack=1e-3 * min(problem.unknowns / problem.m, 0.3),
            lever=(lambda part: lever[systems]) if free.any() else None,
        )

    return descend(problem, now.fit.z, goal * norms(now.fit.z), 100, method, now.scatter)
