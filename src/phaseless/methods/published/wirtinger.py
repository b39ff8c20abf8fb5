"""Gradient descent on intensities: Wirtinger Flow and its truncated form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, download, each, norms, power_of
from phaseless.likelihoods.least_squares import DARK, parameters, stage
from phaseless.methods.base import Method
from phaseless.methods.linear import along
from phaseless.methods.published.flows import Flow
from phaseless.problems.linear import Problem
from phaseless.runtime.devices import held
from phaseless.runtime.pointwise import Pointwise


@dataclass(frozen=True)
class WF(Method):
    """Wirtinger Flow (Candès, Li and Soltanolkotabi 2015)."""

    max_step: float = 0.2
    ramp: float = 330

    start = "spectral"
    portable = True
    rounds_to = 0
    max_iter = 2500

    def init(self, problem: Problem, z: Array) -> Flow:
        return Flow.at(z, likelihoods.intensity(problem), 1 / (2 * problem.used * norms(z) ** 2))

    def step(self, problem: Problem, state: Flow, iteration: int) -> Flow:
        gradient, sums = problem.sweep(state.z, state.stage)
        step = min(1 - float(np.exp(-iteration / self.ramp)), self.max_step)
        return state.moved(-step * state.pace * gradient, sums[0])


def trimmed_poisson_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    lowest, highest, spread = parameters[0], parameters[1], parameters[2]
    level, gap = power * row, power - target
    kept = (level >= lowest) & (level <= highest) & (gap * gap <= spread * level)
    return kept * gap / (power + DARK), kept * gap


@dataclass(frozen=True)
class TWF(Method):
    """Truncated Wirtinger Flow (Chen and Candès 2017).

    An equation counts while lower ≤ ρ ≤ upper and |y − |u|²| ≤ spread · ρ · mean|y − |u|²|, for
    ρ = √n |u| / (‖a‖ ‖z‖). `lower` and `spread` default to 0.3 and 5, or with the line search to
    0.1 and 6.
    """

    step_size: float = 0.2
    line_search: bool = False
    lower: float | None = None
    upper: float = 5
    spread: float | None = None
    direction_bound: float = 5
    """The line search ignores equations with |aᴴp| above this many ‖p‖."""

    start = "truncated"
    portable = True
    rounds_to = 0

    def init(self, problem: Problem, z: Array) -> Flow:
        row = problem.working(problem.A.row_factors)
        trimmed = stage(problem, trimmed_poisson_rule, np.maximum(problem.y, 0))._replace(row=row)
        return Flow.at(z, trimmed, 2 / problem.used)

    def typical_gap(self, problem: Problem, gap: Array) -> Array:
        return problem.mean(gap)

    def step(self, problem: Problem, state: Flow, iteration: int) -> Flow:
        lower = (0.1 if self.line_search else 0.3) if self.lower is None else self.lower
        spread = (6 if self.line_search else 5) if self.spread is None else self.spread
        u = problem.forward(state.z)
        size = norms(state.z) ** 2
        gap = self.typical_gap(problem, abs(power_of(u) - held(state.stage.target, u)))
        limits = lower**2 * size, self.upper**2 * size, (spread * gap) ** 2 / size
        trimmed = state.stage._replace(parameters=parameters(problem, *limits))
        gradient, sums = problem.backproject(u, trimmed)
        direction = -state.pace * gradient
        step = self._search(problem, trimmed, u, direction) if self.line_search else self.step_size
        return state.moved(step * direction, sums[0])

    def _search(self, problem: Problem, trimmed: Pointwise, u: Array, direction: Array) -> Array:
        """Halve from 1 until the trimmed log-likelihood gains half of what its slope promises."""
        assert trimmed.parameters is not None
        v = problem.change(direction)
        power, reach, cross = map(download, (power_of(u), power_of(v), 2 * along(u, v)))
        length = norms(direction) ** 2
        kept = power * trimmed.row >= trimmed.parameters[:, :1]
        kept &= reach * trimmed.row <= self.direction_bound**2 * length[:, None]
        step = np.ones(len(length))
        for _ in range(12):
            # As a change, the likelihood keeps its digits when the step is tiny.
            change = np.where(kept, step[:, None] * (cross + step[:, None] * reach), 0)
            gain = problem.mean(trimmed.target * np.log1p(change / (power + DARK)) - change)
            short = ~(gain >= step * length / 2)
            if not short.any():
                break
            step[short] /= 2
        return each(step, direction)


@dataclass(frozen=True)
class MedianTWF(TWF):
    """TWF with medians for means, which outliers cannot inflate (Zhang, Chi and Liang 2016)."""

    spread: float | None = 12

    start = "median"

    def typical_gap(self, problem: Problem, gap: Array) -> Array:
        return problem.quantile(gap, 0.5)
