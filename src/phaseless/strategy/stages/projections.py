"""Where descent always sticks: reflections from one start after another, until two agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.conditioning.subspace import on_support
from phaseless.data.alignment import relative_error
from phaseless.diagnostics.patchiness import is_patchy
from phaseless.jobs.job import Job
from phaseless.methods.constrained import HPR
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import CLOSE, settle
from phaseless.priors.knowledge import Knowledge
from phaseless.priors.support import centred
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.constraint import Constraint
from phaseless.strategy.stages.instruments import after_rounds, frames_of
from phaseless.strategy.thresholds import NEAR, UNRELATED

_LENGTHS = 400, 600, 800, 1000, 1300, 1600, 2400, 3200  # of the searches, for a small x
_SMALL, _GROWTH = 2500, 0.6  # beyond so many unknowns, a search takes their power longer
_MET = 2e-3  # the gap at which descent takes over
_FRESH_EVERY = 4  # searches; those between go on from a close fit
_PATIENCE = 5  # searches from the model's own start, and before a close fit is taken for noisy
_ALIKE = 1.1  # of the least residual: such a search counts as a second opinion
_EXACT = 1e-7  # the residual that rounds in single precision can be sure to reach
_WIDENINGS = 3  # of a shrink-wrap, each of which lets a faint edge of the object back in
_SYMMETRIC = 1e-5  # the relative asymmetry that rounding to single precision leaves
_BRIGHTER = 0.7  # of the median amplitude: above it, even counts have nearly Gaussian noise


class _End(NamedTuple):
    job: Job  # with the constraints that the search ended on
    x: Array
    residual: float
    moved: float
    settled: bool
    patchy: bool  # the misfit lies in a few places, as noise does not


def shows_real(job: Job) -> bool:
    """Tell whether y has, to rounding, the symmetry that a real x gives it."""

    def is_symmetric(system: Array) -> bool:
        chunk = job.measurements.chunk(system)
        y = np.where(True if chunk.used is None else chunk.used, chunk.y, np.nan)
        y = np.sqrt(abs(y)).reshape(job.operator.output_shape)
        mirrored = job.operator.conjugated(y)
        if mirrored is None or np.isnan(y - mirrored).mean() > 0.5:
            return False
        return bool(np.nansum((y - mirrored) ** 2) <= _SYMMETRIC**2 * np.nansum(y**2))

    systems = np.arange(job.measurements.systems)[:, None]
    return job.operator.rugged and all(map(is_symmetric, systems))


def is_rugged(candidate: Candidate) -> bool:
    return candidate.job.operator.rugged and candidate.guess is None


def search(candidate: Candidate, systems: Array) -> Candidate:
    """Search until a fit is exact, or two searches have found one object."""
    job, real = candidate.job, candidate.hypothesis.real
    ends: list[_End] = []
    if job.knowledge.regularisers:
        job = replace(job, prepared=on_support(job.prepared, job.knowledge.support))
    for turn, length in enumerate(_LENGTHS):
        if turn % _FRESH_EVERY and ends[-1].residual < CLOSE and job.operator.has_twins:
            # Faint stripes are all that is wrong, and a new start would bring its own.
            last = ends.pop()
            again = _search(replace(candidate, job=last.job), length, last.x)
            ends.append(min(last, again, key=lambda end: end.residual))
        else:
            # A real picture is seldom negative, and is found far sooner if that is assumed.
            hopeful = real and len(job.operator.input_shape) > 1 and len(ends) % 2 == 0
            own = replace(job.assumed, nonnegative=job.domain == "nonnegative" or hopeful)
            fresh = replace(job, assumed=own, start_is_given=job.start_is_given and not turn)
            ends.append(_search(replace(candidate, job=fresh), length, None, turn < _PATIENCE))
        best, *others = sorted(ends, key=lambda end: end.residual)
        peers = [
            job.operator.nearest_twin(e.x, best.x)
            for e in others
            if e.residual < _ALIKE * best.residual
        ]
        gap = min((float(relative_error(x, best.x.ravel())) for x in peers), default=UNRELATED)
        exact = best.residual < max(job.assumed.tol, _EXACT)
        agreed = gap < NEAR and not best.patchy and (best.residual > CLOSE or turn >= _PATIENCE)
        if exact or agreed or candidate.cut_short:
            break
    moved = best.moved if exact else max(best.moved, gap / 2 * (gap < NEAR))
    found = replace(candidate, job=replace(best.job, knowledge=job.knowledge))
    found = after_rounds(found, best.x, moved, best.settled)
    if gap >= NEAR:
        return found.noting("lost", not exact, gap)
    return found.noting("patchy", best.patchy and not exact, best.residual**0.5)


def made_exact(candidate: Candidate, x: Array, support: Array) -> Candidate | None:
    """Take the x of another search to an exact fit within a support, if there is one."""
    job = candidate.job
    within = replace(job, prepared=on_support(job.prepared, support), knowledge=Knowledge())
    end = _search(replace(candidate, job=within), _LENGTHS[-1] // 2, x)
    if end.residual >= job.assumed.tol:
        return None
    found = replace(candidate, job=replace(within, knowledge=job.knowledge))
    return after_rounds(found, end.x, end.moved, end.settled)


def _search(candidate: Candidate, length: int, x: Array | None, own_start: bool = False) -> _End:
    job, problem, own = candidate.job, candidate.pose(), None
    constraint = Constraint(job, problem, candidate.chunk)
    if own_start and not job.start_is_given:
        own = job.operator.start(*frames_of(candidate), candidate.hypothesis.real, job.rng)
    if x is not None or job.start_is_given:
        z = job.start(problem, job.rng) if x is None else problem.to_z(x)
        x = _reflected(problem, constraint, z, length)
    elif own is not None:
        x = own[0][None]
        problem.counters.passes += own[1]
    else:
        z = problem.random(job.rng)
        x = _reflected(problem, constraint, abs(z) if problem.nonnegative else z, length)
    for _ in range(_WIDENINGS * constraint.wraps):
        if constraint.job.knowledge.support is None:
            x = centred(x.reshape(job.operator.input_shape)).reshape(x.shape)
        job = replace(job, prepared=constraint.around(x), knowledge=Knowledge())
        problem = replace(candidate, job=job).pose()
        wider = Constraint(job, problem, candidate.chunk)
        x = _reflected(problem, wider, problem.to_z(x), length // _WIDENINGS)
    x, moved, settled = settle(job.operator, problem, x, job.assumed.tol / 5)
    miss = problem.miss(problem.to_z(x), precise=True)
    patchy = _is_patchy(miss[0], problem.amplitudes[0])
    return _End(job, x, problem.size(miss)[0], moved, settled, patchy)


def _is_patchy(miss: Array, root: Array) -> bool:
    bright = root > _BRIGHTER * np.median(root[root > 0])
    return is_patchy(miss[bright], root[bright])


def _reflected(problem: Problem, constraint: Constraint, z: Array, length: int) -> Array:
    met = np.full(1, _MET * min(_LENGTHS[0] / length, 1) ** 3)  # a longer search also asks for more
    steps, job = round(length * max(problem.n / _SMALL, 1) ** _GROWTH), constraint.job
    is_real = problem.dtype.kind == "f" and problem.censored is None and job.device is None
    (half, pattern), searched = job.operator.on_pattern(is_real), problem
    if half is not None:  # half of a real object's pattern holds all there is
        y, used = half.fold(problem.y, problem.masked(np.ones_like(problem.y)))
        scaled = replace(problem.A, fast=problem.A.fast.around(half))  # type: ignore[attr-defined]
        weight = None if used.all() else used.astype(np.float32)
        searched = replace(problem, A=scaled, y=y, weight=weight)
    end = iterate(HPR(constraint, pattern=pattern), searched, z, met, steps, ("closest",))
    return problem.to_x(end["closest"])
