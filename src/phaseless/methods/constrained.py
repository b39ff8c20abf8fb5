"""Reflections between the measured moduli and any set of x, for rugged problems."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, norms, power_of
from phaseless.methods.base import Method, State, StoppingRule
from phaseless.methods.reflections import rescaled
from phaseless.problem import Problem


@dataclass
class Wandering(State):
    field: Array
    amplitudes: Array
    closest: Array  # the z at which the two sets came nearest
    least: Array  # and the rss there


@dataclass(frozen=True)
class HPR(Method):
    """Hybrid projection-reflection (Bauschke, Combettes and Luke 2003).

    It is `HIO` where the set is a subspace, at one projection a step also where it is not.
    """

    constrain: Callable[[Array, int], Array] = lambda z, iteration: z
    beta: float = 0.6

    projects = True

    def init(self, problem: Problem, z: Array) -> Wandering:
        far = np.full(len(z), np.inf)
        return Wandering(z, far, problem.forward(z), problem.amplitudes, z.copy(), far)

    def step(self, problem: Problem, state: Wandering, iteration: int) -> Wandering:
        field, beta = state.field, self.beta
        factor = np.sqrt(power_of(field)) if field.shape[1] > 1 else abs(field[:, 0])
        factor += 1e-15
        measured = rescaled(problem, field, np.divide(state.amplitudes, factor, out=factor))
        reflected = measured * (1 + beta)
        reflected -= field
        state.z = self.constrain(problem.adjoint(reflected) * (1 / (beta * problem.m)), iteration)
        gap = problem.forward(state.z)
        gap -= measured
        state.rss = norms(gap) ** 2
        gap *= beta
        field += gap
        state.closest = np.where(each(state.rss < state.least, state.z), state.z, state.closest)
        state.least = np.minimum(state.rss, state.least)
        return state

    def stopping_rule(self, problem: Problem, state: Wandering, goal: Array) -> StoppingRule:
        return _Met(goal**2 * problem.m)


@dataclass
class _Met(StoppingRule):
    enough: Array

    def finished(self, problem: Problem, state: Wandering, iteration: int) -> Array:
        return state.rss < self.enough
