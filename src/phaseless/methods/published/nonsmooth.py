"""Methods for the ℓ1 loss Σ | |u|² − y |, which gross errors in y do not move."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array, each, namespace, norms, power_of, real, zeros
from phaseless.likelihoods.least_squares import stage
from phaseless.methods.base import Method, State, unknown
from phaseless.methods.linear import along, squared_norm, weighted
from phaseless.methods.published.flows import Flow
from phaseless.problems.linear import Problem
from phaseless.runtime.devices import held


def absolute_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    gap = power - target
    return 2 * np.sign(gap), np.sqrt(np.abs(gap))


class _Robust(Method):
    start = "null"
    portable = True
    rounds_to = 0.0
    noise_share = 0.0  # the residual may be all outliers, and then says nothing of the noise


@dataclass(frozen=True)
class Subgradient(_Robust):
    """Subgradient descent (Davis, Drusvyatskiy and Paquette 2020).

    Polyak's step takes the least loss to be 0. For data with noise or outliers, give a `decay`:
    step k then has the length first_step · decay^k · ‖x‖.
    """

    decay: float | None = None
    first_step: float = 0.1

    def init(self, problem: Problem, z: Array) -> Flow:
        return Flow.at(z, stage(problem, absolute_rule, problem.y), norms(z))

    def step(self, problem: Problem, state: Flow, iteration: int) -> Flow:
        gradient, (loss, _) = problem.sweep(state.z, state.stage)
        size = norms(gradient).astype(float) + TINY**0.5
        if self.decay is None:
            factor = each(loss / size**2, gradient)
        else:
            factor = state.pace * each(self.first_step * self.decay**iteration / size, gradient)
        return state.moved(-factor * gradient, loss**2 / problem.m)


@dataclass
class Linearised(State):
    dual: Array
    curvature: Array


@dataclass(frozen=True)
class ProxLinear(_Robust):
    """The prox-linear method (Duchi and Ruan 2019).

    Each step minimises the loss of the linearised equations plus ‖A‖² ‖step‖², here by
    accelerated projected ascent on the dual.
    """

    inner_steps: int = 25

    max_iter = 200
    rounds_to = 1e-5  # the dual does not vanish

    def init(self, problem: Problem, z: Array) -> Linearised:
        dual = zeros(problem.y.shape, real(z))
        return Linearised(z, unknown(z), dual, each(squared_norm(problem, z), z))

    def step(self, problem: Problem, state: Linearised, iteration: int) -> Linearised:
        u = problem.forward(state.z)
        power = power_of(u)
        gap = power - held(problem.intensities, u)

        def primal(dual: Array) -> Array:
            return -problem.adjoint(weighted(u, dual)) / state.curvature

        dual = ahead = state.dual
        for count in range(self.inner_steps):
            left = gap + 2 * along(u, problem.change(primal(ahead)))
            moved = namespace(u).clip(ahead + left / (2 * power + 1e-30), -1.0, 1.0)
            earlier, dual = dual, problem.masked(moved)
            ahead = dual + min(count / (count + 3), 0.5) * (dual - earlier)
        rss = problem.mean(abs(gap)) ** 2 * problem.m
        return Linearised(state.z + primal(dual), rss, dual, state.curvature)
