"""What other starts say of an answer, where the structure of A makes a good fit no proof."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.auto.retries import CAREFUL, descend_from_each
from phaseless.auto.search import Search
from phaseless.diagnostics.verdict import is_accepted
from phaseless.initializers import Flat
from phaseless.metrics import mode_distance
from phaseless.problem import Problem

_SMALL = 32  # with fewer unknowns, a search goes smoothly whatever the structure of A
_LARGE = 500
_ROUGH = 1e-4


def challenge(search: Search, generic: bool) -> None:
    """Mark the fits that have a rival, and those that no other start confirms."""
    fit, problem = search.fit, search.problem
    if problem.n > 1:
        fit.rival |= _is_flat(problem)
    small = problem.n <= _SMALL and problem.m < 1 << 14
    odd = not generic or small or problem.frame.probed_badly or search.was_hard.all()
    if not (odd or fit.spare.min() < problem.unknowns):
        return
    accepted = is_accepted(fit)
    # A structured A has local minima that miss only a few equations, as noise or junk would.
    unproven = accepted & (~fit.exact | fit.outlier.any(axis=1)) & (not generic)
    if unproven.any():
        _try_others(search, np.flatnonzero(unproven), confirm=True)
    # An ambiguity lies in A, so the easiest system speaks for all that use as many rows.
    systems = np.flatnonzero(accepted & ~unproven)
    if len(systems):
        first = systems[[fit.error[systems].argmin()]]
        _try_others(search, first, confirm=False)
        others = systems[systems != first[0]]
        if not fit.rival.any():
            others = others[fit.spare[others] < 0.8 * fit.spare[first[0]]]
        if len(others):
            _try_others(search, others, confirm=False)


def _is_flat(problem: Problem) -> Array:
    """Patterns of equal moduli give the same constant y for every single entry of x."""
    flat = np.ptp(problem.y[:, :16], axis=1) < 1e-6 if problem.weight is None else None
    if flat is None or flat.any():
        flat = problem.mean((problem.y - 1) ** 2) < 1e-12
    return flat


def _try_others(search: Search, systems: Array, confirm: bool) -> None:
    fit, part = search.fit.take(systems), search.problem.take(systems)
    part = replace(part, meter=part.meter.aside())
    part, back = part.without(fit.background, fit.outlier).normalised()
    z, rng = fit.z / back, search.rng
    # A nearby start finds a valley of answers; the others find separate ones.
    starts = [z, z + 0.3 * part.random(rng)]
    mirrored = part.to_z(part.to_x(z).conj()) if part.dtype.kind == "c" else None
    # Where a large search went smoothly, the spectral start is as good at finding any other x.
    smooth = part.n > _LARGE and not search.was_hard.any()
    smooth &= bool(fit.spare.min() > part.unknowns)
    if mirrored is not None and not (
        smooth and (part.residual(mirrored) > 3 * fit.residual + 0.1).all()
    ):
        starts.append(mirrored)
    related = len(starts) - 1
    if smooth:
        # It would be a mix of all the x that fit, so most of the known one is taken out.
        mixed = CAREFUL(part, rng)
        other = mixed - 0.8 * (mixed @ z.conj().mT) @ np.linalg.pinv(z.conj().mT)
        starts.append(other / each(norms(other) + 1e-30, other))
    else:
        starts += [part.random(rng) for _ in range(7 if part.n <= _SMALL else 1)]
        if confirm:
            starts += [start(part, rng) + 0.5 * part.random(rng) for start in (CAREFUL, Flat())]

    for goal in (*[5e-3] * smooth, _ROUGH, max(min(search.assumed.tol, _ROUGH), 1e-7)):
        own, *ends = descend_from_each(part, starts, goal)
        # These are fits of amplitudes, which may scatter more than the best fit does.
        scatter = own.residual * np.sqrt(part.parts * part.unknowns / fit.spare)
        distance = np.array([mode_distance(end.z, own.z) for end in ends])
        elsewhere = distance > np.maximum(3 * np.maximum(fit.error, scatter), max(5 * goal, 1e-3))
        if confirm:
            confirm, alone = False, elsewhere[related:].all(axis=0)
            search.fit.finished[systems[alone]] = search.fit.exact[systems[alone]] = False
            search.fit.error[systems[alone]] = distance[related:].min(axis=0)[alone]
        level = own.residual**2 * (1 + 6 / fit.spare) + 10 * goal**2
        rivals = elsewhere & (np.array([end.residual for end in ends]) ** 2 <= level)
        starts = [own.z] + [end.z for end, rival in zip(ends, rivals, strict=True) if rival.any()]
        if len(starts) == 1:
            return
    search.fit.rival[systems] |= rivals.any(axis=0)
    search.fit.error[systems] = np.maximum(
        search.fit.error[systems], (distance * rivals).max(axis=0)
    )
