"""A named method, run bare as it was published, and judged afterwards."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from phaseless.arrays import SINGLE_TOL, TINY, Array, norms, take
from phaseless.conditioning.mixed_precision import MixedPrecision
from phaseless.conditioning.scaling import Preconditioned, diagonally_scaled
from phaseless.data.alignment import mode_distance, relative_error
from phaseless.errors import InputError
from phaseless.initializers.simple import starting_at
from phaseless.instruments.fourier_ptychography import FourierPtychography
from phaseless.jobs.batches import solve_parts
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Hypothesis, Solutions
from phaseless.likelihoods.noise_law import OUTLIERS_FROM
from phaseless.methods import Method
from phaseless.methods.loop import iterate
from phaseless.methods.pruning import pruned
from phaseless.methods.published.epry import EPRY
from phaseless.methods.published.ptychographic import ScanMethod
from phaseless.problems.counters import Budget, Counters
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.choice import simplest_hypothesis
from phaseless.strategy.driver import advance
from phaseless.strategy.record import record
from phaseless.strategy.stages import microscopes, scans
from phaseless.strategy.stages.calibration import with_start
from phaseless.strategy.stages.instruments import first_guess
from phaseless.strategy.stages.retries import continued
from phaseless.strategy.stages.sparse import in_sparse_basis, on_support_of
from phaseless.strategy.thresholds import LOOSEST, LOST

_LARGE = 1 << 22  # products in a pass, from which a rounded copy of A pays
_ROUNDINGS = 50  # of the copy of A: a `tol` above so many is reached on that copy alone
_DIVERGED = 1e6  # an entry of a z whose norm should be 1
_STRICTER = 4  # than `tol`, so that the best fit can tell whether the method is within it
_DISOWNED = 15  # times the median misfit: a robust method has given up on such a measurement


def solve_by(method: Method, job: Job, judged: bool = True) -> Solutions:
    hypothesis = simplest_hypothesis(job)
    solutions, job = Solutions.blank(job, hypothesis), replace(job, prepared=in_sparse_basis(job))
    if job.is_joint or _engine(method, job) is not None:
        scaled, parts = None, list(np.arange(job.measurements.systems)[:, None])
    else:
        scaled = replace(_coordinates(method, job, hypothesis), passes=0)
        parts = job.measurements.parts()
    work = partial(_solve_part, method=method, scaled=scaled, judged=judged)
    list(solve_parts(job, solutions, parts, work))
    return solutions


def _engine(method: Method, job: Job) -> Any:
    """Return what runs a method that steps through an instrument's frames, if it suits the job."""
    model, is_plain = (
        job.operator,
        job.knowledge.support is None and job.domain in ("auto", "complex"),
    )
    if isinstance(method, ScanMethod) and model.steps_by_frames and model.is_linear and is_plain:
        return scans.run_published
    if isinstance(method, EPRY) and isinstance(model, FourierPtychography) and is_plain:
        return microscopes.run_published
    return None


def _solve_part(
    job: Job,
    systems: Array,
    solutions: Solutions,
    method: Method,
    scaled: Preconditioned | None,
    judged: bool,
) -> None:
    if (candidate := Candidate.of(job, solutions.hypothesis, systems)) is None:
        return
    if (engine := _engine(method, job)) is not None:
        candidate, finished = engine(method, candidate)
        problem = replace(candidate, job=replace(candidate.job, refine=())).pose()
        assert candidate.guess is not None
        z = problem.to_z(candidate.guess)
    else:
        candidate, problem, z, finished = _run(method, candidate, scaled)
    candidate.budget.book(solutions.iterations, solutions.passes)
    if not job.measurements.layout.batch:
        solutions.calibrate(job.operator, candidate.job.operator, candidate.job)
    if judged:
        _judge(candidate, problem, z, finished, solutions)
    else:
        solutions.set_x(candidate.chunk.systems, problem.to_x(z))


def _run(
    method: Method, candidate: Candidate, scaled: Preconditioned | None
) -> tuple[Candidate, Problem, Array, Array]:
    """Return the candidate with its model as fitted, the problem, z, and which systems finished."""
    job, tol = candidate.job, candidate.job.assumed.tol
    if scaled is None:
        own = job.operator.ill_conditioned and job.operator.is_linear
        candidate = first_guess(candidate, np.ones(1, bool)) if own else with_start(candidate)
        assert candidate.guess is not None
        problem: Problem = candidate.pose_jointly(candidate.guess)
        problem = problem.in_double() if tol < SINGLE_TOL else problem
    else:
        problem = candidate.pose(_precise_enough(scaled, method, job), double=tol < SINGLE_TOL)
    if job.knowledge.sparse:
        problem = replace(problem, sparsity=job.knowledge.sparse.k)
    if reason := method.refusal(problem):
        raise InputError(f"{type(method).__name__} {reason}")
    z = job.start(problem, job.rng) if candidate.guess is None else problem.to_z(candidate.guess)
    limit = method.max_iter if job.max_iter is None else job.max_iter
    end = iterate(method, problem, z, tol / 2 * np.minimum(norms(z), 1), limit)
    sound = (abs(end["z"]) < _DIVERGED).all(axis=(1, 2), keepdims=True)
    z = np.where(sound, end["z"], 0 if problem.is_linear else z)
    if job.refine:
        candidate = candidate.with_model(problem.model_at(candidate.job.operator, z))
    return candidate, problem, z, end["finished"]


def _coordinates(method: Method, job: Job, hypothesis: Hypothesis) -> Preconditioned:
    vectors = job.measurements.systems * hypothesis.modes(job)
    if not method.projects:
        return job.prepared.unscaled(hypothesis.real, vectors)
    if (twin := job.prepared.core.for_projection()) is not None and job.knowledge.support is None:
        return diagonally_scaled(twin, vectors, real=False, scale_rows=False, scale_columns=True)
    scaled = job.prepared.preconditioned(hypothesis.real, vectors, white=True)
    if not scaled.white:
        raise InputError(
            f"{type(method).__name__} projects onto the range of A, which is too large or "
            "too uneven to factorise. Use a gradient method such as 'lbfgs', or 'auto'."
        )
    return scaled


def _precise_enough(scaled: Preconditioned, method: Method, job: Job) -> Preconditioned:
    operator, tol, rounding = job.prepared.core, job.assumed.tol, scaled.fast.precision
    if tol > _ROUNDINGS * rounding:
        return scaled
    m, n = operator.shape
    large = m * (n if operator.has_entries else 16) >= _LARGE
    mixed = large and job.device is None and method.rounds_to <= tol and rounding > 1e-10
    return replace(
        scaled, fast=MixedPrecision(scaled.exact, scaled.fast) if mixed else scaled.exact
    )


def _judge(
    ran: Candidate, problem: Problem, z: Array, finished: Array, solutions: Solutions
) -> None:
    """The method's x is right if the best fit near it is right, and is no better.

    This work is not the method's, and is left out of its iterations and passes.
    """
    job, x, systems = ran.job, problem.to_x(z), ran.chunk.systems
    rows = 1 if problem.A.rows is None else problem.A.rows
    measured = np.sqrt(np.maximum(problem.y, 0)) / rows
    miss = abs(np.sqrt(problem.power(z, precise=True)) / rows - measured)
    counts = solutions.iterations[systems], solutions.passes[systems]
    stricter = replace(job.assumed, tol=job.assumed.tol / _STRICTER, likelihood=None)
    check = ran.afresh(starting_at(x), job=replace(job, assumed=stricter), budget=Budget())
    for part in np.arange(len(z))[:, None] if job.knowledge.sparse else [np.arange(len(z))]:
        if job.knowledge.sparse:
            own = replace(problem.take(part), counters=Counters(systems[part], Budget()))
            one = replace(check, chunk=take(check.chunk, part), budget=Budget())
            best = advance(on_support_of(one, own, pruned(own, z[part])[0]), Effort.LIKELY)
        else:
            best = _best_nearby(replace(check, guess=x), _disowned(problem, miss), job.assumed.tol)
        best = advance(replace(best, effort=Effort.UNLIKELY), Effort.EVIDENCE)
        gap, error = _gap(best, x[part]), best.error
        short = gap > np.where(best.fit.exact, np.maximum(job.assumed.tol, error), 2 * error)
        best = best.noting("gap", error=gap).noting("short", short)
        record(best, solutions, x[part], cut_short=~finished[part])
    solutions.iterations[systems], solutions.passes[systems] = counts
    solutions.background[systems] = solutions.outliers[systems] = 0
    solutions.outlier_places.clear()
    solutions.residual[systems] = np.sqrt(
        problem.mean(miss**2) / (problem.mean(measured**2) + TINY)
    )


def _best_nearby(check: Candidate, disowned: Array, tol: float) -> Candidate:
    best = advance(check, Effort.DESCENT)
    if not best.fit.exact.all() and disowned.any() and best.problem.is_linear:
        # A robust method has left outliers behind, which would lead a plain fit away from its x.
        z = best.problem.to_z(check.guess)  # type: ignore[arg-type]
        best = continued(best, z, replace(best.fit, outlier=disowned))
    if (best.fit.error < LOST).all():
        best = advance(best, Effort.UNLIKELY)
    exact = best.fit.exact | (best.fit.residual <= min(tol, LOOSEST))
    return best.with_fit(replace(best.fit, exact=exact))


def _gap(best: Candidate, x: Array) -> Any:
    problem = best.problem
    x, other = x[..., problem.A.seen], np.nan_to_num(best.x)[..., problem.A.seen]
    if problem.separate:
        return mode_distance(x, other)
    return relative_error(x, other, axis=1, conjugate=problem.modes == 2)


def _disowned(problem: Problem, miss: Array) -> Array:
    roomy = problem.used >= OUTLIERS_FROM * problem.unknowns
    far = problem.masked(miss) > _DISOWNED * problem.quantile(miss, 0.5)[:, None]
    return roomy[:, None] & far
