"""Methods that take one random equation at a time. One step is as many of these as A has rows."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaseless.arrays import Array, fixed_rng, floating, is_single
from phaseless.likelihoods.least_squares import DARK, amplitude_rule
from phaseless.methods.base import Method, State, several_states
from phaseless.problems.linear import Problem
from phaseless.runtime import memory
from phaseless.runtime.pointwise import Rule
from phaseless.runtime.rowwise import update_by_rows

_LARGEST_EXPANSION = 1 << 24


@dataclass
class _Rows:
    matrix: Array
    rng: np.random.Generator = field(default_factory=fixed_rng)


@dataclass
class Visiting(State):
    rows: _Rows


class RowByRow(Method):
    needs_linear_map = True

    @abstractmethod
    def update(self, problem: Problem) -> tuple[Rule, Array, Array, tuple[float, float]]:
        """The rule, its target, the step for each equation, and two limits for the rule."""

    def refusal(self, problem: Problem) -> str | None:
        if reason := several_states(problem):
            return reason
        size = problem.m * problem.n
        if size > _LARGEST_EXPANSION and not (
            problem.A.exact.has_entries and memory.fits(16 * size)
        ):
            return "needs a copy of each row of A, which is too large. Use 'twf' or 'auto'."
        return None

    def init(self, problem: Problem, z: Array) -> Visiting:
        matrix = problem.A.exact.to_matrix()
        dtype = floating(single=is_single(z.dtype), is_complex=problem.A.exact.is_complex)
        return Visiting(z, np.full(len(z), np.nan), _Rows(np.ascontiguousarray(matrix, dtype)))

    def step(self, problem: Problem, state: Visiting, iteration: int) -> Visiting:
        rule, target, pace, limits = self.update(problem)
        matrix, complex_x = state.rows.matrix, problem.dtype.kind == "c"
        z, order = state.z.astype(matrix.dtype), state.rows.rng.integers(problem.m, size=problem.m)
        data = target, problem.masked(pace), problem.A.row_factors, limits, complex_x
        rss = update_by_rows(rule, matrix, z, order, *data)
        problem.counters.passes += 1
        return Visiting((z if complex_x else z.real).astype(problem.dtype), rss, state.rows)


@dataclass(frozen=True)
class Kaczmarz(RowByRow):
    """Randomised Kaczmarz (Tan and Vershynin 2019): project onto one equation's solutions."""

    relaxation: float = 1

    start = "truncated"

    def update(self, problem: Problem) -> tuple[Rule, Array, Array, tuple[float, float]]:
        pace = np.ones_like(problem.y) * (self.relaxation / problem.n * problem.A.row_factors)
        return amplitude_rule, np.sqrt(np.maximum(problem.y, 0)), pace, (0.0, 0.0)


def incremental_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    level, gap = power * row / parameters[0], power - target
    return ((level >= parameters[1]) & (level <= parameters[2])) * 2 * gap / (power + DARK), gap


@dataclass(frozen=True)
class IncrementalTWF(RowByRow):
    """Incremental Truncated Wirtinger Flow (Kolte and Özgür 2016).

    An equation counts while lower ≤ ρ ≤ upper, as in `TWF`, and y ≤ brightest² · mean y.
    """

    step_size: float = 0.2
    """In units of 1/n."""
    lower: float = 0.3
    upper: float = 5
    brightest: float = 5

    start = "truncated"

    def update(self, problem: Problem) -> tuple[Rule, Array, Array, tuple[float, float]]:
        pace = (problem.y <= self.brightest**2) * (self.step_size / problem.n)
        limits = float(self.lower**2), float(self.upper**2)
        return incremental_rule, np.maximum(problem.y, 0), pace, limits
