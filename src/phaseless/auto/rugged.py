"""Where descent always sticks: reflections from one start after another, until two agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array, Shape
from phaseless.auto.constraint import Constraint
from phaseless.auto.overfitting import distrust
from phaseless.auto.settled import record_settled
from phaseless.conditioning.subspace import on_support
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget
from phaseless.methods.constrained import HPR
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import CLOSE, settle
from phaseless.metrics import relative_error
from phaseless.operators import OversampledFourier
from phaseless.operators.half_spectrum import HalfSpectrum
from phaseless.operators.rescaled import Rescaled
from phaseless.operators.symmetry import nearest_twin
from phaseless.priors.knowledge import Knowledge
from phaseless.priors.support import centred
from phaseless.problem import Problem

_LENGTHS = 400, 600, 800, 1000, 1300, 1600, 2400, 3200  # of the searches, for a small x
_MET = 2e-3  # the gap at which descent takes over
_SAME = 0.2  # searches that end so close have found one object


class _End(NamedTuple):
    job: Job  # with the constraints that the search ended on
    x: Array
    residual: float
    moved: float
    finished: bool
    patchy: bool  # the misfit lies in a few places, as noise does not


def shows_real(job: Job) -> bool:
    """Whether y has, to rounding, the symmetry that a real x gives it."""
    chunks = map(job.measurements.chunk, np.arange(job.measurements.systems)[:, None])
    return job.operator.rugged and all(_is_symmetric(job, chunk) for chunk in chunks)


def _is_symmetric(job: Job, chunk: Chunk) -> bool:
    y = np.where(True if chunk.used is None else chunk.used, chunk.y, np.nan)
    y = np.sqrt(abs(y)).reshape(job.operator.output_shape)
    mirrored = job.operator.conjugated(y)
    if mirrored is None or np.isnan(y - mirrored).mean() > 0.5:
        return False
    return bool(np.nansum((y - mirrored) ** 2) <= 1e-10 * np.nansum(y**2))


def solve_rugged(job: Job, chunk: Chunk, answers: Answers) -> None:
    budget, model = job.budget(), answers.model
    ends: list[_End] = []
    if job.knowledge.smoothers:
        job = replace(job, prepared=on_support(job.prepared, job.knowledge.support))
    for attempt, length in enumerate(_LENGTHS):
        if attempt % 4 and ends[-1].residual < CLOSE and job.operator.has_twins:
            # Faint stripes are all that is wrong, and a new start would bring its own.
            last = ends.pop()
            again = _search(last.job, model, chunk, budget, length, last.x)
            ends.append(min(last, again, key=lambda end: end.residual))
        else:
            # A real picture is seldom negative, and is found far sooner if that is assumed.
            hopeful = model.real and len(job.operator.input_shape) > 1 and len(ends) % 2 == 0
            own = replace(job.assumed, nonnegative=job.domain == "nonnegative" or hopeful)
            fresh = replace(job, assumed=own, start_is_given=job.start_is_given and not attempt)
            ends.append(_search(fresh, model, chunk, budget, length, None, own_start=attempt < 5))
        best, *others = sorted(ends, key=lambda end: end.residual)
        peers = [end for end in others if end.residual < 1.1 * best.residual]
        gap = min((_distance(job, end.x, best.x) for end in peers), default=2**0.5)
        exact = best.residual < max(job.assumed.tol, 1e-7)
        agreed = gap < _SAME and not best.patchy and (best.residual > CLOSE or attempt >= 5)
        if exact or agreed or budget.iterations_left <= 0:
            break
    moved = best.moved if exact else max(best.moved, gap / 2 * (gap < _SAME))
    record_settled(best.job, chunk, budget, best.x, moved, best.finished, answers)
    if not exact and gap >= _SAME:
        distrust(answers, chunk.systems, gap, "lost")
    elif not exact and best.patchy:
        distrust(answers, chunk.systems, best.residual**0.5, "patchy")


def _distance(job: Job, x: Array, other: Array) -> float:
    return float(relative_error(nearest_twin(job.operator, x, other), other.ravel()))


def _search(
    job: Job,
    model: Model,
    chunk: Chunk,
    budget: Budget,
    length: int,
    x: Array | None,
    own_start: bool = False,
) -> _End:
    def pose(job: Job) -> Problem:
        return model.pose(job, job.prepared.frame(model.real, 1), chunk, budget)

    problem, shape = pose(job), job.operator.output_shape
    constraint = Constraint(job, problem, chunk)
    used = np.ones(shape, bool) if chunk.used is None else chunk.used.reshape(shape)
    own, y = None, chunk.y.reshape(shape)
    if own_start and not job.start_is_given:
        own = job.operator.start(y, used, model.real, job.rng)
    if x is not None or job.start_is_given:
        z = job.start(problem, job.rng) if x is None else problem.to_z(x)
        x = _reflected(problem, constraint, z, length)
    elif own is not None:
        x = own[0][None]
        problem.meter.passes += own[1]
    else:
        z = problem.random(job.rng)
        x = _reflected(problem, constraint, abs(z) if problem.nonnegative else z, length)
    # A tight wrap cuts off the object's faint parts, which wider ones let back in.
    for _ in range(3 * constraint.wraps):
        if constraint.job.knowledge.support is None:
            x = centred(x.reshape(job.operator.input_shape)).reshape(x.shape)
        job = replace(job, prepared=constraint.around(x), knowledge=Knowledge())
        problem = pose(job)
        x = _reflected(problem, Constraint(job, problem, chunk), problem.to_z(x), length // 3)
    x, moved, finished = settle(job.operator, problem, x, job.assumed.tol / 5)
    miss = problem.miss(problem.to_z(x), precise=True)
    residual = problem.size(miss)[0]
    return _End(job, x, residual, moved, finished, _is_patchy(miss[0], problem.amplitudes[0]))


def _on_pattern(job: Job, problem: Problem) -> tuple[Problem, Shape | None]:
    """With the shape of its diffraction pattern, if any: of a real object's, only one half."""
    A, fast = job.operator, problem.frame.fast
    if not isinstance(A, OversampledFourier):
        return problem, None
    plain = problem.dtype.kind == "f" and problem.censored is None and job.device is None
    if not (plain and isinstance(fast, Rescaled)):
        return problem, A.output_shape
    half = HalfSpectrum(A.output_shape, A.input_shape, A.centered)
    y, used = half.fold(problem.y, problem.masked(np.ones_like(problem.y)))
    weight = None if used.all() else used.astype(np.float32)
    frame = replace(problem.frame, fast=fast.around(half))
    return replace(problem, frame=frame, y=y, weight=weight), half.output_shape


def _is_patchy(miss: Array, root: Array) -> bool:
    """Judged on the brighter entries, whose noise is nearly Gaussian even if they are counts."""
    bright = root > 0.7 * np.median(root[root > 0])
    miss = abs(miss[bright])
    # An imperfect model misses in proportion to the signal.
    return all(np.median(m) < 0.2 * np.sqrt(np.mean(m**2)) for m in (miss, miss / root[bright]))


def _reflected(problem: Problem, constraint: Constraint, z: Array, length: int) -> Array:
    met = np.full(1, _MET * min(_LENGTHS[0] / length, 1) ** 3)  # a longer search also asks for more
    steps = round(length * max(problem.n / 2500, 1) ** 0.6)
    searched, pattern = _on_pattern(constraint.job, problem)
    end = iterate(HPR(constraint, pattern=pattern), searched, z, met, steps, ("closest",))
    return problem.to_x(end["closest"])
