"""A step after each subset of the rows, which gains in one pass what three or four would.

Exact equations all agree, so each subset may be fitted as if it were alone. Noisy ones do not, and
z ends in a ball about the best fit: L-BFGS then takes over.
"""

from dataclasses import dataclass
from math import exp, lgamma
from typing import Any

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, each, norms
from phaseless.likelihoods.least_squares import DARK, parameters
from phaseless.methods.base import Method, State, StoppingRule
from phaseless.operators.subsets import Subsets
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_MOST_DOUBT = 0.95
_FOUND = 0.1  # with less doubt than this, the data settle the norm of z


def hesitant_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    """The amplitude loss, but a field that is small against its doubt gives less of a phase."""
    factor = parameters[2] - parameters[1] * target / np.sqrt(power + parameters[0] + DARK)
    return factor, np.sqrt(power) - target


@dataclass
class Hesitant(State):
    stage: Pointwise
    counts: Array  # (systems, subsets): of the rows in use
    mean_amplitude: Array
    chance: Array  # the mean square misfit of a random z
    doubt: Array  # the share of the energy of x that z misses

    @property
    def lost(self) -> Array:
        return ~(self.doubt < 0.4)


@dataclass(frozen=True)
class OrderedSubsets(Method):
    """Block Kaczmarz on the amplitudes (Wei 2015), with steps for rows in general position.

    It works from a random start: while z is in doubt, a step is one of a spectral method.
    """

    enough: float = 0
    """A residual at which it ends, even in mid-pass."""
    doubt: float = 0
    """Of the start."""
    pace: float = 0.5
    """It ends after a pass that leaves more than this share of the squared misfit."""

    portable = True

    def init(self, problem: Problem, z: Array) -> Hesitant:
        k, weight = z.shape[0], problem.weight
        counts = [
            np.full(k, rows.stop - rows.start) if weight is None else weight[:, rows].sum(axis=1)
            for rows in problem.subsets.runs
        ]
        stage = likelihoods.amplitude(problem)._replace(rule=hesitant_rule)
        mean = problem.mean(stage.target)
        half = problem.parts / 2  # the modulus of a random field follows a χ law
        chance = 2 - 2 * mean * exp(lgamma(half + 0.5) - lgamma(half)) / half**0.5
        doubt = np.full(k, min(self.doubt, _MOST_DOUBT), float)
        z = z / each(norms(z), z) if self.doubt else z
        return Hesitant(z, np.full(k, np.inf), stage, np.transpose(counts), mean, chance, doubt)

    def step(self, problem: Problem, state: Hesitant, iteration: int) -> Hesitant:
        z, doubt, parts = state.z, state.doubt, problem.parts
        load, misfit = problem.unknowns / problem.used, state.rss / problem.m
        # Steps longer than the best for one subset make up for those that follow, as in SOR.
        near, far = parts * (1.05 + 0.8 * load), parts * 5 * load
        runs, chains = problem.subsets
        # The rows that have waited longest have most to say.
        first = round(problem.counters.passes * len(runs))
        for turn in ((first + i) % len(runs) for i in range(len(runs))):
            rows, count, searching = runs[turn], state.counts[:, turn], doubt > _FOUND
            blur = doubt / (1 - doubt)
            gain = np.sqrt(1 + blur) / (1 - doubt * (1 - state.mean_amplitude))
            stage = state.stage._replace(parameters=parameters(problem, blur, gain, 1), rows=rows)
            subsets = Subsets(runs, 0 if searching.any() else chains)
            step, feedback = subsets.step(count * (1 - doubt), problem.unknowns)
            g, sums = problem.sweep(z, stage._replace(feedback=feedback * near.min()))
            g *= each((near + far * doubt) * step, g)
            z -= g
            misfit = np.where(count, sums[0] / count, misfit)
            doubt = np.where(count, np.minimum(misfit / state.chance, _MOST_DOUBT), doubt)
            if problem.origin is None and (searching := searching | (doubt > _FOUND)).any():
                z *= each(norms(z) ** (-1.0 * searching), z)
            if misfit.max() <= self.enough**2:
                break
        state.z, state.rss, state.doubt = z, misfit * problem.m, doubt
        return state

    def stopping_rule(self, problem: Problem, state: Hesitant, goal: Array) -> StoppingRule:
        return _Slowed(self.enough**2 * problem.m, state.rss, self.pace, searching=self.doubt > 0)


@dataclass
class _Slowed(StoppingRule):
    enough: float
    rss: Array  # a pass ago
    pace: float
    searching: bool  # a pass then gains little until x is nearly found

    def finished(self, problem: Problem, state: Hesitant, iteration: int) -> Array:
        earlier, self.rss = self.rss, state.rss
        slowed = (state.rss > self.pace * earlier) & ~(self.searching & state.lost)
        return slowed | ~(state.rss > self.enough)
