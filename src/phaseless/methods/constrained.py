"""Reflections between the measured moduli and any set of x, for rugged problems."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, Shape, each, norms, power_of
from phaseless.methods.base import Method, State, StoppingRule
from phaseless.methods.published.reflections import rescaled
from phaseless.problems.linear import Problem

_FREE_EVERY, _FREE_FOR = 250, 40  # steps


@dataclass
class Wandering(State):
    field: Array
    amplitudes: Array
    closest: Array  # the z at which the two sets came nearest
    least: Array  # and the rss there
    earlier: Array  # the same at the last look for stripes
    loose: Array | None = None  # flags of the measurements that are set aside for now


@dataclass(frozen=True)
class HPR(Method):
    """Hybrid projection-reflection (Bauschke, Combettes and Luke 2003).

    It is `HIO` where the set is a subspace, at one projection a step also where it is not.
    """

    constrain: Callable[[Array, int], Array] = lambda z, iteration: z
    beta: float = 0.6
    pattern: Shape | None = None
    """The shape of a diffraction pattern, if its stripes are to be freed."""

    projects = True

    def init(self, problem: Problem, z: Array) -> Wandering:
        far = np.full(len(z), np.inf)
        return Wandering(z, far, problem.forward(z), problem.amplitudes, z.copy(), far, far)

    def step(self, problem: Problem, state: Wandering, iteration: int) -> Wandering:
        field, beta = state.field, self.beta
        factor = np.sqrt(power_of(field)) if field.shape[1] > 1 else abs(field[:, 0])
        factor += 1e-15
        np.divide(state.amplitudes, factor, out=factor)
        if state.loose is not None:
            factor[state.loose] = 1
        measured = rescaled(problem, field, factor)
        reflected = measured * (1 + beta)
        reflected -= field
        state.z = self.constrain(problem.adjoint(reflected) * (1 / (beta * problem.m)), iteration)
        gap = problem.forward(state.z)
        gap -= measured
        if state.loose is None:
            state.rss = norms(gap) ** 2
            better = each(state.rss < state.least, state.z)
            state.closest = np.where(better, state.z, state.closest)
            state.least = np.minimum(state.rss, state.least)
        if self.pattern and iteration % _FREE_EVERY in (0, _FREE_FOR):
            stuck = state.loose is None and (state.least > 0.1 * state.earlier).all()
            state.loose = (
                _stripes(gap, self.pattern) if stuck and iteration % _FREE_EVERY == 0 else None
            )
            state.earlier = state.least
        gap *= beta
        field += gap
        return state

    def stopping_rule(self, problem: Problem, state: Wandering, goal: Array) -> StoppingRule:
        return _Met(goal**2 * problem.m)


def _stripes(gap: Array, pattern: Shape) -> Array | None:
    """Where a close fit misses: a few frequencies with a wrong phase, which put stripes on x.

    With their moduli set aside for a while, the support leads them to the right one.
    """
    from scipy.ndimage import gaussian_filter

    miss = gaussian_filter(
        power_of(gap).reshape(-1, *pattern), (0, *[2] * len(pattern)), mode="wrap"
    )
    miss = miss.reshape(len(gap), -1)
    flags = miss > 0.1 * miss.max(axis=1, keepdims=True)
    return flags if flags.mean() < 0.02 and miss.mean() < 0.02**2 else None


@dataclass
class _Met(StoppingRule):
    enough: Array

    def finished(self, problem: Problem, state: Wandering, iteration: int) -> Array:
        return state.rss < self.enough
