"""What other starts say of an answer, where the structure of A makes a good fit no proof."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.data.alignment import mode_distance
from phaseless.likelihoods.fit import Fit
from phaseless.methods.descent import descend
from phaseless.methods.rounds import movement
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.retries import CAREFUL, descend_from_each
from phaseless.strategy.thresholds import LOOSEST, LOST, ROUGH, SURE

_SMALL = 32  # with fewer unknowns, a search goes smoothly whatever the structure of A
_TALL = 1 << 14  # rows, among which a small A has enough of every kind
_LARGE = 500  # unknowns, from which a smooth search is evidence in itself
_FEWER_ROWS = 0.8  # of the degrees of freedom: a system with less may have ambiguities of its own
_NEARBY = 0.3  # a random move that stays in a valley
_KNOWN = 0.8  # so much of the known x is taken out of a spectral start, which mixes all that fit
_ALTERNATIVE_STEPS = 20  # enough for all but the soft directions, which are the question
_AS_GOOD = 0.03  # of the squared residual: models are not so exact that less tells two x apart
_SCREENING, _FINEST = 5e-3, 1e-7  # goals: most starts fail the first, and the last needs no anchor


def may_have_rivals(candidate: Candidate) -> bool:
    """Other starts mean nothing to an instrument, nor where A is known to leave x open."""
    known = {"dependent", "many", "unlinked"} & candidate.findings.keys()
    plain = candidate.problem.is_linear and not candidate.job.assumed.instrument
    return plain and not known and not candidate.fit.validated.any()


def challenge(candidate: Candidate, systems: Array) -> Candidate:
    """Mark the fits that a different x matches as well."""
    fit, problem, generic = candidate.fit, candidate.problem, candidate.prepared.generic
    if problem.n > 1 and (flat := _is_flat(problem)).any():
        fit = replace(fit, rival=fit.rival | flat)
    small = problem.n <= _SMALL and problem.m < _TALL
    odd = not generic or small or problem.A.probed_badly or fit.was_hard.all()
    if odd or fit.freedom.min() < problem.unknowns:
        accepted = candidate.accepted
        # Noise may hide other x from one system of a structured A, and not from the next.
        unproven = accepted & ~fit.exact & (not generic)
        fit = _tried(candidate, fit, np.flatnonzero(unproven))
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


def _tried(candidate: Candidate, whole: Fit, systems: Array) -> Fit:
    """Descend from other starts, and mark the fits that a different x matches."""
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
    if smooth:
        mixed = CAREFUL(part, rng)
        other = mixed - _KNOWN * (mixed @ z.conj().mT) @ np.linalg.pinv(z.conj().mT)
        starts.append(other / each(norms(other) + 1e-30, other))
    else:
        starts += [part.random(rng) for _ in range(7 if part.n <= _SMALL else 1)]

    finest, known = np.clip(candidate.job.assumed.tol, _FINEST, ROUGH), fit.error
    for goal in (*[_SCREENING] * bool(smooth), ROUGH, finest):
        own, *ends = descend_from_each(part, starts, goal)
        # These are fits of amplitudes, which may scatter more than the best fit does.
        scatter = own.residual * np.sqrt(part.parts * part.unknowns / fit.freedom)
        distance = np.array([mode_distance(end.z, own.z) for end in ends])
        elsewhere = distance > np.maximum(3 * np.maximum(known, scatter), max(5 * goal, LOOSEST))
        level = own.residual**2 * (1 + 6 / fit.freedom) + 10 * goal**2  # what noise can part
        rivals = elsewhere & (np.array([end.residual for end in ends]) ** 2 <= level)
        starts = [own.z] + [end.z for end, rival in zip(ends, rivals, strict=True) if rival.any()]
        if len(starts) == 1:
            return whole.merged(systems, fit)
    error = np.maximum(fit.error, (distance * rivals).max(axis=0))
    return whole.merged(systems, replace(fit, rival=fit.rival | rivals.any(axis=0), error=error))


def may_have_alternatives(candidate: Candidate) -> Array | bool:
    """The structure of A may leave this x open, although it would determine most."""
    if candidate.judged or candidate.cut_short:
        return False
    if candidate.prepared.generic or candidate.problem.separate:
        return False
    return candidate.job.knowledge.is_empty and ~candidate.fit.rival & (candidate.fit.error < LOST)


def try_alternatives(candidate: Candidate, systems: Array) -> Candidate:
    """Descend from the other x that the model suggests, and note those that fit as well."""
    fit, model, shape = candidate.fit, candidate.prepared.core, candidate.job.operator.input_shape
    distances, whole, estimates = np.zeros(len(systems)), candidate.problem, candidate.x
    for k in np.flatnonzero(systems & (estimates.shape[1] == model.shape[1])):
        noise = np.clip(max(fit.error[k], fit.residual[k]), whole.A.exact.precision, SURE / 2)
        if not (others := list(model.alternatives(estimates[k].reshape(shape), noise))):
            continue
        one, own = whole.take(np.array([k])), fit.take(np.array([k]))
        one = replace(one.without(own.background, own.outlier), counters=one.counters.aside())
        starts = [own.z] + [own.z + one.to_z(x.reshape(1, -1) - estimates[k]) for x in others]
        goal = np.maximum(own.residual / 100, _FINEST)
        first, *ends = (descend(one, z, goal, _ALTERNATIVE_STEPS) for z in starts)
        level = (
            first.residual[0] ** 2 * (1 + _AS_GOOD + 4 / max(own.freedom[0], 1) ** 0.5)
            + 100 * goal[0] ** 2
        )
        for end in (end for end in ends if end.residual[0] ** 2 <= level):
            distances[k] = max(distances[k], movement(one, one.to_x(end.z), one.to_x(first.z)))
    apart = distances > np.maximum(candidate.own_error, LOOSEST)
    finding = "rival" if candidate.job.operator.ill_conditioned else "parts"
    candidate = candidate.noting(finding, apart & fit.exact, distances)
    return candidate.noting("loose", apart & ~fit.exact, distances)
