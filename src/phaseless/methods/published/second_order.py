"""Methods that solve a linear system at each step."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import TINY, Array, beside, each, norms, power_of
from phaseless.methods.base import Method, State
from phaseless.methods.linear import along, conjugate_gradients, inner, weighted
from phaseless.problems.linear import Problem
from phaseless.runtime.devices import held


@dataclass
class Region(State):
    u: Array
    radius: Array


@dataclass(frozen=True)
class TrustRegion(Method):
    """Newton steps within a trust region on the intensity loss (Sun, Qu and Wright 2018)."""

    radius: float = 0.5
    """The first radius, in units of ‖x‖."""
    inner_steps: int = 50

    start = "random"
    portable = needs_linear_map = True
    max_iter = 300
    rounds_to = 0

    def init(self, problem: Problem, z: Array) -> Region:
        u = problem.forward(z)
        rss = problem.mean((power_of(u) - held(problem.y, u)) ** 2) * problem.used
        return Region(z, rss, u, np.full(len(rss), self.radius))

    def step(self, problem: Problem, state: Region, iteration: int) -> Region:
        u = state.u
        gap = problem.masked(power_of(u) - held(problem.intensities, u))

        def hessian(d: Array) -> Array:
            v = problem.change(d)
            return problem.adjoint(weighted(v, gap) + weighted(u, problem.masked(2 * along(u, v))))

        gradient = problem.adjoint(weighted(u, gap))  # of rss / 4
        forcing = np.clip(np.sqrt(norms(gradient) / problem.m), 1e-2, 0.3)
        d, image = conjugate_gradients(hessian, -gradient, self.inner_steps, forcing, state.radius)
        promised = -4 * (inner(gradient, d) + inner(d, image) / 2)
        trial = self.init(problem, state.z + d)
        agreement = (state.rss - trial.rss) / (promised + TINY)
        taken, length = agreement > 0.1, norms(d)
        state.rss, there = np.where(taken, trial.rss, state.rss), beside(taken, u)
        state.z[there], state.u[there] = trial.z[there], trial.u[there]
        grown = np.where(agreement > 0.75, np.maximum(state.radius, 2 * length), state.radius)
        state.radius = np.where(agreement > 0.25, grown, length / 4)
        return state


@dataclass(frozen=True)
class BlockCoordinate(Method):
    """Minimise Σ (y − Re conj(A z) A w)² / 4m + coupling · ‖z − w‖² / 2 over z and w by turns.

    Barmherzig and Sun 2017. Each half is a linear least-squares problem.
    """

    coupling: float = 0.5
    inner_steps: int = 20

    portable = True
    rounds_to = 0

    def step(self, problem: Problem, state: State, iteration: int) -> State:
        """One half: z is held as w, and the other block becomes the new z."""
        u, half = problem.forward(state.z), each(0.5 / problem.used, state.z)

        def pulled_back(values: Array) -> Array:
            return half * problem.adjoint(weighted(u, problem.masked(values)))

        def normal(d: Array) -> Array:
            return pulled_back(along(u, problem.change(d))) + self.coupling * d

        gap = held(problem.intensities, u) - power_of(u)
        change = conjugate_gradients(normal, pulled_back(gap), self.inner_steps, 1e-2)[0]
        return State(state.z + change, problem.mean(gap**2) * problem.m)
