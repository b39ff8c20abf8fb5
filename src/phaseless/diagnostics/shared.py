"""Effects that only a batch reveals: a drifting source, and a static reference field."""

import numpy as np

from phaseless.arrays import TINY, Array, power_of
from phaseless.likelihoods.fit import Fit
from phaseless.problems.linear import BLURRED, Problem

DRIFT_SYSTEMS = 4  # independent ones; fewer would pass their own noise off as drift


def _misses(problem: Problem, z: Array, precise: bool = True) -> tuple[Array, Array, Array]:
    """The field, its modulus, and the amplitude residual."""
    u = problem.field(z, precise)
    modulus = np.sqrt(power_of(u)) + 1e-30
    miss = np.sqrt(np.maximum(problem.y, 0)) - modulus
    if problem.weight is not None:
        miss *= problem.weight
    if problem.censored is not None:
        miss *= ~problem.censored
    return u, modulus, miss


def shows_reference(problem: Problem, fit: Fit) -> bool:
    """The score test for a column of ones in A, less the part of it that A already has."""
    few = np.argsort(np.where(fit.error < 0.3, -fit.residual, np.inf))[:8]
    problem, fit, scaled = problem.take(few), fit.take(few), problem.A
    ones = np.ones(problem.m) if scaled.rows is None else scaled.rows
    field = ones[None, None].astype(scaled.fast.working_dtype)
    new = (field - scaled.fast.apply(scaled.fast.apply_adjoint(field)) / problem.m)[0, 0]
    precise = bool(fit.residual.min() < BLURRED * scaled.fast.precision)
    u, modulus, miss = _misses(problem.without(fit.background, fit.outlier), fit.z, precise)
    terms = u * (miss / modulus)[:, None] * new.conj()
    score = power_of(terms.sum(axis=2, keepdims=True))[:, 0] / (power_of(terms).sum(axis=1) + TINY)
    return bool(np.mean(score) > 2 + 12 / len(score))


def drift_step(problem: Problem, z: Array) -> tuple[Array, float]:
    """Factors on each row's gain that fit the systems better, and how far they exceed chance.

    The excess is in standard deviations of the agreement between the systems' residuals.
    """
    _, modulus, miss = _misses(problem, z)
    trust = 1 / (problem.mean(miss * miss) + 1e-32)[:, None]
    terms = trust * modulus * miss
    pull = terms.sum(axis=0)
    curvature = (trust * modulus**2 * (miss != 0)).sum(axis=0) + TINY
    alone = (terms * terms).sum(axis=0) / curvature
    excess = (np.sum(pull * pull / curvature) - alone.sum()) / np.sqrt(2 * alone @ alone + TINY)
    return np.maximum(1 + pull / curvature, 0.05) ** 2, float(excess)


def independent_systems(z: Array) -> float:
    """How many of these estimates differ, as the participation ratio of their overlaps."""

    unit = z / (np.linalg.norm(z, axis=(1, 2), keepdims=True) + TINY)
    stack = unit.reshape(-1, unit.shape[2])
    return float(len(z) ** 2 / z.shape[1] / (np.sum(abs(stack @ stack.conj().T) ** 2) + TINY))
