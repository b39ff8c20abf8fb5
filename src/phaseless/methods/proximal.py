"""Accelerated gradient steps on the amplitudes, with a prior's shrinkage between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array
from phaseless.likelihoods.deviance import Deviance, Likelihood
from phaseless.methods.base import Method, State
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise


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
    likelihood: Likelihood | None = None
    """Takes the place of the amplitudes' loss."""

    noise_share = 0

    def init(self, problem: Problem, z: Array) -> Momentum:
        own = self.likelihood and Deviance(self.likelihood).stage(problem, z)
        return Momentum(z, np.full(len(z), np.nan), own or likelihoods.amplitude(problem), z)

    def step(self, problem: Problem, state: Momentum, iteration: int) -> Momentum:
        ahead = state.z + min((iteration - 1) / (iteration + 2), 0.85) * (state.z - state.earlier)
        sweep = (
            Deviance(self.likelihood, capped=True).sweep if self.likelihood else type(problem).sweep
        )
        gradient, sums = sweep(problem, ahead, state.stage)
        return Momentum(self.shrink(ahead - self.pace * gradient), sums[0], state.stage, state.z)
