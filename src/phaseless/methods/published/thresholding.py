"""The published flows for a sparse x: a gradient step, then a threshold."""

from dataclasses import dataclass

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, each, power_of
from phaseless.methods.base import Method, State
from phaseless.methods.published.flows import TAF, Flow
from phaseless.priors.sparse import largest, soft_threshold
from phaseless.problems.linear import Problem


@dataclass(frozen=True)
class ThresholdedWF(Method):
    """Thresholded Wirtinger Flow (Cai, Li and Ma 2016). Its threshold needs no k."""

    step_size: float = 0.01
    beta: float = 1

    start = "thresholded"
    max_iter = 5000
    sparse = True

    def step(self, problem: Problem, state: State, iteration: int) -> State:
        u, m = problem.forward(state.z), problem.used
        power = power_of(u)
        spread = problem.mean((power - problem.y) ** 2 * power)
        level = np.sqrt(self.beta * np.log(m * problem.n) * spread / m)
        twice, sums = problem.backproject(u, likelihoods.intensity(problem))
        z = state.z - each(self.step_size / (2 * m), twice) * twice
        return State(soft_threshold(z, each(self.step_size * level, z)), sums[0] / 4)


@dataclass(frozen=True)
class Sparta(TAF):
    """Sparse Truncated Amplitude Flow (Wang, Zhang, Giannakis, Akçakaya and Chen 2018).

    k comes from `priors.Sparse`, and is √n without it.
    """

    step_size: float | None = 1
    gamma: float = 1

    start = "sparse_orthogonal"
    sparse = True
    portable = False
    rounds_to = 1

    def step(self, problem: Problem, state: Flow, iteration: int) -> Flow:
        state = super().step(problem, state, iteration)
        z: Array = state.z
        state.z = z * largest(power_of(z), problem.most_entries)[:, None]
        return state
