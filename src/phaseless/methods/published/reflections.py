"""Fields that move between the measured moduli and the range of A."""

from abc import abstractmethod
from dataclasses import dataclass

from phaseless.arrays import Array, namespace
from phaseless.likelihoods.least_squares import modulus_of
from phaseless.methods.base import Method, State, unknown
from phaseless.methods.linear import weighted
from phaseless.problems.linear import Problem
from phaseless.runtime.devices import held


@dataclass
class Fields(State):
    u: Array  # A z, which is the part of `field` that lies in the range of A
    field: Array
    amplitudes: Array

    @staticmethod
    def at(problem: Problem, z: Array) -> "Fields":
        u = problem.forward(z)
        return Fields(z, unknown(z), u, u, held(problem.amplitudes, u))

    @property
    def position(self) -> Array:
        """z may rest for many steps while the field moves on."""
        return self.field / self.field.shape[2] ** 0.5

    def project(self, problem: Problem, field: Array) -> None:
        """Set z to the least-squares fit of a field, as a correction, so that rounding dies out."""
        self.z = self.z + problem.adjoint(field - self.u) / problem.m
        self.u = problem.forward(self.z)
        self.rss = problem.mean((modulus_of(self.u) - self.amplitudes) ** 2) * problem.m


def rescaled(problem: Problem, field: Array, factor: Array) -> Array:
    """Apply a factor to the measured entries of a field. Clipped ones may only grow."""
    xp = namespace(field)
    if problem.censored is not None:
        factor = xp.where(held(problem.censored, field, bool) & (factor < 1), 1.0, factor)
    return weighted(field, where_used(problem, factor))


def where_used(problem: Problem, factor: Array) -> Array:
    """Return a factor that is 1 at the measurements that are not used."""
    if problem.weight is None:
        return factor
    return namespace(factor).where(held(problem.weight, factor, bool), factor, 1.0)


class Reflection(Method):
    portable = projects = True

    @abstractmethod
    def combine(self, field: Array, its_range: Array, measured: Array, their_range: Array) -> Array:
        """The next field, from this one, it with the measured moduli, and their projections."""

    def init(self, problem: Problem, z: Array) -> Fields:
        return Fields.at(problem, z)

    def step(self, problem: Problem, state: Fields, iteration: int) -> Fields:
        field, before = state.field, state.u
        measured = rescaled(problem, field, state.amplitudes / modulus_of(field))
        state.project(problem, measured)
        state.field = self.combine(field, before, measured, state.u)
        return state


@dataclass(frozen=True)
class HIO(Reflection):
    """Hybrid input-output (Fienup 1982), with the range of A as the support."""

    beta: float = 0.9

    rounds_to = 1e-5  # the global phase keeps turning, away from any origin

    def combine(self, field: Array, its_range: Array, measured: Array, their_range: Array) -> Array:
        return their_range + (field - its_range) - self.beta * (measured - their_range)


@dataclass(frozen=True)
class RAAR(Reflection):
    """Relaxed averaged alternating reflections (Luke 2005)."""

    beta: float = 0.87

    rounds_to = 0

    def combine(self, field: Array, its_range: Array, measured: Array, their_range: Array) -> Array:
        reflected = field + 2 * their_range - its_range - measured
        return self.beta * reflected + (1 - self.beta) * measured
