"""What other starts say of an answer, where the structure of A makes a good fit no proof."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.data.alignment import mode_distance
from phaseless.initializers import Flat
from phaseless.likelihoods.fit import Fit
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.retries import CAREFUL, descend_from_each
from phaseless.strategy.thresholds import LOOSEST, ROUGH, SURE

_SMALL = 32  # with fewer unknowns, a search goes smoothly whatever the structure of A
_TALL = 1 << 14  # rows, among which a small A has enough of every kind
_LARGE = 500  # unknowns, from which a smooth search is evidence in itself
_FEWER_ROWS = 0.8  # of the degrees of freedom: a system with less may have ambiguities of its own
_NEARBY, _APART = 0.3, 0.5  # random moves that stay in a valley, and that part two like starts
_KNOWN = 0.8  # so much of the known x is taken out of a spectral start, which mixes all that fit
_SCREENING, _FINEST = 5e-3, 1e-7  # goals: most starts fail the first, and the last needs no anchor


def may_have_rivals(candidate: Candidate) -> bool:
    """Other starts mean nothing to an instrument, nor where A is known to leave x open."""
    known = {"dependent", "many", "unlinked"} & candidate.findings.keys()
    plain = candidate.problem.is_linear and not candidate.job.assumed.instrument
    return plain and not known and not candidate.fit.validated.any()


def challenge(candidate: Candidate, systems: Array) -> Candidate:
    """Mark the fits that have a rival, and those that no other start confirms."""
    fit, problem, generic = candidate.fit, candidate.problem, candidate.prepared.generic
    if problem.n > 1 and (flat := _is_flat(problem)).any():
        fit = replace(fit, rival=fit.rival | flat)
    small = problem.n <= _SMALL and problem.m < _TALL
    odd = not generic or small or problem.A.probed_badly or fit.was_hard.all()
    if odd or fit.freedom.min() < problem.unknowns:
        accepted = candidate.accepted
        # A structured A has local minima that miss only a few equations, as noise would.
        unproven = accepted & (~fit.exact | fit.outlier.any(axis=1)) & (not generic)
        fit = _tried(candidate, fit, np.flatnonzero(unproven), confirm=True)
        # An ambiguity lies in A, so the easiest system speaks for all that use as many rows.
        if len(proven := np.flatnonzero(accepted & ~unproven)):
            first = proven[fit.error[proven].argmin()]
            fit, others = _tried(candidate, fit, np.array([first])), proven[proven != first]
            if not fit.rival.any():
                others = others[fit.freedom[others] < _FEWER_ROWS * fit.freedom[first]]
            fit = _tried(candidate, fit, others)
    if fit is candidate.fit:
        return candidate
    return candidate.with_fit(fit).noting("rival", fit.rival, SURE)


def _is_flat(problem: Problem) -> Array:
    """Patterns of equal moduli give the same constant y for every single entry of x."""
    flat = np.ptp(problem.y[:, :16], axis=1) < 1e-6 if problem.weight is None else None
    if flat is None or flat.any():
        flat = problem.mean((problem.y - 1) ** 2) < 1e-12
    return flat


def _tried(candidate: Candidate, whole: Fit, systems: Array, confirm: bool = False) -> Fit:
    """Descend from other starts. With `confirm`, a fit that none of them reaches is unfinished."""
    if not len(systems):
        return whole
    fit, part, rng = whole.take(systems), candidate.problem.take(systems), candidate.job.rng
    part = replace(part, counters=part.counters.aside())
    part, back = part.without(fit.background, fit.outlier).normalised()
    z = fit.z / back
    # A nearby start finds a valley of answers; the others find separate ones.
    starts = [z, z + _NEARBY * part.random(rng)]
    # Where a large search went smoothly, the spectral start is as good at finding any other x.
    smooth = part.n > _LARGE and not whole.was_hard.any() and fit.freedom.min() > part.unknowns
    if part.dtype.kind == "c":
        mirrored = part.to_z(part.to_x(z).conj())
        if not (smooth and (part.residual(mirrored) > 3 * fit.residual + SURE).all()):
            starts.append(mirrored)
    related = len(starts) - 1
    if smooth:
        mixed = CAREFUL(part, rng)
        other = mixed - _KNOWN * (mixed @ z.conj().mT) @ np.linalg.pinv(z.conj().mT)
        starts.append(other / each(norms(other) + 1e-30, other))
    else:
        starts += [part.random(rng) for _ in range(7 if part.n <= _SMALL else 1)]
        if confirm:
            starts += [start(part, rng) + _APART * part.random(rng) for start in (CAREFUL, Flat())]

    finest, known = np.clip(candidate.job.assumed.tol, _FINEST, ROUGH), fit.error
    for goal in (*[_SCREENING] * bool(smooth), ROUGH, finest):
        own, *ends = descend_from_each(part, starts, goal)
        # These are fits of amplitudes, which may scatter more than the best fit does.
        scatter = own.residual * np.sqrt(part.parts * part.unknowns / fit.freedom)
        distance = np.array([mode_distance(end.z, own.z) for end in ends])
        elsewhere = distance > np.maximum(3 * np.maximum(known, scatter), max(5 * goal, LOOSEST))
        if confirm:
            confirm, alone = False, elsewhere[related:].all(axis=0)
            error = np.where(alone, distance[related:].min(axis=0), fit.error)
            fit = replace(
                fit, finished=fit.finished & ~alone, exact=fit.exact & ~alone, error=error
            )
        level = own.residual**2 * (1 + 6 / fit.freedom) + 10 * goal**2  # what noise can part
        rivals = elsewhere & (np.array([end.residual for end in ends]) ** 2 <= level)
        starts = [own.z] + [end.z for end, rival in zip(ends, rivals, strict=True) if rival.any()]
        if len(starts) == 1:
            return whole.merged(systems, fit)
    error = np.maximum(fit.error, (distance * rivals).max(axis=0))
    return whole.merged(systems, replace(fit, rival=fit.rival | rivals.any(axis=0), error=error))
