"""Other ways to a fit, each of which cures one cause of failure, and the signs of that cause."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from phaseless.arrays import Array, each, mode_sizes, norms
from phaseless.data.alignment import mode_distance
from phaseless.initializers import Flat, Optimal, Random, Start
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import OUTLIERS_FROM, Assumptions
from phaseless.methods.default_start import by_messages
from phaseless.methods.descent import Descent, descend
from phaseless.methods.robust import robust_search
from phaseless.problems.linear import Problem
from phaseless.strategy.attempt import attempt, conclude
from phaseless.strategy.candidate import Candidate, Retry
from phaseless.strategy.thresholds import LOOSEST, MOST_STEPS, NEAR, ROUGH, SURE

CAREFUL = Optimal(angle=0.1)  # the spectral start, run until it has all but converged
_TOGETHER = 1 << 21  # measurements, over all the starts that run as one batch
_HOPEFUL = 0.35  # with ample equations, a larger error is too much noise, and no local minimum
_AMPLE = 3  # degrees of freedom for each unknown, from which local minima are rare
_BOLDNESS = 1.4, 1.8  # enough to shake off the fixed points that appear below two equations each
_TRIAL_STEPS = 30  # of descent, which show whether message passing has found anything
_NO_GAIN = 0.9  # of the old residual: the noise of so poor a fit is not worth modelling
# Outliers are rarely dark, so a robust start leaves out what lies above these quantiles, in turn.
_BRIGHTEST = 0.7, 0.6, 0.8, 0.5, 0.65, 0.75
_DARKEST = 0.04  # the quantile of y that stands for a background
_STRONG_FLOOR = 0.15  # of the mean of y: a lower background does not hide the dark entries
_FAINT = 0.1  # of the strongest mode: a weaker one changes the intensities by under 1%
_LOOSE = 0.15  # an error of this share of the weakest mode is what a local minimum of it shows


# Local minima.


def descend_from_each(problem: Problem, starts: Sequence[Array], goal: float) -> list[Descent]:
    k, ends = len(problem.y), []
    group = max(1, _TOGETHER // problem.y.size)
    for first in range(0, len(starts), group):
        z = np.concatenate(starts[first : first + group])
        copies = problem.take(np.arange(len(z)) % k)
        end = descend(copies, z, np.full(len(z), goal), MOST_STEPS)
        ends += [Descent(*(v[i : i + k] for v in end)) for i in range(0, len(z), k)]
    return ends


def restarted(
    problem: Problem,
    old: Fit,
    assumed: Assumptions,
    rng: Generator,
    starts: Sequence[Start] = (),
    moves: Sequence[float] = (),
) -> Fit:
    """Descend from the old fit, from random moves of it, and from each start.

    The starts that end in one place vote for it.
    """
    clean, back = problem.without(old.background, old.outlier).normalised()
    z = np.nan_to_num(old.z) / back
    guesses = [z, *(start(clean, rng) for start in starts)]
    guesses += [z + size * clean.random(rng) for size in moves]
    ends = descend_from_each(clean, guesses, ROUGH)
    residuals = np.nan_to_num([end.residual for end in ends], nan=np.inf)
    index = residuals.argmin(axis=0), np.arange(len(back))
    best = Descent(*(np.array(values)[index] for values in zip(*ends, strict=True)))
    new = conclude(problem, best._replace(z=best.z * back), assumed, old.background, old.outlier)
    near = np.maximum(new.error * old.leeway, 10 * ROUGH)
    agree = [mode_distance(end.z, best.z) < near for end in ends[: 1 + len(starts)]]
    return replace(
        new, votes=np.maximum(agree[0] * old.votes + np.sum(agree[1:], axis=0, dtype=int), 1)
    )


def continued(candidate: Candidate, z: Array, other: Fit, retry: Retry = restarted) -> Candidate:
    """Try z, with the background and the outliers of another model's fit."""
    systems = ~candidate.fit.exact
    hint = replace(other, z=z, background=other.background * other.has_background).take(systems)
    return candidate.retried(systems, lambda part, old, *rest: retry(part, hint, *rest))


def restart_thrice(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.retried(systems, partial(restarted, starts=(CAREFUL, Flat(), Random())))


def is_promising(candidate: Candidate) -> Array:
    fit, few = candidate.fit, candidate.fit.freedom < _AMPLE * candidate.problem.unknowns
    return candidate.doubtful & ((fit.error < _HOPEFUL) | few)


def restart_at_random(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.retried(systems, partial(restarted, starts=[Random()] * 6))


# Scarce measurements.


def _by_messages(
    start: Start, boldness: float, problem: Problem, old: Fit, assumed: Assumptions, rng: Generator
) -> Fit | None:
    z = by_messages(problem, start(problem, rng), boldness)
    end = descend(problem, z, np.full(len(z), LOOSEST), _TRIAL_STEPS)
    if (end.residual > np.maximum(NEAR, _NO_GAIN * old.residual)).all():
        return None
    return attempt(problem, end.z, assumed)


def is_lost_in_white(candidate: Candidate) -> Array | bool:
    return candidate.problem.A.white and candidate.doubtful & (candidate.fit.error > NEAR)


def pass_messages(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.retried(systems, partial(_by_messages, CAREFUL, 1))


def is_scarce_in_white(candidate: Candidate) -> Array | bool:
    problem = candidate.problem
    return problem.A.white and problem.m < 2 * problem.unknowns and candidate.doubtful


def pass_bold_messages(candidate: Candidate, systems: Array) -> Candidate:
    for boldness in _BOLDNESS:
        candidate = candidate.retried(candidate.doubtful, partial(_by_messages, Random(), boldness))
    return candidate


# Outliers.


def _robustly(
    brightest: float, problem: Problem, old: Fit, assumed: Assumptions, rng: Generator
) -> Fit:
    end, outlier = robust_search(problem, CAREFUL, brightest, rng)
    return conclude(problem, end, assumed, np.zeros(len(old.z)), outlier)


def may_have_outliers(candidate: Candidate) -> Array | bool:
    problem, allowed = candidate.problem, candidate.job.assumed.noise.outliers is not False
    roomy = problem.used >= OUTLIERS_FROM * problem.unknowns
    return allowed and roomy & ~candidate.fit.exact & candidate.may_retry


def has_outliers(candidate: Candidate) -> Array:
    stated = bool(candidate.job.assumed.noise.outliers)
    return may_have_outliers(candidate) & (candidate.fit.heavy_tailed | stated)


def robust(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.retried(systems, partial(_robustly, 1))


def robust_from_dim(candidate: Candidate, systems: Array) -> Candidate:
    """Search from the dimmer measurements alone: once for any doubt, and more for heavy tails."""
    stated = bool(candidate.job.assumed.noise.outliers)
    turns = len(_BRIGHTEST) if stated else 2 * min(candidate.problem.parts, 2)  # two start worse
    for turn, brightest in enumerate(_BRIGHTEST[:turns]):
        wanted = candidate.fit.heavy_tailed & (candidate.fit.error > SURE)
        wanted |= candidate.doubtful & (stated or not turn)
        candidate = candidate.retried(
            wanted & may_have_outliers(candidate), partial(_robustly, brightest)
        )
    return candidate


# A strong background, which hides the dark entries on which a search relies.


def may_have_floor(candidate: Candidate) -> Array | bool:
    return candidate.job.assumed.fit_background and candidate.doubtful


def above_floor(candidate: Candidate, systems: Array) -> Candidate:
    def retry(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit | None:
        gains = 1 if problem.A.rows is None else problem.A.rows**2
        floor, none = problem.quantile(problem.y / gains, _DARKEST), np.zeros_like(old.outlier)
        if not (floor * np.mean(gains) > _STRONG_FLOOR).any():
            return None
        raised, back = problem.without(floor, none).normalised()
        goal = np.full(len(floor), LOOSEST)
        end = descend(raised, CAREFUL(raised, rng), goal, MOST_STEPS // 4)
        return conclude(problem, end._replace(z=end.z * back), assumed, floor, none)

    return candidate.retried(systems, retry)


# Several modes, of which the weakest is in doubt.


def may_hide_a_mode(fit: Fit) -> Array:
    """A mode that the fit lacks shows as a background, or as outliers."""
    return ~fit.exact & ((fit.has_background & (fit.background > 0)) | fit.heavy_tailed)


def has_a_faint_mode(candidate: Candidate) -> Array | bool:
    if candidate.problem.modes == 1:
        return False
    sizes = mode_sizes(candidate.fit.z)
    return ~candidate.fit.exact & (sizes[:, -1] < _FAINT * sizes[:, 0])


def may_lack_a_mode(candidate: Candidate) -> Array | bool:
    if candidate.problem.modes == 1:
        return False
    return has_a_faint_mode(candidate) | may_hide_a_mode(candidate.fit) | candidate.doubtful


def renew_weakest_mode(candidate: Candidate, systems: Array) -> Candidate:
    def retry(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
        return attempt(problem, with_weakest_renewed(problem, old.z, rng), assumed)

    return candidate.retried(systems, retry)


def has_a_loose_mode(candidate: Candidate) -> Array | bool:
    """Flag an imaginary part that is known no better than a local minimum of it would be."""
    problem, fit = candidate.problem, candidate.fit
    if problem.modes == 1 or problem.separate:
        return False
    sizes, few = mode_sizes(fit.z), fit.freedom < OUTLIERS_FROM * problem.unknowns
    return ~fit.exact & (fit.error * sizes[:, 0] > _LOOSE * sizes[:, -1]) & (few | fit.heavy_tailed)


def with_weakest_varied(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
    """A local minimum of the weakest mode alone leaves so little that it passes for noise."""
    z = old.z / each(norms(old.z), old.z)
    size = np.maximum(mode_sizes(z)[:, -1], np.sqrt(old.residual))

    def spectral(clean: Problem, rng: Generator) -> Array:
        return with_weakest_renewed(clean, z, rng)

    def random(clean: Problem, rng: Generator) -> Array:
        start = without_weakest(z)
        start[:, -1] = clean.random(rng)[:, -1] * size[:, None]
        return start

    return restarted(problem, old, assumed, rng, (spectral, *[random] * 3))


def vary_weakest_mode(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.retried(systems, with_weakest_varied)
