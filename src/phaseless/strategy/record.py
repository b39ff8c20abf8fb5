"""From a finished candidate to the figures of each system, in the user's units."""

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.data.alignment import phase_of
from phaseless.diagnostics.baseline import contrast
from phaseless.diagnostics.verdict import Evidence
from phaseless.errors import InputError
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Solutions
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.evidence import FoundNoise

_ROUNDING = 30  # times the residual of an exact fit: a smaller background is only rounding
_BEYOND_ERROR = 3  # times the error: negative entries that amount to more are no noise


def record(
    candidate: Candidate,
    solutions: Solutions,
    x: Array | None = None,
    cut_short: Array | None = None,
) -> None:
    """Store a candidate and its verdict. A named method gives its own x, and says if it stopped."""
    job, problem, fit = candidate.job, candidate.problem, candidate.fit
    systems, n, unit = candidate.chunk.systems, job.operator.shape[1], problem.unit
    if n != solutions.x.shape[-1]:  # a scan has turned out to be rotated
        room = Solutions.blank(job, solutions.hypothesis)
        solutions.x, solutions.file = room.x, room.file
    if x is None:
        x = candidate.x if np.isfinite(fit.z).all() else np.nan_to_num(candidate.x)
        model = problem.model_at(job.operator, fit.z)
        if job.refine:
            model, x = candidate.fix_gauge(model, x, fit.residual[0])
        solutions.calibrate(job.stated or (candidate.asked or job).operator, model, job)
        x = with_positive_sum(job, x, n)
    for finding, added in job.findings.items():
        candidate = candidate.noting(finding, ~fit.exact if finding == "mixup" else True, added)
    if job.domain == "nonnegative":
        x, *negative = clipped(job, x, candidate.error)
        candidate = candidate.noting("negative", *negative)
    if "dark" in candidate.findings:
        x[candidate.found("dark")] = 0
    solutions.set_x(systems, x[..., :n])
    if candidate.hypothesis.reference:
        solutions.reference[systems] = x[:, n]
    sensed = candidate.sensed or problem.A
    solutions.seen, solutions.resolution = sensed.seen[:n], candidate.resolution
    if isinstance(sensed.columns, DiagonalInSpectrum):
        solutions.passband = sensed.columns

    if not fit.exact.all():
        noise = FoundNoise.of(candidate)
        solutions.read_noise[systems] = np.sqrt(noise.constant) * unit
        solutions.gain[systems], solutions.relative[systems] = (
            noise.linear * unit,
            noise.quadratic**0.5,
        )
        solutions.flat_variance[systems] = noise.flat * unit**2
    if fit.background.any() or fit.outlier.any():
        shown = abs(fit.background) > _ROUNDING * fit.exact * fit.residual
        solutions.background[systems] = np.nan_to_num(
            shown * fit.background * unit, posinf=0, neginf=0
        )
        solutions.outliers[systems] = fit.outlier.sum(axis=1)
        which, rows = np.nonzero(fit.outlier)
        solutions.outlier_places.append((systems[which], rows))
    remarks = job.remarks if job.measurements.layout.batch else job.remarks + candidate.remarks
    solutions.remarks, solutions.mixup = list(remarks), job.mixup
    solutions.used[systems], solutions.residual[systems] = problem.used, fit.residual
    stopped = candidate.cut_short if cut_short is None else cut_short
    is_noisy_picture = len(candidate.shape) > 1 and x.ndim == 2 and not fit.exact.all()
    blank = contrast(x[:, :n], solutions.seen, candidate.shape) if is_noisy_picture else 1
    evidence = Evidence.of(fit, candidate.own_error, stopped, candidate.findings, blank)
    solutions.conclude(systems, evidence)
    candidate.budget.book(solutions.iterations, solutions.passes)


def with_positive_sum(job: Job, x: Array, n: int) -> Array:
    """Fix the global phase. At a chance one, the picture of x may wrap at ±π or be negative."""
    if job.start_sets_phase or job.knowledge.may_set_phase or not job.operator.is_linear:
        return x
    return x * phase_of(x[..., :n].sum(axis=-1, keepdims=True)).conj() + 0  # the angle of −0 is π


def clipped(job: Job, x: Array, error: Array) -> tuple[Array, Array, Array]:
    """Project onto x ≥ 0. Also flag the systems that this moves beyond their error, and how far."""
    if job.operator.is_linear:
        x = x * np.where(x.sum(axis=1, keepdims=True) < 0, -1, 1)
    moved = norms(np.minimum(x, 0)) / (norms(x) + TINY)
    wrong = moved > _BEYOND_ERROR * np.maximum(error, job.assumed.tol)
    return np.maximum(x, 0), wrong, moved


def record_darkness(job: Job, solutions: Solutions) -> None:
    """Judge a y without light. Alone, it has the exact answer x = 0, if A x = 0 has no other."""
    if job.operator.matrices is not None or not job.operator.is_linear:
        return
    scaled = job.prepared.preconditioned(solutions.hypothesis.real, 1)  # this checks A
    chunk = job.measurements.chunk(np.arange(1))
    used = job.measurements.m if chunk.used is None else np.count_nonzero(chunk.used)
    solutions.seen, solutions.used[0] = scaled.seen, used
    if chunk.y.max() <= 0 > chunk.y.min():
        raise InputError(
            "Nothing is left to fit: no intensity is above zero. If y is in dB, pass "
            "10 ** (y / 10); otherwise check the background that was taken off."
        )
    if not job.measurements.layout.batch and not chunk.y.any():
        determined = np.array([scaled.determined and used >= scaled.columns.width])
        solutions.conclude(np.arange(1), Evidence(determined, np.ones(1, bool), np.zeros(1)))
