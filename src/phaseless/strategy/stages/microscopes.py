"""A microscope is found and calibrated under a prior, whose weight held-out tiles choose."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.data.counts import count_size
from phaseless.diagnostics.baseline import contrast
from phaseless.errors import InputError
from phaseless.instruments.microscope import Microscope
from phaseless.likelihoods.deviance import Poisson
from phaseless.methods import EPRY
from phaseless.microscopes.evidence import Residuals, error_from_noise, power
from phaseless.microscopes.frames import Frames
from phaseless.microscopes.objective import Estimate
from phaseless.microscopes.problem import MicroscopeProblem
from phaseless.microscopes.search import Search
from phaseless.priors import TotalVariation
from phaseless.problems.counters import Counters
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.held_out import error_from_misfit, with_prediction
from phaseless.strategy.stages.instruments import (
    after_rounds,
    as_fitted,
    frames_of,
    is_at_rest,
    less,
)
from phaseless.strategy.thresholds import NEAR

_TRUE_MODEL = 0.02  # of the signal: a fit that leaves more has a misfit, which hides the noise
_FEW = 2  # frames, which give no more equations than x has real unknowns


def is_a_microscope(candidate: Candidate) -> bool:
    knowledge = candidate.job.knowledge
    plain = knowledge.support is None and not knowledge.sparse
    return plain and isinstance(candidate.job.operator, Microscope)


def search(candidate: Candidate, systems: Array) -> Candidate:
    job, problem = candidate.job, _posed(candidate)
    stated, data = problem.stated, problem.data
    freedoms = stated.freedoms()
    named = frozenset(job.refine).intersection(freedoms)
    search = Search(data, problem.counters, problem.stepped, named)
    at, apart = _searched(candidate, problem, search, stated.tiers * job.calibrates)
    as_stated = at.model.input_shape == stated.input_shape
    # The other stages know nothing of a margin, so they take over only where there is none.
    priors = [prior for prior in job.knowledge.regularisers if prior != TotalVariation()]
    at = search.without_outliers(at) if job.assumed.noise.outliers else at
    exact = search.exactly(at) if as_stated and np.count_nonzero(stated.in_use) > _FEW else None
    if exact is not None:
        at = search.pruned(exact, stated)
    else:
        noise, residuals = search.noise(at), Residuals.of(at, search.data)
        at = search.finished(at, () if as_stated else priors)
        at = at._replace(model=at.model.with_beam_of(at.x)) if job.calibrates else at
    model, x = problem.found(at)
    if job.measurements.layout.batch and "surround" in model.setup:  # each system has its own
        model = model.replace(surround=stated.setup["surround"])
    fitted = {name: freedoms[name].parameter for name in search.free}
    gains = {fitted[name]: 0.0 for name in search.gains}
    for name, gain in search.gains.items():
        gains[fitted[name]] = 1 - (1 - gains[fitted[name]]) * (1 - gain)
    refine = tuple(sorted(model.parameters.keys() & fitted.values()))
    candidate = candidate.noting("rival", apart > NEAR, apart)
    chunk = candidate.chunk
    if at.model.background is not None:  # the other stages take it as known
        glow = np.broadcast_to(at.model.background * data.unit, data.shape)
        chunk = less(chunk, glow.reshape(1, -1))
    job = replace(job, refine=refine, gains=gains)
    candidate = replace(candidate, job=job, chunk=chunk).with_model(model, guess=x)
    if exact is not None or (priors and as_stated):
        return candidate
    candidate = after_rounds(candidate, x, 0, True)
    if as_stated and not isinstance(job.assumed.likelihood, Poisson | None):
        return candidate  # the descent fits the user's own likelihood
    predicted = power(at).reshape(1, -1) * data.unit
    candidate = as_fitted(candidate, x, count_size(candidate.chunk.y), predicted)
    candidate = replace(candidate, sensed=candidate.prepared.preconditioned(False, 1))
    return candidate if candidate.cut_short else _judged(candidate, search, residuals, noise)


def run_published(method: EPRY, candidate: Candidate) -> tuple[Candidate, Array]:
    """Run EPRY from a flat x. Also tell whether it came to rest."""
    job, problem = candidate.job, _posed(candidate)
    if {*job.refine} - {"pupil"}:
        raise InputError("EPRY refines only the pupil. Use 'auto'.")
    refine, data = ("pupil",) if job.calibrates else job.refine, problem.data.whole()
    at = problem.estimate(
        problem.stated, _given(candidate) if job.start_is_given else np.ones(candidate.shape)
    )
    losses, totals, finished = np.zeros((2, len(at.trust))), [], False

    def excess(frames: slice, u: Array) -> Array:
        modulus, miss = data.miss(frames, abs2(u), np.zeros(len(at.trust)))
        losses[0, frames] = np.vecdot(miss * data.weight[frames], miss)
        return u * (miss * data.weight[frames] / modulus)

    limit = method.max_iter if job.max_iter is None else job.max_iter
    for x, pupil in islice(method.passes(at.model, at.x, excess, bool(refine)), limit):  # type: ignore[arg-type]
        at = Estimate(at.model.replace(pupil=pupil), x, at.trust, losses)
        problem.counters.passes += 1
        problem.stepped(at)
        totals.append(losses.sum())
        if (finished := is_at_rest(totals)) or candidate.cut_short:
            break
    model, x = problem.found(at)
    model, x = model.fix_gauge(x.reshape(model.input_shape), refine)
    candidate = replace(candidate, job=replace(job, refine=refine))
    return candidate.with_model(model, guess=x.reshape(1, -1)), np.array([finished])


def _posed(candidate: Candidate) -> MicroscopeProblem:
    job, (y, used) = candidate.job, frames_of(candidate)
    data = Frames.of(candidate.chunk, y.shape, job.assumed.noise, job.rng)
    stated: Any = job.operator.restricted(used)
    return MicroscopeProblem(data, Counters(candidate.chunk.systems, candidate.budget), stated)


def _given(candidate: Candidate) -> Array:
    job, posed = candidate.job, candidate.pose()
    return posed.to_x(job.start(posed, job.rng)).reshape(candidate.shape)


def _searched(
    candidate: Candidate, problem: MicroscopeProblem, search: Search, tiers: Any
) -> tuple[Estimate, float]:
    """Return the estimate, and how far from it another lies that fits as well."""
    job, (y, used), apart = candidate.job, frames_of(candidate), 0.0
    names, model = search.free.union(*tiers), _for_freedoms(problem.stated, search.free)
    starts = model.starts(y, used, names)
    if job.start_is_given:
        at, starts = search.judged(problem.estimate(model, _given(candidate))), iter(())
    else:
        flat, guesses = next(starts), model.first_guesses(y, used, names)
        values = {model.freedoms()[name].parameter: value for name, value in guesses.items()}
        other = _for_freedoms(problem.stated, {*search.free, *guesses}).replace(**values)
        guessed = problem.estimate(other, flat) if guesses else None
        at, has_won = search.begun(problem.estimate(model, flat), guessed)
        if has_won:
            search.gains |= dict.fromkeys(guesses.keys() - search.free if tiers else (), np.nan)
            model, search.free = other, search.free | {*guesses}
        rivals = (problem.estimate(model, x) for x in model.rival_starts(y, used))
        at, apart = search.best_of(at, rivals)
    at = search.calibrated(at, tiers[:1])
    others = chain([] if at.model.has_margin else [at.x], starts)
    if (first := next(others, None)) is not None and not search.is_explained(at):
        wide = model if model.has_margin else model.widened()
        at = search.best_of(at, (problem.estimate(wide, x) for x in chain([first], others)))[0]
        at = search.calibrated(at, tiers[:1])
    at = search.calibrated(at, tiers[1:])
    return search.smoothed(search.focused(at) if "distances" in names else at), apart


def _for_freedoms(model: Microscope, names: Collection[str]) -> Microscope:
    """An LED can move by less than a sample only if x need not be periodic."""
    moves = "board" in names or "illumination" in names
    return model.widened() if moves or model.setup.get("surround") is not None else model


def _judged(candidate: Candidate, search: Search, residuals: Residuals, noise: float) -> Candidate:
    """Take the error from the noise, and from what the held-out tiles show of a wrong model."""
    problem, fit, at = candidate.problem, candidate.fit, residuals.at
    assert candidate.guess is not None
    blank = contrast(candidate.guess, problem.A.seen, candidate.shape)
    unexplained = residuals.unexplained()
    frames = int(at.model.in_use.sum())
    absorbed = frames / max(frames - _FEW, 1 / 2)  # x takes up a misfit of so many frames unseen
    error = np.hypot(error_from_noise(at, noise), error_from_misfit(unexplained * absorbed, blank))
    fit = replace(fit, error=error / problem.magnification(fit.z), validated=np.ones(1, bool))
    reason = (
        "So few frames need a prior"
        if frames <= _FEW
        else "A prior holds what the frames barely sense"
    )
    remark = f"{reason}: total variation, at {search.strength:.2g} times the noise."
    candidate = candidate.with_fit(fit, judged=True, remarks=(*candidate.remarks, remark))
    candidate = candidate.noting("approximate", unexplained > _TRUE_MODEL)
    return with_prediction(candidate, unexplained, "tiles")
