"""Accelerated gradient steps on the amplitudes, with a prior's shrinkage between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless import losses
from phaseless.arrays import Array
from phaseless.backends.pointwise import Pointwise
from phaseless.methods.base import Method, State
from phaseless.problem import Problem


@dataclass
class Momentum(State):
    stage: Pointwise
    earlier: Array


@dataclass(frozen=True)
class Proximal(Method):
    """FISTA (Beck and Teboulle 2009), with the bounded momentum that inexact shrinkage needs."""

    shrink: Callable[[Array], Array]
    pace: float
    """The inverse of ‖A‖²."""

    noise_share = 0

    def init(self, problem: Problem, z: Array) -> Momentum:
        return Momentum(z, np.full(len(z), np.nan), losses.amplitude(problem), z)

    def step(self, problem: Problem, state: Momentum, iteration: int) -> Momentum:
        ahead = state.z + min((iteration - 1) / (iteration + 2), 0.85) * (state.z - state.earlier)
        gradient, sums = problem.sweep(ahead, state.stage)
        return Momentum(self.shrink(ahead - self.pace * gradient), sums[0], state.stage, state.z)
