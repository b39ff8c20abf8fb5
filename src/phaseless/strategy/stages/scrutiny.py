"""Checks of a noisy fit that assume nothing of A: are its residuals noise, and what moves it?"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from phaseless.arrays import TINY, Array, abs2, each, norms
from phaseless.conditioning.subspace import Within
from phaseless.data.alignment import mode_distance
from phaseless.diagnostics.verdict import votes_needed
from phaseless.initializers import Flat, Random, Start
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import Assumptions
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.resampling import Residuals, has_like_rows
from phaseless.strategy.stages.retries import CAREFUL, restarted

_LARGE = 1 << 20  # entries of A, from which a check is worth sparing
_CLEAR = 0.03  # an error that no local minimum shows, unless forty rows are much like each other
_REPEATED, _AMPLE = 1.5, 3  # like rows that are no chance; others for each unknown, to be safe
_ROUNDS, _ENOUGH_VOTES = 4, 3  # of restarts; and starts at the best fit, which end them
_MOVES = 0.4, 0.7, 1.0  # random ones, of which some leave a local minimum and keep most of x
_FEW_DRAWS, _MORE_DRAWS, _FEW_UNKNOWNS = 1, 4, 500  # of noise: few unknowns average out little
_SOFT_STEPS, _PROJECTION_STEPS = 100, 6
_SOFTER = 1.6  # times the error for rows in general position, which four draws do not reach


def _is_plain(candidate: Candidate) -> Array | bool:
    """Flag the accepted noisy fits of x alone. Instruments and priors hold frames out instead."""
    fit, linear = candidate.fit, candidate.problem.is_linear
    if fit.exact.all() or not linear or candidate.job.assumed.instrument or candidate.cut_short:
        return False
    return ~fit.exact & ~fit.validated & candidate.accepted


def _residuals(candidate: Candidate, systems: Array) -> Residuals:
    problem, fit = candidate.problem.take(systems), candidate.fit.take(systems)
    return Residuals.of(problem, fit, candidate.job.assumed)


def may_be_a_local_minimum(candidate: Candidate) -> Array | bool:
    fit, problem = candidate.fit, candidate.problem
    if candidate.job.assumed.instrument or (fit.exact.all() and not fit.outlier.any()):
        return False
    generic = candidate.prepared.generic
    wanted = _is_plain(candidate) | (fit.exact & fit.outlier.any(axis=1) & (not generic))
    return wanted & ((fit.error > _CLEAR) | (not generic or not _is_large(problem)))


def confirm(candidate: Candidate, systems: Array) -> Candidate:
    """Where a local minimum could pass for the answer, restart until starts agree on the best."""
    if not (compares := has_like_rows(candidate.problem)) and candidate.prepared.generic:
        return candidate
    for round_ in range(_ROUNDS + 1):
        fit, problem = candidate.fit, candidate.problem
        dependence, alike = np.where(fit.exact, 1, fit.dependence), 1.0
        if (noisy := systems & ~fit.exact).any() and compares:
            dependence[noisy], alike = _residuals(candidate, noisy).dependence(candidate.job.rng)
        # With few rows that truly differ, a local minimum may miss them by less than noise does.
        few = alike > _REPEATED and problem.used.min() < _AMPLE * alike * problem.unknowns
        suspect = dependence > 1
        if few or not candidate.prepared.generic:  # or it may miss only some of them
            suspect |= fit.heavy_tailed | fit.outlier.any(axis=1)
        candidate = candidate.with_fit(replace(fit, dependence=dependence, suspect=suspect))
        enough = votes_needed(candidate.fit) if _is_large(problem) else _ENOUGH_VOTES
        systems = systems & (suspect | (noisy & few)) & (fit.votes < enough)
        if round_ == _ROUNDS or not systems.any() or candidate.cut_short:
            break
        candidate = candidate.retried(systems, _from_elsewhere)
    return candidate


def _from_elsewhere(problem: Problem, old: Fit, assumed: Assumptions, rng: Generator) -> Fit:
    def jolted(start: Start, problem: Problem, rng: Generator) -> Array:
        return start(problem, rng) + _MOVES[0] * problem.random(rng)

    starts: list[Start] = [partial(jolted, CAREFUL), partial(jolted, Flat())]
    if _is_large(problem):
        return restarted(problem, old, assumed, rng, starts)
    starts += [Random()] * 3
    fit = restarted(problem, old, assumed, rng, starts, _MOVES)
    if not old.outlier.any():
        return fit
    # What a local minimum disowns is the evidence against it, so others are sought on all of y.
    whole = replace(old, outlier=np.zeros_like(old.outlier), votes=0 * old.votes)
    other = restarted(problem, replace(whole, background=0 * old.background), assumed, rng, starts)
    return fit.merged(better := other.score < fit.score, other.take(better))


def _is_large(problem: Problem) -> bool:
    return problem.m * problem.n >= _LARGE


def may_have_soft_directions(candidate: Candidate) -> Array | bool:
    plain = _is_plain(candidate)
    return plain is not False and not candidate.prepared.generic and plain


def note_curvature(candidate: Candidate, systems: Array) -> Candidate:
    """Measure how far other noise would move x, which rows in general position would not need."""
    own = _residuals(candidate, systems)
    draws = _draws(own.problem)
    other, columns = own.refitted(draws, _SOFT_STEPS, candidate.job.rng), own.problem.A.columns
    moved = mode_distance(columns.expand(other.z), columns.expand(own.z.repeat(draws, axis=0)))
    error, expected = np.zeros(len(systems)), candidate.own_error
    error[systems] = np.sqrt(np.mean(moved.reshape(-1, draws) ** 2, axis=1))
    excess = np.sqrt(np.maximum(error**2 - expected**2, 0))
    return candidate.noting("soft", error > _SOFTER * expected, excess)


def _draws(problem: Problem) -> int:
    return _MORE_DRAWS if problem.unknowns < _FEW_UNKNOWNS else _FEW_DRAWS


def is_constrained(candidate: Candidate) -> Array | bool:
    """Flag the noisy fits within a support or a real domain that the user has stated."""
    job, problem = candidate.job, candidate.problem
    real = job.domain != "auto" and problem.dtype.kind == "f" and problem.A.fast.is_complex
    stated = job.knowledge.sparse is not None or job.knowledge.support is not None
    return (real or stated) and _is_plain(candidate)


def note_remainder(candidate: Candidate, systems: Array) -> Candidate:
    """Estimate the part of x that a constraint rules out, from the gradient toward it.

    That gradient is set beside those which noise alone gives (Dicker 2014). A single entry may
    stand out although their sum does not.
    """
    own, prepared = _residuals(candidate, systems), candidate.prepared
    A = (prepared.whole if isinstance(prepared, Within) else prepared).core
    draws, count = _draws(own.problem), len(own.z)
    noise = own.refitted(draws, _PROJECTION_STEPS, candidate.job.rng)
    energy, chance = (abs2(A.apply_adjoint(r.pull())).sum(axis=1) for r in (own, noise))
    own.problem.counters.passes += (1 + draws) / 2
    parts = own.problem.modes * (1 + A.is_complex)
    free = max(parts * A.shape[1] - own.problem.unknowns, 1)
    typical = chance.reshape(count, -1).sum(axis=1) / (draws * free) + TINY
    doubt = np.sqrt(free * (1 + 1 / draws) / 2)  # half a standard deviation
    overall = energy.sum(axis=1) / typical - free - doubt
    level = energy / each(typical, energy)
    single = np.sum(level * (level > 2 * np.log(A.shape[1]) + 3 * parts + 6), axis=1)
    # The gradient is the curvature times the remainder, and noise gives variance times curvature.
    remainder = np.sqrt(np.maximum(overall, single) / typical) * own.variance
    error = np.zeros(len(systems))
    error[systems] = remainder / norms(own.problem.A.columns.expand(own.z))
    shown = error > _SOFTER * candidate.own_error
    return candidate.noting("unsuited", shown, error).noting("remainder", ~shown, error)
