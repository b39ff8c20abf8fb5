"""Message passing for a sparse x."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, norms, power_of
from phaseless.likelihoods.least_squares import DARK
from phaseless.methods.base import Method, StoppingRule
from phaseless.methods.published.message_passing import Messages, posterior
from phaseless.problems.linear import Problem

_HELD = 10  # steps for which a start's own entries are taken on trust


@dataclass
class Beliefs(Messages):
    pull: Array  # on each field
    precision: Array  # that the pulls carry
    mean: Array  # of the latest z
    count: Array  # of non-zero entries, as expected
    trusted: Array


@dataclass(frozen=True)
class SparseAMP(Method):
    """Generalised AMP (Schniter and Rangan 2015), for entries that are zero or else Gaussian."""

    k: float
    learns_k: bool = False
    nonnegative: bool = False
    damping: float = 0.4

    def init(self, problem: Problem, z: Array) -> Beliefs:
        z, ones = z * each(0.5 / norms(z), z), np.ones(len(z))
        u = problem.no_field()
        messages = z, np.nan * ones, u, problem.amplitudes, u, 0.75 * ones
        return Beliefs(*messages, u, 0 * ones, z, self.k * ones, power_of(z) > 0.2)

    def step(self, problem: Problem, state: Beliefs, iteration: int) -> Beliefs:
        u, taken = problem.forward(state.z), self.damping if iteration > 1 else 1
        state.rss = problem.mean((np.sqrt(power_of(u)) - state.amplitudes) ** 2) * problem.m
        state.guess = u - each(state.variance, u) * state.pull
        field, share = posterior(problem, state, 1)
        state.pull += taken * ((field - state.guess) / each(state.variance, u) - state.pull)
        state.precision += taken * (np.maximum(1 - share, 0.02) / state.variance - state.precision)
        state.mean = state.mean + taken * (state.z - state.mean)

        noise = 1 / (problem.m * state.precision)
        seen = state.mean + each(noise, u) * problem.adjoint(state.pull)
        energy, parts = power_of(seen), problem.modes * (1 + (problem.dtype.kind == "c"))
        kept = 1 / (1 + noise * state.count)
        odds = np.log(state.count / (problem.n - state.count)) + parts / 2 * np.log(1 - kept + DARK)
        odds = each(odds, energy) + energy * each(parts / 2 * kept / noise, energy)
        if iteration <= _HELD:
            odds += 10 * state.trusted
        chance = 1 / (1 + np.exp(-np.clip(odds, -60, 60)))
        if self.nonnegative:
            chance *= seen[:, 0] > 0
        state.z = seen * (chance * each(kept, chance))[:, None]
        found = chance.sum(axis=1)
        doubt = np.vecdot(chance * (1 - chance), energy)
        state.variance = found * kept * noise + doubt * kept**2 + 1e-12
        if self.learns_k:
            state.count += 0.2 * (np.clip(found, 1, problem.n / 2) - state.count)
        return state

    def stopping_rule(self, problem: Problem, state: Beliefs, goal: Array) -> StoppingRule:
        return _FirstToFit(goal**2 * problem.m)


@dataclass
class _FirstToFit(StoppingRule):
    """The systems are starts on one problem, so one that fits ends them all."""

    enough: Array

    def finished(self, problem: Problem, state: Beliefs, iteration: int) -> Array:
        return (state.rss < self.enough).any() | ~(state.rss < 100 * problem.m)
