"""Message passing, which needs the fewest measurements of all the methods."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import (
    Array,
    beside,
    cast,
    conj,
    download,
    dtype_of,
    each,
    namespace,
    norms,
    power_of,
    real_type,
)
from phaseless.likelihoods.least_squares import DARK, modulus_of
from phaseless.methods.base import Method, State, unknown
from phaseless.methods.linear import weighted
from phaseless.methods.published.reflections import where_used
from phaseless.problems.linear import Problem
from phaseless.runtime.devices import held


def phase_doubt(x: Array, parts: int) -> Array:
    """1 − the mean cosine between a field of known modulus and a guess of concentration x.

    That is 1 − tanh x for a real field, and 1 − I₁(x)/I₀(x) for a complex one. The latter is a
    fit in the form of Amos's bounds, good to 0.3% and many times faster than the Bessel functions.
    """
    xp = namespace(x)
    if parts == 1:
        decay = xp.exp(-2 * xp.clip(x, None, 40.0))
        return 2 * decay / (1 + decay)
    square = xp.clip(x, None, 1e6) ** 2
    excess = 0.75 + (1.5 + 0.1289 * square) / (1 + square * (0.2511 + 0.02316 * square))
    root = xp.maximum(xp.sqrt(square + excess), x)
    return (0.5 + excess / (root + x)) / (0.5 + root)


@dataclass
class Messages(State):
    u: Array  # A z
    amplitudes: Array
    guess: Array  # of A x, from all but each entry's own measurement
    variance: Array  # of the guess


def posterior(problem: Problem, state: Messages, boldness: float) -> tuple[Array, Array]:
    """The mean of A x given the guess and y, and its variance as a share of the guess's."""
    modulus, measured = modulus_of(state.guess), state.amplitudes
    product, variance = measured * modulus, state.variance
    # A step of expectation maximisation keeps the variance true to the data, noise included.
    doubt = phase_doubt(product * each(problem.parts / variance, product), problem.parts)
    variance = state.variance = problem.mean((measured - modulus) ** 2 + 2 * product * doubt) + DARK
    variance = variance / boldness
    doubt = phase_doubt(product * each(problem.parts / variance, product), problem.parts)
    factor = measured * (1 - doubt) / modulus
    share = measured**2 * doubt * (2 - doubt) / each(variance, doubt)
    shares = namespace(share).mean(where_used(problem, share), axis=1)
    return weighted(state.guess, where_used(problem, factor)), download(shares)


def _shrunk(problem: Problem, z: Array, noise: Array) -> tuple[Array, Array]:
    """The Wiener filter for an isotropic x, and the mean share that it lets through.

    The spread of A's singular values is what takes the threshold below that of a white prior.
    """
    variances, axes = problem.A.columns.isotropic_prior
    shares = (variances / (variances + noise[:, None])).astype(real_type(z))
    if axes is None:
        return weighted(z, beside(shares, z)), shares.mean(axis=1)
    xp, flat, axes = namespace(z), (-1, problem.n), cast(held(axes, z), dtype_of(z))
    along = weighted(xp.reshape(conj(conj(xp.reshape(z, flat)) @ axes), z.shape), beside(shares, z))
    return xp.reshape(xp.reshape(along, flat) @ axes.T, z.shape), shares.mean(axis=1)


@dataclass(frozen=True)
class VAMP(Method):
    """Generalised vector AMP (Schniter, Rangan and Fletcher 2016), for x of Gaussian entries."""

    damping: float = 0.9
    """The share of each new message that is taken."""
    boldness: float = 1
    """Above 1, messages are trusted more than is due, which shakes off a poor fixed point."""

    portable = projects = True
    rounds_to = 0

    def init(self, problem: Problem, z: Array) -> Messages:
        z = z * each(0.5 / norms(z), z)
        u, variance = problem.forward(z), np.full(z.shape[0], 0.75)
        return Messages(z, unknown(z), u, held(problem.amplitudes, u), u, variance)

    def step(self, problem: Problem, state: Messages, iteration: int) -> Messages:
        mean, share = posterior(problem, state, self.boldness)
        share = np.clip(share, 1e-4, 0.98)
        message = (mean - each(share, mean) * state.guess) / each(1 - share, mean)
        noise = state.variance * share / (1 - share)

        # The share of all fields that lies in the range of A.
        filled = problem.n * problem.modes * (1 + (problem.dtype.kind == "c"))
        filled /= problem.m * problem.parts  # type: ignore[assignment]
        fitted = state.z + problem.adjoint(message - state.u) / problem.m
        state.z, retained = _shrunk(problem, fitted, filled * noise)
        state.u = problem.forward(state.z)
        kept = np.minimum(filled * retained, 0.99)
        guess = (state.u - each(kept, mean) * message) / each(1 - kept, mean)
        variance = noise * kept / (1 - kept)

        taken = self.damping
        state.guess = taken * guess + (1 - taken) * state.guess
        state.variance = (taken * variance**0.5 + (1 - taken) * state.variance**0.5) ** 2 + DARK
        # A complex message reflects an error of scale without shrinking it. But the scale is known.
        energy = problem.mean(state.amplitudes**2)
        wanted = np.maximum(energy - state.variance, 0.2 * energy)
        fix = np.sqrt(wanted / (problem.mean(power_of(state.guess)) + DARK))
        state.guess *= each(np.where(state.variance < 0.1 * energy, fix, 1), mean)
        gap = modulus_of(state.u) - state.amplitudes
        state.rss = problem.mean(gap * gap) * problem.m
        return state


@dataclass
class Onsager(State):
    amplitudes: Array
    pull: Array  # the last step's, whose echo in A z is taken out


@dataclass(frozen=True)
class AMP(Method):
    """Approximate message passing on the amplitude loss: AMP.A (Ma, Xu and Maleki 2019).

    It is derived for A with independent entries.
    """

    damping: float = 0.8
    """The share of each new message that is taken."""

    portable = needs_linear_map = True
    rounds_to = 0

    def init(self, problem: Problem, z: Array) -> Onsager:
        pull = problem.placed(problem.no_field())
        return Onsager(z, unknown(z), held(problem.amplitudes, z), pull)

    def step(self, problem: Problem, state: Onsager, iteration: int) -> Onsager:
        parts, measured, taken = problem.parts, state.amplitudes, self.damping
        echo = each(problem.unknowns / problem.used, state.z)
        guess = problem.forward(state.z) - echo * state.pull
        modulus = modulus_of(guess)
        rss = problem.mean((modulus - measured) ** 2) * problem.m
        slope = problem.mean(measured / modulus) * (parts - 1) / parts  # of √y · u/|u|
        pull = weighted(guess, problem.masked(measured / modulus - 1))
        update = each(1 - slope, pull) * state.z + problem.adjoint(pull) / each(problem.used, pull)
        z = state.z + taken * (parts * update - state.z)
        return Onsager(z, rss, measured, state.pull + taken * (pull - state.pull))
