"""A fit to the data and a prior's proximal map by turns, each held near the other's last result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from phaseless.arrays import Array, norms
from phaseless.methods.base import Method, State, unknown
from phaseless.methods.lbfgs import LBFGS
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_RELAXATION = 1.35  # 1 is plain ADMM, and 2 is the edge of stability
_SOLVED, _MOST_STEPS = 0.2, 20  # of the first gradient: the next round moves the minimum anyway


@dataclass
class Split(State):
    """Its z is the prior's side of the split."""

    free: Array  # the data's side
    force: Array  # with which the data pull on z: the Lagrange multiplier
    background: Array  # the loss's first parameter

    @staticmethod
    def at(z: Array, background: Array) -> "Split":
        return Split(z, unknown(z), z, np.zeros_like(z), background)


@dataclass(frozen=True)
class ADMM(Method):
    """The alternating direction method of multipliers (Boyd et al. 2011), for one system.

    A step is several passes and one call of `shrink`, which may cost far more than they do.
    """

    shrink: Callable[[Array], Array]
    penalty: float
    """The curvature that ties the two sides together."""
    inner: LBFGS
    """Has the loss."""
    resumed: Split

    def init(self, problem: Problem, z: Array) -> Split:
        return self.resumed

    def step(self, problem: Problem, state: Split, iteration: int) -> Split:
        dual = state.force / self.penalty
        free, rss, moved = self._fit_near(problem, state.z - dual, state.free)
        noisy = state.z + _RELAXATION * (free - state.z) + dual
        z = self.shrink(noisy.copy())
        return Split(z, rss, free, self.penalty * (noisy - z), state.background + moved)

    def _fit_near(self, problem: Problem, centre: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the z that minimises the loss and the tie, its loss, and the parameter's move."""
        loss = self.inner.sweep or type(problem).sweep
        # L-BFGS sizes its first step for the curvature of the loss alone.
        share = float(1 / (1 + self.penalty * problem.parts / max(problem.used[0], 1)))

        def tied(problem: Problem, z: Array, stage: Pointwise) -> tuple[Array, Array]:
            gradient, sums = loss(problem, z, stage)
            sums[0] += self.penalty * norms(z - centre) ** 2
            return share * (gradient + self.penalty * (z - centre)), share * sums

        method = replace(self.inner, sweep=tied)
        state = method.init(problem, z)
        enough = _SOLVED * norms(state.gradient)[0]
        for step in range(1, _MOST_STEPS + 1):
            state = method.step(problem, state, step)
            if not norms(state.gradient)[0] > enough:
                break
        rss = state.rss / share - self.penalty * norms(state.z - centre) ** 2
        return state.z, np.maximum(rss, 0), state.parameter
