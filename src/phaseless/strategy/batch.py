"""`method="auto"` on a whole batch: settle the hypothesis on a few systems, then solve in parts."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.jobs.batches import solve_parts
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Hypothesis, Solutions
from phaseless.operators import PointSpread
from phaseless.runtime.threads import thread_count
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.choice import choose_hypothesis, richer_hypotheses, simplest_hypothesis
from phaseless.strategy.drift import fit_drift, shows_drift
from phaseless.strategy.driver import advance
from phaseless.strategy.mixups import find_mixup
from phaseless.strategy.record import record
from phaseless.strategy.shared_subspace import with_own_matrix, with_shared_subspace

_PILOTS = 8  # systems, which one product serves about as fast as one
_CALIBRATORS = 128  # systems, whose residuals give each row's gain to a tenth of their noise
_SECOND_LOOKS = 3  # at parts that are unlike the pilots; more would cost as much as the batch


def solve_automatically(job: Job) -> Solutions:
    if isinstance(job.operator, PointSpread):
        from phaseless.strategy import wavefronts  # it loads much of SciPy

        if wavefronts.is_plain(job):
            return wavefronts.solve_wavefronts(job)
    count, hypothesis = job.measurements.systems, simplest_hypothesis(job)
    kept, spent = job.journal and job.journal.latest_hypothesis(), None
    if job.operator.matrices is not None:
        job, spent = with_shared_subspace(job, hypothesis)
    few = count == 1 or (count <= 2 * _PILOTS and job.cluster is None and not job.one_by_one)
    pilot = None
    if not (kept and few) and (few or not job.one_by_one):
        pilot = _pilot(job, hypothesis, np.arange(count) if few else _brightest(job, _PILOTS))
    if pilot is not None:
        hypothesis = pilot.hypothesis
        if not job.one_by_one and (mixup := find_mixup(pilot)):
            job = replace(job, mixup=mixup, findings={"mixup": 0})
            pilot = replace(pilot, job=replace(pilot.job, mixup=mixup, findings=job.findings))
    if few and not kept:
        solutions = Solutions.blank(job, hypothesis)
        if pilot is not None:
            record(advance(pilot, Effort.EVIDENCE), solutions)
            if job.journal is not None and not job.monitor.stopped:
                job.journal.keep(solutions, np.arange(count))
    else:
        solutions = _solve_parts(job, kept or hypothesis)
        if pilot is not None:
            pilot.budget.book(np.zeros(count), solutions.passes)
    if spent is not None:
        solutions.iterations, solutions.passes = (
            solutions.iterations + spent[0],
            solutions.passes + spent[1],
        )
    return solutions


def _brightest(job: Job, count: int) -> Array:
    """Return systems from the brighter half of the batch, far apart in it."""
    systems, contrast = job.measurements.sample
    bright = systems[contrast >= np.sort(contrast)[-min(len(systems), count)] * 0.5]
    return bright[np.unique(np.linspace(0, len(bright) - 1, count).astype(int))]


def _pilot(job: Job, hypothesis: Hypothesis, systems: Array) -> Candidate | None:
    if (first := Candidate.of(with_own_matrix(job, systems), hypothesis, systems)) is None:
        return None
    best = choose_hypothesis(first)
    if hypothesis.drift is None and len(systems) > 1 and shows_drift(best):
        if job.measurements.systems > len(systems):
            many = Candidate.of(job, best.hypothesis, _brightest(job, _CALIBRATORS))
            assert many is not None
            best = advance(replace(many, budget=first.budget), Effort.DESCENT)
        return choose_hypothesis(first.anew(replace(hypothesis, drift=fit_drift(best))))
    return best


def _solve_parts(job: Job, hypothesis: Hypothesis) -> Solutions:
    solutions, looks, count = (
        Solutions.blank(job, hypothesis),
        _SECOND_LOOKS,
        job.measurements.systems,
    )
    parts = list(np.arange(count)[:, None]) if job.one_by_one else job.measurements.parts()
    width = _side_by_side(job, hypothesis, len(parts))
    for worst in solve_parts(job, solutions, parts, _solve_part, width):
        if looks:
            # Systems unlike the pilots may need a richer hypothesis, which then holds for all.
            looks -= 1
            second = _pilot(job, hypothesis, np.sort(worst))
            if second is not None and second.hypothesis is not hypothesis:
                return _solve_parts(job, second.hypothesis)
    return solutions


def _solve_part(job: Job, systems: Array, solutions: Solutions) -> Array | None:
    """Return the worst systems, if they may call for a richer hypothesis."""
    worst = None
    for part in systems[:, None] if job.one_by_one else [systems]:
        if (
            candidate := Candidate.of(with_own_matrix(job, part), solutions.hypothesis, part)
        ) is None:
            continue
        # No retry mends a y of the wrong form.
        candidate = advance(candidate, Effort.DESCENT if job.mixup else Effort.UNLIKELY)
        if not job.mixup and next(richer_hypotheses(candidate), None):
            order = np.argsort(-candidate.fit.residual * ~candidate.found("dark"))
            worst = candidate.chunk.systems[order[: _PILOTS // 2]]
        record(advance(replace(candidate, effort=Effort.UNLIKELY), Effort.EVIDENCE), solutions)
    return worst


def _side_by_side(job: Job, hypothesis: Hypothesis, parts: int) -> int:
    """Return how many parts to solve at once, which also spreads the work between the sweeps."""
    watched = job.monitor.callback is not None
    if parts < thread_count() or not job.operator.threaded or watched or job.one_by_one:
        return 1
    # Other coordinates may be replaced on the way, and the answer must not depend on when.
    vectors = job.measurements.systems * hypothesis.modes(job)
    return thread_count() if job.prepared.preconditioned(hypothesis.real, vectors).white else 1
