"""The descent that every problem takes, and the steps that carry it further."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import mode_distance
from phaseless.diagnostics.darkness import looks_like_noise
from phaseless.methods.descent import Descent
from phaseless.methods.reweighting import minimise_deviance
from phaseless.strategy.attempt import attempt, conclude
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.calibration import needs_a_start, with_start
from phaseless.strategy.thresholds import LOST

_BRIGHT = 0.95  # the quantile of a batch's contrast that stands for its lit systems
_DIM = 0.2  # of that contrast: a brighter system that is lost has a signal, and is worth retries


def has_no_fit(candidate: Candidate) -> bool:
    return candidate.fitted is None


def descend(candidate: Candidate, systems: Array) -> Candidate:
    """Fit the amplitudes and then the noise, from a search's x or else from a start."""
    if needs_a_start(candidate):
        candidate = with_start(candidate)
    job, x = candidate.job, candidate.guess
    if x is not None and job.is_joint:
        problem = candidate.pose_jointly(x)
        z = problem.to_z(x)
    else:
        problem = candidate.pose()  # type: ignore[assignment]
        z = (candidate.start or job.start)(problem, job.rng) if x is None else problem.to_z(x)
    fit = attempt(problem, z, job.assumed, hasty=x is None and candidate.start is None)
    dark = np.zeros(len(z), bool)
    if job.measurements.systems > 1 and len(lost := np.flatnonzero(fit.error > LOST)):
        bright = np.quantile(job.measurements.sample[1], _BRIGHT)
        dim = job.measurements.contrast(candidate.chunk.systems[lost]) <= _DIM * bright
        dark[lost] = dim & looks_like_noise(candidate.chunk, lost)
    may_retry = (fit.freedom > 0) & ~dark & (problem.is_linear and not job.assumed.instrument)
    return replace(candidate, fitted=(problem, fit), may_retry=may_retry).noting("dark", dark)


def has_own_likelihood(candidate: Candidate) -> Array | bool:
    fit, stated = candidate.fit, candidate.job.assumed.likelihood is not None
    return stated and not candidate.cut_short and ~fit.exact & ~fit.validated & (fit.error < LOST)


def maximise_own(candidate: Candidate, systems: Array) -> Candidate:
    """Go on to the maximum of the likelihood that the user has stated, over all of y."""
    part, old = candidate.problem.take(systems), candidate.fit.take(systems)
    z, background = minimise_deviance(part, old, candidate.job.assumed)
    error = np.maximum(old.error, mode_distance(z, old.z))
    new = replace(old, z=z, background=background, error=error, outlier=np.zeros_like(old.outlier))
    return candidate.with_fit(candidate.fit.merged(systems, new))


def is_blunt(candidate: Candidate) -> Array | bool:
    """Flag the exact fits whose z is within `tol`, but whose x is not."""
    fit = candidate.fit
    if candidate.cut_short or not (exact := fit.exact & (fit.freedom > 0) & ~fit.rival).any():
        return False
    return exact & (fit.error * candidate.problem.magnification(fit.z) > candidate.job.assumed.tol)


def sharpen(candidate: Candidate, systems: Array) -> Candidate:
    """Carry exact fits on until x itself is within `tol`."""
    part, old, assumed = (
        candidate.problem.take(systems),
        candidate.fit.take(systems),
        candidate.job.assumed,
    )
    excess = part.magnification(old.z) * np.maximum(old.error / (old.residual + 1e-17), 1)
    tighter = replace(assumed, tol=assumed.tol / (2 * excess.max()))
    start = Descent(old.z, old.residual, old.error, old.error, old.finished, np.zeros(len(old.z)))
    new = conclude(part, start, tighter, old.background, old.outlier)
    moved = {name: getattr(new, name) for name in ("z", "residual", "error", "background")}
    return candidate.with_fit(candidate.fit.merged(systems, replace(old, **moved)))
