"""Where the structure of A might allow two answers, see whether other starts find the second."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.auto.retries import descend_from_each
from phaseless.auto.search import Search
from phaseless.diagnostics.verdict import is_accepted
from phaseless.metrics import mode_distance
from phaseless.problem import Problem

_SMALL = 32  # with fewer unknowns, a search goes smoothly whatever the structure of A
_ROUGH = 1e-4


def mark_rivals(search: Search, generic: bool) -> None:
    fit, problem = search.fit, search.problem
    if problem.n > 1:
        fit.rival |= _is_flat(problem)
    odd = not generic or problem.frame.probed_badly or (problem.n <= _SMALL and problem.m < 1 << 14)
    # An ambiguity lies in A, so the easiest system speaks for all that use as many rows.
    if not (odd or search.was_hard.all() or fit.spare.min() < problem.unknowns):
        return
    systems = np.flatnonzero(is_accepted(fit))
    if len(systems):
        first = systems[[fit.error[systems].argmin()]]
        _challenge(search, first)
        others = systems[systems != first[0]]
        if not fit.rival.any():
            others = others[fit.spare[others] < 0.8 * fit.spare[first[0]]]
        if len(others):
            _challenge(search, others)


def _is_flat(problem: Problem) -> Array:
    """Patterns of equal moduli give the same constant y for every single entry of x."""
    flat = np.ptp(problem.y[:, :16], axis=1) < 1e-6 if problem.weight is None else None
    if flat is None or flat.any():
        flat = problem.mean((problem.y - 1) ** 2) < 1e-12
    return flat


def _challenge(search: Search, systems: Array) -> None:
    fit, part = search.fit.take(systems), search.problem.take(systems)
    part = replace(part, meter=part.meter.aside())
    part, back = part.without(fit.background, fit.outlier).normalised()
    z, rng = fit.z / back, search.rng
    # A nearby start finds a valley of answers; the others find separate ones.
    starts = [z, z + 0.3 * part.random(rng)]
    if part.dtype.kind == "c":
        starts.append(part.to_z(part.to_x(z).conj()))
    starts += [part.random(rng) for _ in range(7 if part.n <= _SMALL else 1)]
    for goal in (_ROUGH, max(min(search.assumed.tol, _ROUGH), 1e-7)):
        own, *ends = descend_from_each(part, starts, goal)
        level = own.residual**2 * (1 + 6 / fit.spare) + 10 * goal**2
        apart = np.array([mode_distance(end.z, own.z) * (end.residual**2 <= level) for end in ends])
        # These are fits of amplitudes, which may scatter more than the best fit does.
        scatter = own.residual * np.sqrt(part.parts * part.unknowns / fit.spare)
        apart[apart < np.maximum(3 * np.maximum(fit.error, scatter), 1e-3)] = 0
        starts = [own.z] + [end.z for end, far in zip(ends, apart, strict=True) if far.any()]
        if len(starts) == 1:
            return
    search.fit.rival[systems] |= apart.any(axis=0)
    search.fit.error[systems] = np.maximum(fit.error, apart.max(axis=0))
