"""Message passing, which needs the fewest measurements of all the methods."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, norms, power_of
from phaseless.losses.least_squares import DARK, amplitudes_of
from phaseless.methods.base import Method, State
from phaseless.problem import Problem


def phase_confidence(x: Array, parts: int) -> Array:
    """The mean cosine between a field of known modulus and a guess of it with concentration x."""
    if parts == 1:
        return np.tanh(x)
    from scipy.special import i0e, i1e

    return i1e(x) / i0e(x)


@dataclass
class Messages(State):
    amplitudes: Array
    guess: Array  # of A x, from all but each entry's own measurement
    variance: Array  # of the guess


def posterior(problem: Problem, state: Messages) -> tuple[Array, Array]:
    """The mean of A x given the guess and y, and its variance as a share of the guess's."""
    modulus, variance = np.sqrt(power_of(state.guess) + DARK), state.variance[:, None]
    concentration = problem.parts * state.amplitudes * modulus / variance
    confidence = phase_confidence(concentration, problem.parts)
    factor = state.amplitudes * confidence / modulus
    # Far above 1, the confidence has no digits left; its limit does.
    doubt = np.where(
        concentration > 1e3, (problem.parts - 1) / concentration, 1 - confidence * confidence
    )
    share = state.amplitudes**2 * doubt / variance
    if problem.weight is not None:
        factor, share = np.where(problem.weight, factor, 1), np.where(problem.weight, share, 1)
    return factor[:, None] * state.guess, share.mean(axis=1)


@dataclass(frozen=True)
class VAMP(Method):
    """Generalised vector AMP (Schniter, Rangan and Fletcher 2016) with a Gaussian prior on A x."""

    damping: float = 0.8
    """The share of each new message that is taken."""

    projects = True

    def init(self, problem: Problem, z: Array) -> Messages:
        guess = problem.forward(z * each(0.5 / norms(z), z))
        variance = np.full(len(z), 0.75, z.real.dtype)
        return Messages(z, np.full(len(z), np.nan), amplitudes_of(problem), guess, variance)

    def step(self, problem: Problem, state: Messages, iteration: int) -> Messages:
        mean, share = posterior(problem, state)
        share = np.clip(share, 1e-4, 0.98)
        message = (mean - each(share, mean) * state.guess) / each(1 - share, mean)
        noise = state.variance * share / (1 - share)

        filled = problem.n * problem.modes * (1 + (problem.dtype.kind == "c"))
        filled /= problem.m * problem.parts  # the share of the fields that the range of A holds
        shrink = 1 / (1 + filled * noise)
        z = problem.adjoint(message) * each(shrink / problem.m, mean)
        u = problem.forward(z)
        kept = filled * shrink
        guess = (u - each(kept, u) * message) / each(1 - kept, u)

        gap = np.sqrt(power_of(u)) - state.amplitudes
        rss = problem.mean(gap * gap) * problem.m
        # The variance is read off the data: its own recursion drifts at finite sizes.
        gap = np.sqrt(power_of(guess)) - state.amplitudes
        predicted = noise * kept / (1 - kept)
        variance = np.maximum(predicted, problem.mean(gap * gap) * problem.parts)
        taken = self.damping
        state.guess = taken * guess + (1 - taken) * state.guess
        state.variance = (taken * variance**0.5 + (1 - taken) * state.variance**0.5) ** 2 + DARK
        state.z, state.rss = z, rss
        return state
