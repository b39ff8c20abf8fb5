"""The convex relaxations."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, namespace, norms, power_of
from phaseless.likelihoods.least_squares import modulus_of
from phaseless.methods.base import Method, State, several_states
from phaseless.methods.published.reflections import Fields, rescaled
from phaseless.problems.linear import Problem

_LARGEST_LIFT = 256, 4096  # unknowns, measurements
_LARGEST_STATE = 1 << 27  # numbers


@dataclass
class Anchored(Fields):
    anchor: Array  # its field
    dual: Array


@dataclass(frozen=True)
class PhaseMax(Method):
    """Maximise Re⟨start, z⟩ subject to |A z| ≤ √y, by ADMM.

    Goldstein and Studer 2018; Bahmani and Romberg 2017.
    """

    pull: float = 0.2
    """The weight of the objective against ADMM's penalty; it changes the pace, not the answer."""

    portable = projects = True
    max_iter = 5000
    rounds_to = 1e-5  # the dual does not vanish

    def init(self, problem: Problem, z: Array) -> Anchored:
        at = Fields.at(problem, z)
        anchor = at.u * each(self.pull / norms(z), z)
        return Anchored(z, at.rss, at.u, at.u, at.amplitudes, anchor, 0 * anchor)

    def step(self, problem: Problem, state: Anchored, iteration: int) -> Anchored:
        wanted = state.u + state.dual
        factor = namespace(wanted).clip(state.amplitudes / modulus_of(wanted), None, 1.0)
        feasible = rescaled(problem, wanted, factor)
        state.dual = wanted - feasible
        state.field = wanted
        state.project(problem, feasible - state.dual + state.anchor)
        return state


@dataclass
class Lifted(State):
    matrix: Array  # (systems, n, n): the point between the two projections
    lift: "_Lift"


@dataclass(frozen=True)
class _Lift:
    """The linear map from X to diag(A X Aᴴ), and the inverse of its Gram matrix."""

    rows: Array
    inverse: Array  # one for all systems, or one for each

    def take(self, systems: Array) -> "_Lift":
        return self if self.inverse.ndim == 2 else _Lift(self.rows, self.inverse[systems])


@dataclass(frozen=True)
class PhaseLift(Method):
    """Minimise tr X subject to diag(A X Aᴴ) = y and X ⪰ 0, by Douglas–Rachford splitting.

    Candès, Strohmer and Voroninski 2013. z is the leading part of X. If noise leaves no feasible X,
    the iteration finds the positive X that is nearest to the equations' solutions.
    """

    shrink: float = 0.01
    """How much each step takes off the eigenvalues; it changes the pace, not the answer."""

    start = "random"
    max_iter = 3000
    needs_linear_map = True

    def refusal(self, problem: Problem) -> str | None:
        (k, _, n), m = problem.shape, problem.m
        size = k * max(n * m, 0 if problem.weight is None else m * m)
        if n > _LARGEST_LIFT[0] or m > _LARGEST_LIFT[1] or size > _LARGEST_STATE:
            return (
                f"lifts x to a matrix, and holds at most {_LARGEST_LIFT[0]} unknowns and "
                f"{_LARGEST_LIFT[1]} measurements, in small batches. This is {k} × ({n} and {m}): "
                "use method='auto'."
            )
        return several_states(problem)

    def init(self, problem: Problem, z: Array) -> Lifted:
        rows = problem.A.exact.to_matrix()
        rows = rows.astype(np.promote_types(rows.dtype, float))
        gram = abs(rows @ rows.conj().T) ** 2
        if problem.dtype.kind != "c":
            gram = (gram + abs(rows @ rows.T) ** 2) / 2
        if problem.weight is not None:
            gram = gram * problem.weight[:, None] * problem.weight[:, :, None]
        lift = _Lift(rows, np.linalg.pinv(gram, 1e-12, hermitian=True))
        matrix = np.zeros((len(z), problem.n, problem.n), np.promote_types(z.dtype, float))
        return Lifted(z, np.full(len(z), np.nan), matrix, lift)

    def step(self, problem: Problem, state: Lifted, iteration: int) -> Lifted:
        rows = state.lift.rows
        values, vectors = np.linalg.eigh(state.matrix)
        roots = vectors * np.sqrt(np.maximum(values - self.shrink, 0))[:, None]
        positive = roots @ roots.conj().mT
        reflected = 2 * positive - state.matrix
        gap = problem.y - np.vecdot(rows, rows @ reflected).real
        correction = (rows.conj().T * np.matvec(state.lift.inverse, gap)[:, None]) @ rows
        state.matrix = positive + (correction if problem.dtype.kind == "c" else correction.real)
        problem.counters.passes += problem.n

        # Eigenvectors come with any phase, which must not look like movement.
        z = roots[:, :, : -problem.modes - 1 : -1].mT
        left, _, right = np.linalg.svd(state.z @ z.conj().mT)
        state.z = (left @ right @ z).astype(problem.dtype)
        state.rss = problem.mean((power_of(z @ rows.T) - problem.y) ** 2) * problem.m
        return state
