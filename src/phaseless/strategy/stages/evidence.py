"""Stages that only look: at the structure of A, at the residuals, and at how the descent ended."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.data.counts import count_size
from phaseless.methods.rounds import CLOSE
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.thresholds import LOOSEST, SURE

_EXCESS = 3  # times the stated variance, which the scatter of a fitted law does not reach
_MOST_CROWDED = 1.7  # a mode is harder to find among few equations, but never impossible
_HIDDEN = 2.7  # times the error: the share of the intensity at which a further mode is found
_MOST_GAIN = 16  # counts for each photon; cameras are set to fewer, or to no whole numbers at all
_UNEXPLAINED = 2.2  # times the error from noise: the most that an independent misfit is given
_MOST_OF_A_BATCH = 0.25  # a wrong model shows in more of its systems than chance does
_SINGLE = 1e-5  # a smaller residual may be the rounding of single precision, which is patchy too


def always(candidate: Candidate) -> bool:
    return True


def note_structure(candidate: Candidate, systems: Array) -> Candidate:
    """Note what A is known to leave open, whatever the fit."""
    job, problem = candidate.job, candidate.problem
    if mistake := job.operator.misreading(candidate.chunk.y[0].reshape(job.operator.output_shape)):
        candidate = replace(candidate, job=replace(job, mixup=mistake)).noting("misread")
    if job.is_joint:
        errors = job.operator.gauge_errors(candidate.x[0].reshape(candidate.shape), job.refine)
        for key, error in errors.items():  # a very close fit settles all but an exact trade
            is_open = key == "raster" or candidate.fit.residual[0] > LOOSEST
            candidate = candidate.noting(key, is_open, error)
    if not problem.A.determined:
        seen = min(problem.A.columns.seen.sum(), candidate.prepared.core.shape[1])
        return candidate.noting("dependent", error=np.sqrt(1 - problem.n / seen))
    if not job.knowledge.is_linear and candidate.fit.validated.all():  # the prior settles those
        return candidate
    if not (job.operator.is_unique() or job.knowledge.sparse):
        return candidate.noting("many", error=1)
    return candidate.noting("unlinked", problem.is_linear and not candidate.prepared.linked, 1)


def may_hide_a_mode(candidate: Candidate) -> bool:
    """Tell whether the rank, or a real x behind patterns with a mean, was only our own choice."""
    job, hypothesis = candidate.job, candidate.hypothesis
    if hypothesis.rank:
        return job.rank is None
    chosen = job.domain == "auto" and hypothesis.real and candidate.problem.is_linear
    return chosen and not job.operator.takes_real and job.prepared.hides_phase


def note_hidden_mode(candidate: Candidate, systems: Array) -> Candidate:
    """A further mode changes y only by its square, so the noise hides one as large as its root."""
    fit, z = candidate.fit, candidate.fit.z
    lever = candidate.problem.magnification(z) / (norms(z) + TINY)
    crowding = np.minimum(1 + candidate.problem.n / np.maximum(fit.freedom, 1), _MOST_CROWDED)
    share = np.minimum(_HIDDEN * crowding * fit.error * norms(z), 1)  # of the intensity
    largest = np.sqrt(share * lever**2 / (1 - share + share * lever**2 + TINY))
    # It may be of any size up to that. One that could leave an error of 0.7 gets the useless 0.5.
    return candidate.noting("hidden", error=largest * (0.55 + 0.23 * largest))


class FoundNoise(NamedTuple):
    """The terms of the variance, in the units of the problem."""

    constant: Array  # without the shot noise of flat light
    linear: Array
    quadratic: Array
    flat: Array  # the variance of an entry without signal

    @staticmethod
    def of(candidate: Candidate) -> "FoundNoise":
        fit, pedestal = candidate.fit, candidate.problem.pedestal
        constant, linear, quadratic = np.nan_to_num(fit.variance * ~fit.exact[:, None], posinf=0).T
        light = fit.background + (0 if pedestal is None else pedestal.min(axis=1))
        shot = linear * np.fmax(light, 0)
        constant = constant + shot * (candidate.job.assumed.noise.read_noise == 0)
        flat = constant + linear * np.nan_to_num(fit.floor, posinf=0)
        return FoundNoise(np.maximum(constant - shot, 0), linear, quadratic, flat)


def is_noisy(candidate: Candidate) -> Array:
    return ~candidate.fit.exact & ~candidate.fit.validated


def note_misfit(candidate: Candidate, systems: Array) -> Candidate:
    """A wrong model's misfit is no noise: it may lie wholly along x, so no averaging removes it."""
    fit, unit, stated = candidate.fit, candidate.problem.unit, candidate.job.assumed.noise
    constant, linear, quadratic, _ = FoundNoise.of(candidate)
    level = norms(fit.z) ** 2 if candidate.problem.is_linear else 1
    found = constant + linear * level + quadratic * level**2 + TINY
    noise = found - quadratic * level**2 * (not stated.relative)
    if stated.gain or stated.read_noise:
        constant = constant if stated.read_noise is None else (stated.read_noise / unit) ** 2
        linear = linear if stated.gain is None else stated.gain / unit
        noise = constant + linear * level + (stated.relative or 0) ** 2 * level**2
    elif count := _whole_counts(candidate, linear * unit):
        noise = np.where(linear * unit > _MOST_GAIN * count, count / unit * level, noise)
    size = fit.residual
    if not (stated.gain or stated.read_noise):  # it may be noise of a kind that was not named
        size = np.where(fit.dependence > 1, size, np.minimum(size, _UNEXPLAINED * fit.error))
    excess = size * np.sqrt(np.maximum(1 - noise / found, 0))
    wanted = systems & (fit.residual > LOOSEST) & candidate.accepted
    off = wanted & ((found > _EXCESS * noise) | (fit.dependence > 1))
    shown = off & (off.mean() > _MOST_OF_A_BATCH)
    candidate = candidate.noting("misfit", shown, excess)
    return candidate.noting("excess", wanted & ~shown & (excess > 0), excess)


def _whole_counts(candidate: Candidate, gain: Array) -> float:
    """Return the size of a count, if there is shot noise to set beside it."""
    return (
        0
        if candidate.chunk.pedestal is not None or not gain.any()
        else count_size(candidate.chunk.y[:1])
    )


def took_rounds(candidate: Candidate) -> Array | bool:
    if candidate.moved is None:
        return False
    return ~(candidate.accepted & candidate.fit.exact) & ~candidate.fit.validated


def note_movement(candidate: Candidate, systems: Array) -> Candidate:
    """Along its soft directions, x is still about as far from the answer as it lately came."""
    fit, moved, y = candidate.fit, candidate.moved or 0, candidate.chunk.y
    residual, accepted = fit.residual[0], candidate.accepted[0]
    # Noise is spread out, and an imperfect model leaves far more than this.
    patchy = fit.heavy_tailed[0] and max(_SINGLE, 10 * candidate.job.assumed.tol) < residual < CLOSE
    patchy &= not np.array_equal(y, np.rint(y))  # few counts have long tails too
    slow = not candidate.settled or not (accepted or fit.exact[0] or residual > LOOSEST)
    candidate = candidate.noting("moving" if moved > SURE else "unsettled", error=2 * moved)
    return candidate.noting("slow" if slow else "patchy", slow or patchy, residual**0.5)
