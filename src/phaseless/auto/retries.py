"""Other ways to a fit, each of which cures one cause of failure."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from phaseless.arrays import Array, each, mode_sizes, norms
from phaseless.auto.approach import by_messages
from phaseless.auto.attempt import MOST_ITERATIONS, attempt, conclude
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.noise_law import Assumptions
from phaseless.initializers import Optimal, Start
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.methods.refinement import Descent, descend
from phaseless.methods.robust import robust_search
from phaseless.metrics import mode_distance
from phaseless.problem import Problem

Retry: TypeAlias = Callable[[Problem, Fit, Assumptions, Generator], Fit | None]

CAREFUL = Optimal(angle=0.1)
_TOGETHER = 1 << 21  # measurements, over all the starts that run as one batch


def descend_from_each(problem: Problem, starts: Sequence[Array], goal: float) -> list[Descent]:
    k, ends = len(problem.y), []
    group = max(1, _TOGETHER // problem.y.size)
    for first in range(0, len(starts), group):
        z = np.concatenate(starts[first : first + group])
        copies = problem.take(np.arange(len(z)) % k)
        end = descend(copies, z, np.full(len(z), goal), MOST_ITERATIONS)
        ends += [Descent(*(v[i : i + k] for v in end)) for i in range(0, len(z), k)]
    return ends


def restart(*starts: Start) -> Retry:
    """For local minima. Starts that end in one place are votes for it."""

    def retry(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
        clean, back = problem.without(old.background, old.outlier).normalised()
        guesses = [np.nan_to_num(old.z) / back, *(start(clean, rng) for start in starts)]
        ends = descend_from_each(clean, guesses, 1e-4)
        residuals = np.nan_to_num([end.residual for end in ends], nan=np.inf)
        index = residuals.argmin(axis=0), np.arange(len(back))
        best = Descent(*(np.array(values)[index] for values in zip(*ends, strict=True)))
        start = best._replace(z=best.z * back)
        new = conclude(problem, start, assumed, old.background, old.outlier)
        agree = [mode_distance(end.z, best.z) < new.error for end in ends]
        new.votes = np.maximum(agree[0] * old.votes + np.sum(agree[1:], axis=0, dtype=int), 1)
        return new

    return retry


RESUME = restart()


def pass_messages(start: Start, boldness: float = 1) -> Retry:
    """For scarce measurements."""

    def retry(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit | None:
        z = by_messages(problem, start(problem, rng), boldness)
        end = descend(problem, z, np.full(len(z), 1e-3), 30)
        if (end.residual > np.maximum(0.2, 0.9 * old.residual)).all():
            return None  # as poor as before, so its noise is not worth modelling
        return attempt(problem, end.z, assumed)

    return retry


def robust(start: Start, brightest: float) -> Retry:
    """For junk in y."""

    def retry(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
        end, outlier = robust_search(problem, start, brightest, rng)
        return conclude(problem, end, assumed, np.zeros(len(old.z)), outlier)

    return retry


def above_floor(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit | None:
    """For a strong background, which hides the dark entries on which a search relies."""
    gains = 1 if problem.frame.rows is None else problem.frame.rows**2
    floor, none = problem.quantile(problem.y / gains, 0.04), np.zeros_like(old.outlier)
    if not (floor * np.mean(gains) > 0.15).any():
        return None
    raised, back = problem.without(floor, none).normalised()
    end = descend(raised, CAREFUL(raised, rng), np.full(len(floor), 1e-3), 100)
    return conclude(problem, end._replace(z=end.z * back), assumed, floor, none)


def may_hide_a_mode(fit: Fit) -> Array:
    """A mode that the fit lacks shows as a background, or as junk."""
    return ~fit.exact & ((fit.has_background & (fit.background > 0)) | fit.heavy_tailed)


def has_a_faint_mode(fit: Fit) -> Array:
    sizes = mode_sizes(fit.z)
    return ~fit.exact & (sizes[:, -1] < 0.1 * sizes[:, 0])


def has_a_loose_mode(fit: Fit) -> Array:
    """One that is known no better than a local minimum would be."""
    sizes = mode_sizes(fit.z)
    return ~fit.exact & (fit.error * sizes[:, 0] > 0.15 * sizes[:, -1])


def drop_weakest_mode(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
    """For a mode that should vanish, and does so only slowly. Once zero, it stays zero."""
    return attempt(problem, without_weakest(old.z), assumed)


def vary_weakest_mode(
    problem: Problem, old: Fit, assumed: Assumptions, rng: Generator
) -> Fit | None:
    """For a local minimum of that mode alone, which leaves so little that it passes for noise."""
    z = old.z / each(norms(old.z), old.z)
    size = np.maximum(mode_sizes(z)[:, -1], np.sqrt(old.residual))

    def spectral(clean: Problem, rng: Generator) -> Array:
        return with_weakest_renewed(clean, z, rng)

    def random(clean: Problem, rng: Generator) -> Array:
        start = without_weakest(z)
        start[:, -1] = clean.random(rng)[:, -1] * size[:, None]
        return start

    return restart(spectral, *[random] * 3)(problem, old, assumed, rng)


def renew_weakest_mode(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
    """For a mode that the start missed."""
    return attempt(problem, with_weakest_renewed(problem, old.z, rng), assumed)
