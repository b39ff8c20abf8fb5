"""Gauss–Newton with a factorised matrix, for exact data whose softest directions defeat descent."""

from dataclasses import replace

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, flat_real, norms, power_of
from phaseless.data.alignment import mix_modes
from phaseless.problems.linear import Problem
from phaseless.runtime import memory
from phaseless.runtime.threads import for_each, split

MOST_UNKNOWNS = 8000  # the twenty or so factorisations then take half a minute
_FADING = 0.15


def is_affordable(problem: Problem) -> bool:
    in_double = problem.A.exact.precision < 1e-10  # the matrix is too ill-conditioned for less
    return in_double and problem.unknowns <= MOST_UNKNOWNS and memory.fits(8 * problem.unknowns**2)


def polish(
    problem: Problem, z: Array, anchor: Array, residual: float, goal: float
) -> tuple[Array, Array]:
    """z of one system, and what it was a step before.

    A fading pull toward `anchor` keeps what is hardly seen from growing wild, and taking the rest
    with it (Bakushinskii 1992).
    """
    anchor, best, least = mix_modes(anchor, z), z, residual
    pull, patience, earlier = min(100 * residual**2, 1e-4), 0, z
    while patience < 3 and problem.counters.budget.iterations_left > 0:
        z = z + _step(problem, z, anchor, pull * problem.m)
        residual = problem.residual(z, precise=True)[0]
        patience = 0 if residual < 0.7 * least else patience + 1
        if residual < least:
            best, least, earlier = z, residual, best
            if norms(best - earlier)[0] < goal or residual < 1e-14:
                break
        pull *= _FADING
        problem.counters.budget.iterations_left -= 1
        problem.counters.iterations += 1
    return best, earlier


def _step(problem: Problem, z: Array, anchor: Array, pull: float) -> Array:
    from scipy.linalg import cho_factor, cho_solve

    curvature, stage = (
        _curvature(problem, z),
        likelihoods.amplitude(replace(problem, dtype=z.dtype)),
    )
    curvature.flat[:: len(curvature) + 1] += pull + 1e-14 * problem.m
    factor = cho_factor(curvature.T, overwrite_a=True, check_finite=False)
    g = problem.A.exact.sweep(_field_type(problem, z), stage)[0] + pull * (z - anchor)
    return -cho_solve(factor, _reals(g, z)[0], check_finite=False).view(z.dtype).reshape(z.shape)


def _curvature(problem: Problem, z: Array) -> Array:
    """JᵀJ of the amplitudes, over the real parts of z."""
    A, size = problem.A.exact, flat_real(z).size
    u = problem.field(z, precise=True)
    phases, matrix = u / np.sqrt(power_of(u) + 1e-60), np.empty((size, size))

    def fill(rows: slice) -> None:
        units = np.eye(rows.stop - rows.start, size, rows.start).view(z.dtype)
        change = A.apply(_field_type(problem, units.reshape(-1, *z.shape[1:])))
        radial = problem.masked((change * phases.conj()).real.sum(axis=1))
        matrix[rows] = _reals(A.apply_adjoint(radial[:, None] * phases), z)

    for_each(fill, split(size, size * problem.m >> 17))
    problem.counters.passes += size
    return matrix


def _field_type(problem: Problem, z: Array) -> Array:
    return z + 0j if problem.A.exact.is_complex else z


def _reals(g: Array, like: Array) -> Array:
    return flat_real(g if like.dtype.kind == "c" else g.real)
