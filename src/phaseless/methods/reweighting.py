"""From a fit of amplitudes to the maximum of the likelihood, by reweighted least squares."""

from dataclasses import replace

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import TINY, Array, norms
from phaseless.likelihoods.deviance import Deviance
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.least_squares import background_scale
from phaseless.likelihoods.noise_law import Assumptions, Estimate
from phaseless.likelihoods.residuals import Reading, read_residuals
from phaseless.methods.descent import Descent, descend
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.problems.linear import BLURRED, Problem

_MOST_ROUNDS = 12
_SETTLED = 0.25  # of the statistical error: the next round would move far less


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
    if outlier.any():  # they have set the units, perhaps wildly
        level = problem.mean(np.where(outlier, 0, np.maximum(problem.y, 0))) + TINY
        problem = problem.in_units_of(level)
    root = np.sqrt(level)[:, None, None]
    at, end = Estimate(start.z / root, background / level, outlier), start
    systems, free, moving = np.arange(len(goal)), background != 0, np.ones(len(goal), bool)
    for round_ in range(_MOST_ROUNDS + 1):
        precise = bool((end.residual < BLURRED * problem.A.fast.precision).any())
        now = read_residuals(problem, at, problem.power(at.z, precise), assumed)
        if round_ == 0:
            best = now.fit
        # Where the model is imperfect, z can wander on without any gain in likelihood.
        idle = best.score[systems] - now.fit.score < 0.02 * problem.unknowns / problem.m
        idle &= round_ > 2
        now.fit.finished = end.finished | idle
        best = now.fit if len(systems) == len(goal) else best.merged(systems, now.fit)
        changes = now.fit.outlier != at.outlier
        if changes.any():
            moving |= np.count_nonzero(changes, axis=1) > problem.m // 1000
        moving |= now.fit.has_background & ~free
        if assumed.instrument and assumed.noise.relative is None and round_ == 0:
            # No likelihood describes a wrong model, and amplitudes bear one best.
            moving &= now.fit.variance[:, 2] == 0
        moving &= ~idle & np.isfinite(now.scatter) & (now.fit.freedom > 0)
        if (
            round_ == _MOST_ROUNDS
            or not moving.any()
            or problem.counters.budget.iterations_left <= 0
        ):
            break
        free |= now.fit.has_background
        if not moving.all():
            problem, systems, free = problem.take(moving), systems[moving], free[moving]
            now = Reading(now.fit.take(moving), now.weight[moving], now.scatter[moving])
        end = _refit(problem, now, free, goal[systems])
        moved = norms(end.z - now.fit.z) / (norms(end.z) + TINY)
        moving = moved > np.maximum(_SETTLED * now.fit.error, goal[systems])
        # A fit that is this far off is no answer, and more rounds do not make it one.
        moving &= (now.fit.error < 0.3) | (round_ < 1)
        at = Estimate(end.z, now.fit.background + end.parameter, now.fit.outlier, now.weight)
    return replace(
        best,
        z=best.z * root,
        background=best.background * level,
        floor=best.floor * level,
        variance=best.variance * level[:, None] ** np.array([2, 1, 0]),
    )


def minimise_deviance(problem: Problem, fit: Fit, assumed: Assumptions) -> tuple[Array, Array]:
    """Return the z and the background that maximise the stated likelihood, from a fit near them."""
    assert assumed.likelihood is not None
    loss, background = Deviance(assumed.likelihood), fit.background * fit.has_background
    stage = loss.stage(problem, fit.z.astype(problem.dtype), background)
    as_amplitudes = problem.masked(1 / (4 * np.maximum(problem.y, 0.1)))
    lever = fit.has_background * background_scale(problem, as_amplitudes)
    method = LBFGS(
        loss=lambda part: stage,
        slack=1e-5 * min(problem.unknowns / problem.m, 0.3),
        lever=(lambda part: lever) if lever.any() else None,
        sweep=loss.sweep,
    )
    end = iterate(method, problem, fit.z, np.zeros(len(fit.z)), 200, ("z", "parameter"))
    return end["z"].astype(fit.z.dtype), background + end["parameter"]


def _refit(problem: Problem, now: Reading, free: Array, goal: Array) -> Descent:
    lever = free * background_scale(problem, now.weight)

    def method(systems: Array, moved: Array) -> LBFGS:
        weight = now.weight if len(systems) == len(free) else now.weight[systems]
        return LBFGS(
            loss=lambda part: likelihoods.intensity(
                part, weight, now.fit.background[systems] + moved
            ),
            slack=1e-3 * min(problem.unknowns / problem.m, 0.3),
            lever=(lambda part: lever[systems]) if free.any() else None,
            steady=True,
        )

    # While the model is far off, better weights gain more than further steps.
    steps = 100 if now.fit.residual.min() < 0.05 else 25
    return descend(problem, now.fit.z, goal * norms(now.fit.z), steps, method, now.scatter)
