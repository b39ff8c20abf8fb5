"""The contract between a method and the loop that drives it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from phaseless.arrays import TINY, Array, copy_of, norms, real_type, take
from phaseless.errors import InputError
from phaseless.problems.linear import Problem


@dataclass
class State:
    """What a method carries from step to step. The first axis of each array counts systems."""

    z: Array
    rss: Array
    """Σ misfit² at the latest point that was evaluated, as a NumPy array."""

    @property
    def position(self) -> Array:
        """What must come to rest, on the scale of z, for the method to be done."""
        return self.z

    def take(self, systems: Array) -> Self:
        return take(self, systems)


class Method(ABC):
    """A frozen dataclass of parameters, with `init` and `step` over a separate `State`."""

    start: ClassVar[str] = "optimal"
    """The name of the start that it was published with."""
    max_iter: ClassVar[int] = 1000
    projects: ClassVar[bool] = False
    """Whether it needs AᴴA = m I, so that A Aᴴ / m projects onto the range of A."""
    sparse: ClassVar[bool] = False
    """Whether it seeks a sparse x, and so is judged on the support that it finds."""

    portable: ClassVar[bool] = False
    """Whether it is written on the array API. Its z and its fields then stay on a device."""
    needs_linear_map: ClassVar[bool] = False
    """Whether it cannot work on the derivative of a model, as it must if that has parameters."""

    rounds_to: ClassVar[float] = 1
    """The finest `tol` that it reaches if a large A is replaced by `MixedPrecision`. That is 0 if
    `forward` and `sweep` get only estimates, and `adjoint` what vanishes at the solution."""

    noise_share: ClassVar[float] = 3e-3
    """Settling stops this far below the residual, which is taken for noise."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not value >= 0:
                raise InputError(
                    f"{type(self).__name__}: {name} is {value}, but must be 0 or more."
                )

    def init(self, problem: Problem, z: Array) -> Any:
        return State(z, unknown(z))

    @abstractmethod
    def step(self, problem: Problem, state: Any, iteration: int) -> Any:
        """The next state; `iteration` counts from 1. The old state may be overwritten."""

    def stopping_rule(self, problem: Problem, state: Any, goal: Array) -> "StoppingRule":
        """`goal` is the wanted distance of z from the method's limit."""
        start = copy_of(state.position)
        return Settling(goal, start, start, np.zeros(len(goal)), self.noise_share)

    def refusal(self, problem: Problem) -> str | None:
        """Return the reason why the method cannot work on this problem, if there is one."""
        return None


def unknown(z: Array) -> Array:
    """Return an `rss` for a point that has not been evaluated."""
    return np.full(z.shape[0], np.nan)


def several_states(problem: Problem) -> str | None:
    """Return the refusal of a method that needs one row of A for each measurement."""
    if problem.A.fast.states > 1:
        return "needs one row for each measurement, but this A has several modes. Use 'auto'."
    return None


def published(given: float | None, problem: Problem, real: float, complex_: float) -> float:
    """A parameter whose published value depends on whether the measured fields are real."""
    return (real if problem.parts == 1 else complex_) if given is None else given


class StoppingRule(ABC):
    @abstractmethod
    def finished(self, problem: Problem, state: Any, iteration: int) -> Array | None:
        """Which systems are done; None if none is."""

    def take(self, systems: Array) -> Self:
        return take(self, systems)


@dataclass
class Settling(StoppingRule):
    """Sums the steps still to come as a geometric series, from two windows of iterations."""

    goal: Array
    earlier: Array  # the position a window ago
    long_ago: Array  # and ten windows ago
    moved: Array  # over the last window
    noise_share: float
    window: int = 5

    def finished(self, problem: Problem, state: State, iteration: int) -> Array | None:
        if iteration % self.window:
            return None
        position = state.position
        moved = norms(position - self.earlier).astype(float)
        rate = np.minimum(moved / (self.moved + TINY), 1 - 1e-3)
        ahead = 2 * moved * np.maximum(rate, 0.5) / (1 - rate)
        self.earlier, self.moved = copy_of(position), moved
        residual = np.sqrt(state.rss / problem.m)
        done = (ahead <= np.fmax(self.goal, self.noise_share * residual)) | (
            residual < self.goal / 30
        )
        if iteration % (10 * self.window) == 0:
            # On noisy data, equations keep crossing a trimming rule: z trembles but goes nowhere.
            done |= (norms(position - self.long_ago) < 2 * moved) & (moved < 0.05 * residual)
            self.long_ago = self.earlier
        return done | ~(moved > 4 * np.finfo(real_type(state.z)).eps)
