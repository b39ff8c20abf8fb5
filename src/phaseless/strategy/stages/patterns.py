"""A complex object is found from one diffraction pattern by shrink-wrap and annealing."""

from dataclasses import replace
from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.data.alignment import align
from phaseless.data.counts import count_size
from phaseless.diagnostics.rings import resolution_of
from phaseless.instruments.oversampled_fourier import OversampledFourier, extent_of
from phaseless.likelihoods.fit import Fit
from phaseless.patterns.pattern import Estimate, OutOfSteps, Pattern
from phaseless.patterns.peak import find_peak
from phaseless.patterns.search import PASSES, Outcome, Search
from phaseless.patterns.shrink_wrap import outline
from phaseless.problems.counters import Counters
from phaseless.runtime.threads import cores
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.instruments import after_rounds
from phaseless.strategy.stages.projections import made_exact

_NARROWEST = 4  # pixels along each axis of x; fewer have no outline
_DARK = 0.01  # of the pixels: no exact pattern has so many at zero or below
_MAY_BE_EXACT = 0.01  # a closer fit of data that show no noise is carried on without any prior
_FAINT = 0.01  # of the typical |x|: the support of that fit
_TIGHT = 0.05  # the same, for a fit under the user's own noise
_ROUGH = 0.03  # of the pixels: if half of the light needs more, x is no smooth object
_LOOSE, _NO_LIGHT = 0.8, 1e-4  # of the box, and the power beyond: such an x needs a support unasked
_UNEXPLAINED = 0.25  # of the brightest amplitudes; speckles that no object explains leave 0.46
# The error in x for a misfit that is no noise: so many times that, or along directions that the
# data barely sense, its root. Both are from simulations.
_INTO_X = 2, 0.3
_MISPLACED = 0.25  # of its peak: with less light at zero frequency, that is not where it was stated
_OFF_CENTRE = 0.75  # pixels, which no choice of the brightest one would leave


def _shows_noise(candidate: Candidate) -> bool:
    chunk = candidate.chunk
    y = chunk.y if chunk.used is None else chunk.y[chunk.used]
    return bool(count_size(y) or np.mean(y <= 0) > _DARK)


def is_a_hard_pattern(candidate: Candidate) -> bool:
    """Long reflections do better on a real x, and on a rough or exact one in a tight support."""
    job = candidate.job
    if not isinstance(model := job.operator, OversampledFourier) or candidate.guess is not None:
        return False
    if model.blur.any():
        return True
    if len(model.input_shape) < 2 or min(model.input_shape) < _NARROWEST or job.knowledge.sparse:
        return False
    if candidate.hypothesis.real or job.knowledge.shrink_wrap:
        return not candidate.hypothesis.real
    y = np.maximum(candidate.chunk.y, 0).reshape(model.output_shape)
    if job.knowledge.regularisers or not _shows_noise(candidate):
        return False
    if job.knowledge.support is None:
        return bool((extent_of(y, _NO_LIGHT) < _LOOSE * np.array(model.input_shape)).any())
    return y.ndim == 3 and bool(np.mean(y >= _half_level(y)) < _ROUGH)


def _half_level(y: Array) -> float:
    """Return the intensity above which half of the light lies."""
    total = (levels := np.sort(y, axis=None)).cumsum(dtype=float)
    return float(levels[np.searchsorted(total, total[-1] / 2)])


def search(candidate: Candidate, systems: Array) -> Candidate:
    job, real = candidate.job, candidate.hypothesis.real
    model: Any = job.operator
    pattern = Pattern.of(
        model, candidate.chunk, real, Counters(candidate.chunk.systems, candidate.budget)
    )
    free = ["blur"] * job.calibrates + ["background"] * job.assumed.fit_background
    search = Search(pattern, job.knowledge.support, job.knowledge.shrink_wrap, free, job.rng)
    given = None
    if job.start_is_given:
        problem = candidate.pose()
        given = problem.to_x(job.start(problem, job.rng)).reshape(candidate.shape)
    try:
        if candidate.cut_short:
            pattern.latest = search.first_guess(
                None if given is None else given / pattern.unit**0.5
            )
            raise OutOfSteps
        with cores():  # the products are too small for BLAS's threads, which would only wait
            outcome = search.run(given, PASSES if job.max_iter is None else np.inf)
    except OutOfSteps:
        outcome = search.interrupted()
    x = outcome.at.x
    may_be_exact = outcome.votes and _may_be_exact(candidate, pattern, outcome.at)
    exact = may_be_exact and made_exact(candidate, pattern.to_x(x), outline(x, _FAINT))
    return exact or _judged(_calibrated(candidate, search, outcome, given), pattern, outcome)


def _may_be_exact(candidate: Candidate, pattern: Pattern, at: Estimate) -> bool:
    if _shows_noise(candidate) or at.variance.any():
        return False
    return _residual(pattern, pattern.predicted(at)) < _MAY_BE_EXACT


def _calibrated(
    candidate: Candidate, search: Search, outcome: Outcome, given: Array | None
) -> Candidate:
    """Hand the object on, with the instrument as it was found."""
    job, pattern, agreed = candidate.job, search.pattern, outcome.votes > 1
    model, x = pattern.model, pattern.to_x(outcome.at.x).reshape(candidate.shape)
    remarks = [f"{outcome.votes} of {len(search.ends)} starts found this object."] * agreed
    if agreed and "blur" in search.gains:
        model = model.replace(blur=np.sqrt(outcome.at.variance))
        remarks += [f"Partial coherence blurs the pattern by {_pixels(model.blur)}."]
    is_free = agreed and job.calibrates and not model.misreading(pattern.signal)
    if is_free and (peak := find_peak(model, x)) and peak.at_origin < _MISPLACED:
        x, model = x * model.carrier(-peak.offset), model.replace(offset=model.offset + peak.offset)
        remarks += [f"The peak is {_pixels(peak.offset)} off centre, so x has lost its mean ramp."]
    if given is not None and search.allowed is None:
        x = model.nearest_twin(x, given).reshape(x.shape)
    x = (x if given is None else align(x, given)).reshape(1, -1)
    job = replace(job.with_model(model), gains=search.gains)
    candidate = replace(candidate, job=job, remarks=(*candidate.remarks, *remarks))
    return after_rounds(candidate, x.real if pattern.real else x, 0, True)


def _judged(candidate: Candidate, pattern: Pattern, outcome: Outcome) -> Candidate:
    """Note how well the starts agree. A noise that the user has stated is left to the descent."""
    job, mean, agreed = candidate.job, pattern.predicted(outcome.at), outcome.votes > 1
    model: Any = job.operator
    candidate = candidate.noting("lost", outcome.votes == 1, outcome.spread)
    candidate = candidate.noting("unpredicted", agreed and _is_unexplained(pattern, mean), 1)
    noise, knowledge = job.assumed.noise, job.knowledge
    stated = job.assumed.likelihood or noise.gain == 0 or noise.relative
    if stated and agreed and not (model.blur.any() or candidate.findings or knowledge.regularisers):
        assert candidate.guess is not None
        support = outline(candidate.guess.reshape(candidate.shape), _TIGHT)
        knowledge = replace(
            knowledge, support=support & (knowledge.support is None or knowledge.support)
        )
        job = replace(job, knowledge=knowledge).with_model(model)
        return replace(candidate, job=job, moved=outcome.spread / 2)
    if stated or knowledge.regularisers:
        remark = "The search's own prior and noise took the place of those that were stated."
        candidate = replace(candidate, remarks=(*candidate.remarks, remark))
    if outcome.halves is not None:
        everywhere = np.ones(candidate.shape, bool)
        resolution = resolution_of(outcome.halves, everywhere, everywhere, model.voxel)
        candidate = replace(candidate, resolution=resolution)
    return _as_fitted(candidate, pattern, outcome, mean)


def _as_fitted(candidate: Candidate, pattern: Pattern, outcome: Outcome, mean: Array) -> Candidate:
    """Leave x as it is: a descent on the coherent model, without a prior, would only spoil it."""
    problem, misfit = candidate.pose(), pattern.misfit(mean)
    assert candidate.guess is not None
    z, to_problem = problem.to_z(candidate.guess), pattern.unit / problem.unit[0]
    wrong = max(_INTO_X[0] * misfit.shared, _INTO_X[1] * misfit.shared**0.5)
    error = np.hypot(outcome.spread * (outcome.votes != 1), wrong)
    freedom = np.maximum(problem.used - 2 * np.count_nonzero(outcome.at.x), problem.used / 2)
    residual = _residual(pattern, mean)
    fit = Fit.of_prediction(z, np.array([residual]), error, freedom, residual + TINY, problem.m)
    fit = replace(
        fit,
        error=fit.error / problem.magnification(z),
        finished=np.array([outcome.votes > 0]),
        validated=np.array([outcome.votes > 0]),
        variance=np.array([[0, misfit.dispersion * to_problem, 0]]),
        background=np.array([outcome.at.background * to_problem]),
        outlier=pattern.spikes.reshape(1, -1),
    )
    return replace(candidate, fitted=(problem, fit), may_retry=False, moved=None)


def _residual(pattern: Pattern, mean: Array, where: Any = True) -> float:
    used = (pattern.weight > 0) & where
    measured, predicted = (
        np.maximum(y - pattern.floor, 0)[used] for y in (pattern.target(mean), mean)
    )
    return float(np.linalg.norm(predicted**0.5 - measured**0.5) / np.sqrt(measured.sum() + TINY))


def _is_unexplained(pattern: Pattern, mean: Array) -> bool:
    """Judge the brightest pixels, since starts also agree on a speck that fits the envelope."""
    return _residual(pattern, mean, mean >= _half_level(mean[pattern.weight > 0])) > _UNEXPLAINED


def may_have_a_peak(candidate: Candidate) -> Array | bool:
    is_a_pattern = isinstance(candidate.job.operator, OversampledFourier)
    return is_a_pattern and not candidate.hypothesis.real and candidate.accepted


def note_peak(candidate: Candidate, systems: Array) -> Candidate:
    """Say so if the peak is off centre, since the ramp that this gives x would pass for strain."""
    model: Any = candidate.job.operator
    peak = find_peak(model, candidate.x[0].reshape(candidate.shape))
    if peak is None or abs(peak.offset).max() < _OFF_CENTRE or candidate.found("lost").any():
        return candidate
    remark = (
        f"The peak is {_pixels(peak.offset)} off centre, which gives x a phase ramp: if that is "
        "no part of the object, add it to the offset of A."
    )
    return replace(candidate, remarks=(*candidate.remarks, remark))


def _pixels(values: Array) -> str:
    return f"({', '.join(f'{value:.2f}' for value in values.round(2) + 0)}) pixels"
