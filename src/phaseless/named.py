"""A named method, run bare as it was published, and judged afterwards."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, norms, take
from phaseless.auto.choice import simplest_model
from phaseless.auto.record import record
from phaseless.auto.run import Run, lit_part
from phaseless.auto.sparse import in_sparse_basis, record_on_support
from phaseless.batches import solve_parts
from phaseless.conditioning.frame import Frame
from phaseless.diagnostics.noise_law import OUTLIERS_FROM
from phaseless.diagnostics.verdict import Status
from phaseless.errors import InputError
from phaseless.initializers.simple import starting_at
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget, Meter
from phaseless.methods import Method
from phaseless.methods.loop import iterate
from phaseless.metrics import mode_distance, relative_error
from phaseless.operators.refining import Refining
from phaseless.problem import Problem

_LARGE = 1 << 22  # products in a pass, from which a rounded copy of A pays


def solve_by(method: Method, job: Job, judged: bool = True) -> Answers:
    model = replace(simplest_model(job), reference=False)
    answers, job = Answers.blank(job, model), replace(job, prepared=in_sparse_basis(job))
    frame = _frame_for(method, job, model.real, model.modes(job))
    work = partial(_solve_part, method=method, frame=replace(frame, passes=0), judged=judged)
    list(solve_parts(job, answers, job.measurements.parts(), work))
    return answers


def _solve_part(
    job: Job, systems: Array, answers: Answers, method: Method, frame: Frame, judged: bool
) -> None:
    chunk, budget, tol = lit_part(job, systems), job.budget(), job.assumed.tol
    if chunk is None:
        return
    frame = _precise_enough(frame, method, job)
    problem = answers.model.pose(job, frame, chunk, budget, double=tol < 1e-6)
    if job.knowledge.sparse:
        problem = replace(problem, sparsity=job.knowledge.sparse.k)
    if reason := method.refusal(problem):
        raise InputError(f"{type(method).__name__} {reason}")
    z = job.start(problem, job.rng)
    limit = method.max_iter if job.max_iter is None else job.max_iter
    end = iterate(method, problem, z, tol / 2 * np.minimum(norms(z), 1), limit)
    budget.book(answers.iterations, answers.passes)
    z = np.where((abs(end["z"]) < 1e6).all(axis=(1, 2), keepdims=True), end["z"], 0)
    if judged:
        _judge(job, chunk, problem, z, end["finished"], answers)
    answers.set_x(chunk.systems, problem.to_x(z))


def _frame_for(method: Method, job: Job, real: bool, modes: int) -> Frame:
    vectors = job.measurements.systems * modes
    if not method.projects:
        return job.prepared.plain_frame(real, vectors)
    frame = job.prepared.frame(real, vectors, white=True)
    if not frame.white:
        raise InputError(
            f"{type(method).__name__} projects onto the range of A, which is too large or "
            "too uneven to factorise. Use a gradient method such as 'lbfgs', or 'auto'."
        )
    return frame


def _precise_enough(frame: Frame, method: Method, job: Job) -> Frame:
    operator = job.prepared.core
    if job.assumed.tol > 50 * frame.fast.precision:
        return frame
    m, n = operator.shape
    large = m * (n if operator.has_entries else 16) >= _LARGE
    rounded = (
        job.device is None and method.rounds_to <= job.assumed.tol and frame.fast.precision > 1e-10
    )
    return replace(
        frame, fast=Refining(frame.exact, frame.fast) if large and rounded else frame.exact
    )


def _judge(
    job: Job, chunk: Chunk, problem: Problem, z: Array, finished: Array, answers: Answers
) -> None:
    """The method's x is right if the best fit near it is right, and is no better.

    This work is not the method's, and is left out of its iterations and passes.
    """
    x, systems, tol = problem.to_x(z), chunk.systems, job.assumed.tol
    rows = 1 if problem.frame.rows is None else problem.frame.rows
    measured = np.sqrt(np.maximum(problem.y, 0)) / rows
    miss = abs(np.sqrt(problem.power(z, precise=True)) / rows - measured)
    counts = answers.iterations[systems], answers.passes[systems]
    stricter = replace(job, assumed=replace(job.assumed, tol=tol / 4))
    if job.knowledge.sparse:
        for one in np.arange(len(z))[:, None]:
            part = replace(problem.take(one), meter=Meter(systems[one], Budget()))
            record_on_support(stricter, take(chunk, one), part, z[one], answers)
    else:
        run = Run(stricter, answers.model, chunk, Budget(), starting_at(x))
        if not run.search.fit.exact.all() and (junk := _disowned(problem, miss)).any():
            # A robust method has left junk behind, which would lead a plain fit away from its x.
            run.search.continue_from(run.problem.to_z(x), replace(run.search.fit, outlier=junk))
        if (run.search.fit.error < 0.3).all():
            run.escalate()
        run.search.fit.exact |= run.search.fit.residual <= min(tol, 1e-3)
        record(run, answers)
    answers.iterations[systems], answers.passes[systems] = counts

    seen, error = answers.seen, answers.error[systems]
    best = answers.x[systems][..., seen]
    if problem.separate:
        gap: Any = mode_distance(x[..., seen], best)
    else:
        gap = relative_error(x[:, seen], best, axis=1, conjugate=problem.modes == 2)
    status = answers.status[systems]
    exact = (status == Status.EXACT) & (gap > np.maximum(tol, error))
    noisy = (status == Status.FITTED) & (gap > 2 * error)
    short = exact | noisy | (status == Status.STALLED)
    status[short & finished], status[short & ~finished] = Status.STALLED, Status.MAX_ITER
    answers.status[systems] = status
    answers.error[systems] = np.fmin(np.hypot(error, gap), 2**0.5)
    answers.background[systems] = answers.outliers[systems] = 0
    answers.junk.clear()
    answers.residual[systems] = np.sqrt(problem.mean(miss**2) / (problem.mean(measured**2) + TINY))


def _disowned(problem: Problem, miss: Array) -> Array:
    roomy = problem.used >= OUTLIERS_FROM * problem.unknowns
    return roomy[:, None] & (problem.masked(miss) > 15 * problem.quantile(miss, 0.5)[:, None])
