"""A scan is found and calibrated by steps on a few frames at a time."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.data.counts import count_size
from phaseless.errors import InputError
from phaseless.methods.published.ptychographic import ScanMethod
from phaseless.priors import TotalVariation
from phaseless.problems.counters import Counters
from phaseless.scans.problem import ScanProblem
from phaseless.scans.search import Search
from phaseless.scans.smoothing import Smoothing
from phaseless.scans.start import Guesses
from phaseless.scans.steps import Estimate
from phaseless.strategy.candidate import Candidate, HeldOut
from phaseless.strategy.stages.instruments import (
    after_rounds,
    as_fitted,
    frames_of,
    is_at_rest,
    less,
)

_MAY_BE_EXACT = 0.02  # a closer fit of data that are no counts is carried on by full passes


def is_a_scan(candidate: Candidate) -> bool:
    job = candidate.job
    return (
        job.operator.steps_by_frames
        and not candidate.hypothesis.real
        and job.knowledge.support is None
    )


def posed(candidate: Candidate, holds_out: bool) -> tuple[ScanProblem, Guesses, Array | None]:
    """Return the scan's problem, its first guesses, and the x that the user has given."""
    job, (y, used) = candidate.job, frames_of(candidate)
    model: Any = job.operator.restricted(used)
    counters, x = Counters(candidate.chunk.systems, candidate.budget), None
    if job.start_is_given:
        guessed = candidate.with_model(model.guessed(y, used))
        blank = np.ones((1, model.shape[1]), complex)
        problem = guessed.pose() if model.is_linear else guessed.pose_jointly(blank)
        x = problem.to_x(job.start(problem, job.rng))
    scan = ScanProblem.of(model, candidate.chunk, counters, job.rng, holds_out)
    return scan, Guesses(model, y, used), x


def search(candidate: Candidate, systems: Array) -> Candidate:
    job = candidate.job
    problem, guesses, x = posed(candidate, holds_out=True)

    def watch(at: Estimate) -> bool:
        job.monitor.shape = at.model.input_shape
        return problem.took_a_pass(at)

    search = Search(problem.data, job.rng, watch, set(job.refine), stopped=candidate.cut_short)
    others = guesses.others(job.calibrates) if x is None else ()
    at = search.started(problem.estimate(guesses.first(), x), map(problem.estimate, others))
    at = search.calibrated(at, problem.stated.open_to_calibration() * job.calibrates)
    count = count_size(candidate.chunk.y)
    may_be_exact = search.residual(at) < _MAY_BE_EXACT and not count
    if priors := job.knowledge.regularisers:
        scale = 1 if "probe" in search.free else problem.scale(at.size)
        earlier, at = search.finished(at, Smoothing(priors, scale), insists=True)
    else:
        own = Smoothing((TotalVariation(),)) if job.calibrates and not may_be_exact else None
        earlier, at = search.finished(at, own)
    if any(prior.sets_scale for prior in priors) and "probe" in search.free:
        earlier, at = (e._replace(size=problem.unit**-0.5) for e in (earlier, at))

    model, x = problem.model_of(at), problem.x_of(at)
    if may_be_exact and not priors:  # the full passes may end too close for it
        model, x = model.fix_gauge(x.reshape(model.input_shape), search.free)
        x = x.reshape(1, -1)
    refine = tuple(name for name in model.parameters if name in search.free)
    job = replace(job, refine=refine, gains=search.gains)
    job.monitor.shape, chunk = model.input_shape, candidate.chunk
    if at.model.background is not None:  # the other stages take it as known
        glow = np.broadcast_to(at.model.background * problem.unit, model.output_shape)
        chunk = less(chunk, glow.reshape(1, -1))
    candidate = replace(candidate, job=job, chunk=chunk).with_model(model, guess=x)
    if job.knowledge.sparse or (may_be_exact and not priors):
        return candidate
    candidate = after_rounds(candidate, x, 0, True)
    if search.weight:
        name = "The prior" if priors else "Held-out frames called for total variation, which"
        candidate = replace(candidate, remarks=(f"{name} has a weight of {search.weight:.2g}.",))
    noise = job.assumed.noise
    if not priors and (
        noise.gain == 0 or noise.relative or noise.outliers or noise.weights is not None
    ):
        return candidate  # the descent fits the noise that the user has stated
    held = np.isin(np.arange(len(model.in_use)), problem.order[problem.data.training :])
    forgetting = HeldOut(held, problem.x_of(earlier), problem.model_of(earlier))
    return as_fitted(replace(candidate, held_out=forgetting if held.any() else None), x, count)


def run_published(method: ScanMethod, candidate: Candidate) -> tuple[Candidate, Array]:
    """Run a named engine from the default's first guess. Also tell whether it came to rest."""
    job, finished = candidate.job, False
    if {*job.refine} - {"probe"}:
        raise InputError(f"{type(method).__name__} refines only the probe. Use 'auto'.")
    problem, guesses, x = posed(candidate, holds_out=False)
    at, losses = problem.estimate(guesses.first(), x), list[float]()
    limit = method.max_iter if job.max_iter is None else job.max_iter
    for new in islice(method.passes(at, problem.data, job.refine, job.rng), limit):
        if not np.isfinite(new.x).all():
            break
        at = new
        losses.append(new.losses.sum())
        finished = is_at_rest(losses)
        if not problem.took_a_pass(at) or finished:
            break
    model, x = problem.model_of(at), problem.x_of(at)
    model, x = model.fix_gauge(x.reshape(model.input_shape), job.refine)
    return candidate.with_model(model, guess=x.reshape(1, -1)), np.array([finished])
