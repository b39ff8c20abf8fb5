"""A complex object is found from one diffraction pattern by shrink-wrap and annealing."""

from dataclasses import replace
from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.data.alignment import align
from phaseless.data.counts import count_size
from phaseless.diagnostics.rings import resolution_of
from phaseless.instruments.oversampled_fourier import OversampledFourier
from phaseless.likelihoods.fit import Fit
from phaseless.patterns.pattern import OutOfSteps, Pattern
from phaseless.patterns.peak import find_peak
from phaseless.patterns.search import PASSES, Outcome, Search
from phaseless.problems.counters import Counters
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.instruments import after_rounds
from phaseless.strategy.stages.projections import carried_on
from phaseless.strategy.thresholds import LOOSEST

_NARROWEST = 4  # pixels along each axis of x; fewer have no outline
_DARK = 0.01  # of the pixels: no exact pattern has so many at zero or below
_MAY_BE_EXACT = 0.03  # a closer fit of data that show no noise is carried on without any prior
_UNEXPLAINED = 0.25  # of the brightest amplitudes; speckles that no object explains leave 0.46
_INTO_X = 1.5  # times the misfit that is no noise: the error that it causes in x, as simulated
_MISPLACED = 0.25  # of its peak: with less light at zero frequency, that is not where it was stated
_OFF_CENTRE = 0.75  # pixels, which no choice of the brightest one would leave


def _shows_noise(candidate: Candidate) -> bool:
    chunk = candidate.chunk
    y = chunk.y if chunk.used is None else chunk.y[chunk.used]
    return bool(count_size(y) or np.mean(y <= 0) > _DARK)


def is_a_hard_pattern(candidate: Candidate) -> bool:
    """Reflections alone serve a real x, and exact data whose support need not be found."""
    job = candidate.job
    if not isinstance(model := job.operator, OversampledFourier) or candidate.guess is not None:
        return False
    if model.blur.any():
        return True
    if len(model.input_shape) < 2 or min(model.input_shape) < _NARROWEST or job.knowledge.sparse:
        return False
    wraps = job.knowledge.shrink_wrap is not None
    return not candidate.hypothesis.real and (wraps or _shows_noise(candidate))


def search(candidate: Candidate, systems: Array) -> Candidate:
    job, real = candidate.job, candidate.hypothesis.real
    model: Any = job.operator
    pattern = Pattern.of(model, candidate.chunk, real, Counters(candidate.chunk.systems, candidate.budget))
    free = ["blur"] * job.calibrates + ["background"] * job.assumed.fit_background
    search = Search(pattern, job.knowledge.support, job.knowledge.shrink_wrap, free, job.rng)
    given = None
    if job.start_is_given:
        problem = candidate.pose()
        given = problem.to_x(job.start(problem, job.rng)).reshape(candidate.shape)
    may_be_exact = not (_shows_noise(candidate) or model.blur.any() or job.knowledge.regularisers)
    try:
        if candidate.cut_short:
            pattern.latest = search.first_guess(None if given is None else given / pattern.unit**0.5)
            raise OutOfSteps
        for at in search.starts(given, PASSES if job.max_iter is None else np.inf):
            if may_be_exact and _residual(pattern, pattern.predicted(at)) < _MAY_BE_EXACT:
                exact, residual = carried_on(candidate, pattern.to_x(at.x))
                if residual < LOOSEST or candidate.cut_short:
                    return exact
        outcome = search.finished()
    except OutOfSteps:
        outcome = search.interrupted()
    return _concluded(candidate, search, outcome, given)


def _concluded(
    candidate: Candidate, search: Search, outcome: Outcome, given: Array | None
) -> Candidate:
    """Hand the object on, with the instrument as it was found and the starts' agreement."""
    job, pattern, at = candidate.job, search.pattern, outcome.at
    model, x, remarks = pattern.model, pattern.to_x(at.x).reshape(candidate.shape), []
    if outcome.votes > 1:
        remarks += [f"{outcome.votes} of {len(search.ends)} starts found this object."]
    if "blur" in search.gains:
        model = model.replace(blur=np.sqrt(at.variance))
        remarks += [f"Partial coherence blurs the pattern by {_pixels(model.blur)}."]
    misread = model.misreading(pattern.signal)
    if job.calibrates and outcome.votes > 1 and not misread:
        if (peak := find_peak(model, x)) and peak.at_origin < _MISPLACED:
            x = x * model.carrier(-peak.offset)
            model = model.replace(offset=model.offset + peak.offset)
            remarks += [f"The peak is {_pixels(peak.offset)} off centre, which x is freed of."]
    if given is not None and search.allowed is None:
        x = model.nearest_twin(x, given).reshape(x.shape)
    x = (x if given is None else align(x, given)).reshape(1, -1)
    candidate = replace(
        candidate.with_model(model), remarks=(*candidate.remarks, *remarks)
    )
    candidate = replace(candidate, job=replace(candidate.job, gains=search.gains))
    candidate = after_rounds(candidate, x.real if pattern.real else x, 0, True)
    mean = pattern.predicted(at)
    candidate = candidate.noting("lost", outcome.votes == 1, outcome.spread)
    candidate = candidate.noting("unpredicted", outcome.votes > 1 and _is_unexplained(pattern, mean), 1)
    if job.knowledge.regularisers and not model.blur.any():
        return candidate  # the user's priors take it from here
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
    error = np.hypot(outcome.spread * (outcome.votes != 1), _INTO_X * misfit.shared)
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
    measured, predicted = (np.maximum(y - pattern.floor, 0)[used] for y in (pattern.target(mean), mean))
    return float(np.linalg.norm(predicted**0.5 - measured**0.5) / np.sqrt(measured.sum() + TINY))


def _is_unexplained(pattern: Pattern, mean: Array) -> bool:
    """Starts also agree on a speck that fits only the envelope. Judge the brighter half of the light."""
    levels = np.sort(mean[pattern.weight > 0])
    middle = levels[np.searchsorted(total := levels.cumsum(dtype=float), total[-1] / 2)]
    return _residual(pattern, mean, mean >= middle) > _UNEXPLAINED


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
