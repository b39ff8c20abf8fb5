"""Starts that need no eigenvector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.problems.linear import Problem


@dataclass(frozen=True)
class Random:
    """Gaussian entries (Chen, Chi, Fan and Ma 2019)."""

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.random(rng)


@dataclass(frozen=True)
class Flat:
    """Aᴴ√y: right where one bright wave gives every measurement nearly the same phase."""

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        field = problem.no_field()
        field[:, 0] = problem.amplitudes
        z = problem.adjoint(field)
        return z / each(norms(z) + 1e-30, z) + 0.05 * problem.random(rng)


@dataclass(frozen=True)
class ConstantOr:
    """A constant x where that fits better than the other start.

    An x with a large mean has a spectrum of one spike, which a spectral start cannot single out.
    """

    other: Callable[[Problem, np.random.Generator], Array]

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        z = problem.to_z(np.ones((len(problem.y), len(problem.A.seen)))).astype(problem.dtype)
        z = z / each(norms(z) + 1e-30, z) + 0.02 * problem.random(rng)
        residual = problem.residual(z)
        if (poor := residual**2 > problem.spread).any():  # a random z would leave twice that
            part = problem.take(poor)
            other = self.other(part, rng)
            z[poor] = np.where(each(part.residual(other) < residual[poor], z), other, z[poor])
        return z


def starting_at(x: Array) -> Callable[[Problem, np.random.Generator], Array]:
    """An estimate for each system of the problem, in the user's units."""
    return lambda problem, rng: problem.to_z(x)
