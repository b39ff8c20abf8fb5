"""Gradient descent on amplitudes, with a fixed step. The flows differ in one rule."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, each
from phaseless.likelihoods.least_squares import DARK, parameters, stage
from phaseless.methods.base import Method, State, published, unknown
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise


@dataclass
class Flow(State):
    stage: Pointwise
    pace: Array  # the factor on the gradient

    @staticmethod
    def at(z: Array, stage: Pointwise, pace: Array) -> "Flow":
        return Flow(z, unknown(z), stage, each(pace, z))

    def moved(self, change: Array, rss: Array) -> "Flow":
        return Flow(self.z + change, rss, self.stage, self.pace)


class GradientFlow(Method):
    """z ← z − (μ/m) Aᴴφ(A z)."""

    portable = True
    rounds_to = 0

    @abstractmethod
    def rule(self, problem: Problem) -> tuple[Pointwise, float]:
        """φ and μ."""

    def init(self, problem: Problem, z: Array) -> Flow:
        pointwise, step = self.rule(problem)
        return Flow.at(z, pointwise, step / problem.used)

    def step(self, problem: Problem, state: Flow, iteration: int) -> Flow:
        gradient, sums = problem.sweep(state.z, state.stage)
        return state.moved(-state.pace * gradient, sums[0])


@dataclass(frozen=True)
class ReshapedWF(GradientFlow):
    """Reshaped Wirtinger Flow (Zhang, Zhou, Liang and Chi 2017)."""

    step_size: float | None = None
    """By default 0.8 for real fields and 1.2 for complex ones."""

    start = "reshaped"

    def rule(self, problem: Problem) -> tuple[Pointwise, float]:
        return likelihoods.amplitude(problem), published(self.step_size, problem, 0.8, 1.2)


def truncated_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    modulus = np.sqrt(power + DARK)
    misfit = modulus - target
    return (modulus * (1 + parameters[0]) >= target) * misfit / modulus, misfit


@dataclass(frozen=True)
class TAF(GradientFlow):
    """Truncated Amplitude Flow (Wang, Giannakis and Eldar 2018): needs |u| ≥ √y / (1 + gamma)."""

    step_size: float | None = None
    """By default 0.6 for real fields and 1 for complex ones."""
    gamma: float = 0.7

    start = "orthogonal"

    def rule(self, problem: Problem) -> tuple[Pointwise, float]:
        pointwise = stage(problem, truncated_rule, problem.amplitudes)
        pointwise = pointwise._replace(parameters=parameters(problem, self.gamma))
        return pointwise, published(self.step_size, problem, 0.6, 1)


def reweighted_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    modulus = np.sqrt(power + DARK)
    misfit = modulus - target
    return misfit / (modulus + parameters[0] * target), misfit


@dataclass(frozen=True)
class RAF(GradientFlow):
    """Reweighted Amplitude Flow (Wang, Giannakis, Saad and Chen 2018), by |u| / (|u| + β√y)."""

    step_size: float | None = None
    """By default 2 for real fields and 6 for complex ones."""
    beta: float | None = None
    """By default 10 and 5."""

    start = "weighted"
    max_iter = 2000

    def rule(self, problem: Problem) -> tuple[Pointwise, float]:
        beta = parameters(problem, published(self.beta, problem, 10, 5))
        pointwise = stage(problem, reweighted_rule, problem.amplitudes)._replace(parameters=beta)
        return pointwise, published(self.step_size, problem, 2, 6)


@dataclass(frozen=True)
class AltMin(GradientFlow):
    """Alternating projections (Gerchberg and Saxton 1972; Waldspurger 2018), without resampling.

    Where AᴴA = m I, the least-squares step is a gradient step of size 1.
    """

    start = "truncated"
    projects = True

    def rule(self, problem: Problem) -> tuple[Pointwise, float]:
        return likelihoods.amplitude(problem), float(problem.used.min() / problem.m)
