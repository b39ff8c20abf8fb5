"""For a real signal behind its spectrogram: which searches to try, and what their ends prove."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import relative_error
from phaseless.instruments.short_time_fourier import ShortTimeFourier
from phaseless.likelihoods.fit import Fit
from phaseless.methods.published.griffin_lim import GriffinLim
from phaseless.methods.rounds import CLOSE
from phaseless.problems.linear import Problem
from phaseless.runtime.threads import cores
from phaseless.spectrograms.reflections import BRISK, GENTLE, HEAVY, SHARP
from phaseless.spectrograms.search import End, Search
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.instruments import after_rounds, frames_of
from phaseless.strategy.thresholds import LOOSEST, NEAR, ROUGH, SURE, UNRELATED

# A move is a run of reflections, or a new start that slides along the signal, with its passes.
# Short windows leave walls between parts of opposite sign, which a new start avoids. Under long
# ones, the phase can turn its way around a wall.
_FIRST, _SLIDE = (GENTLE, 80), (None, 900)
_BRISK, _HEAVY, _SHARP = (BRISK, 400), (HEAVY, 3000), (SHARP, 1000)
_SHORT = 512  # samples of a window
_SHORT_MOVES = [_SLIDE, _SLIDE, _BRISK, _SLIDE, _SHARP, _SLIDE, _HEAVY, *[_SLIDE, _SHARP] * 8]
_LONG_MOVES = [_BRISK, _HEAVY, *[_SHARP] * 6, *[_SLIDE, _HEAVY, *[_SHARP] * 4] * 2]

# Passes times measurements: some ten seconds while there is hope of an exact fit, and one if not.
_PATIENT, _CHEAP = 1e9, 1e8
_FEWEST_PASSES = 4500  # with hope, however long the signal: the time of 1,500 steps of librosa's
_GAINS = 1.05  # times the best residual: where no signal fits, the first search ends closer
_ALIKE = 1.15  # times the best residual: the end of another start is then a second opinion
_FAINT = 1e-6  # a smaller residual may be the rounding of single precision, which is patchy too
_LONG = 1 << 15  # measurements, from which the general retries would take minutes
_by_residual = attrgetter("residual")


def _is_plain(candidate: Candidate) -> bool:
    job, model, real = candidate.job, candidate.job.operator, candidate.hypothesis.real
    if not isinstance(model, ShortTimeFourier) or min(model.output_shape) < 2:
        return False
    return model.transform(real).real and job.knowledge.is_empty and job.domain != "nonnegative"


def is_a_sound(candidate: Candidate) -> bool:
    return candidate.guess is None and _is_plain(candidate)


def _posed(candidate: Candidate) -> Search:
    plain = candidate.pose(candidate.prepared.unscaled(real=True, vectors=1))
    return Search(plain, candidate.pose(), candidate.job.assumed.tol)


def search(candidate: Candidate, systems: Array) -> Candidate:
    """Search until a fit is exact, two starts agree, or more work is not worth its time."""
    own = _posed(candidate)
    with cores():
        best, others = _ends(candidate, own)
        if not _is_confirmed(own, best, others):
            return _concluded(candidate, own, best)
        # Noise in the quiet bins pins a twist where the start has left it, until it is shaken.
        freed = own.polished(own.shaken(best, *_BRISK))
        doubt = max(_gap(best, others), float(relative_error(freed.x, best.x)))
        best = min(best, freed, key=_by_residual)
        error = max(own.scatter(best, candidate.job.rng), doubt)
    return after_rounds(candidate, best.x, error / 2, True)  # the evidence doubles a movement


def _ends(candidate: Candidate, own: Search) -> tuple[End, list[End]]:
    """Return the best end, and those of the other starts."""
    job, size, counters = candidate.job, own.white.m, own.white.counters
    model: ShortTimeFourier = job.operator  # type: ignore[assignment]
    if job.start_is_given:
        first = own.polished(own.at(own.white.to_x(job.start(own.white, job.rng))))
    else:
        first = own.shaken(own.start(), *_FIRST)
    best, latest, others = first, first, list[End]()
    moves = _SHORT_MOVES if len(model.window) <= _SHORT else _LONG_MOVES
    for turn, (paces, cost) in enumerate(moves):
        if candidate.cut_short or own.is_exact(best):
            break
        hopeful = not turn or best.residual < CLOSE or first.residual > _GAINS * best.residual
        allowed = max(_PATIENT / size, _FEWEST_PASSES) if hopeful else _CHEAP / size
        if counters.passes_so_far() + cost > allowed or (paces is HEAVY and not own.has_partials):
            continue
        if paces:
            end = own.polished(own.shaken(latest, paces, cost))
            end = latest = own.unwound(end) if paces is SHARP else end
        else:
            x, passes = model.start(*frames_of(candidate), True, job.rng)
            counters.passes += passes
            end = own.polished(own.at(x[None]))
            others.append(max(best, end, key=_by_residual))
        gained = best.residual > _ALIKE * end.residual
        if end.residual < best.residual:
            best = latest = end
        if not gained and (_is_confirmed(own, best, others) or (paces and _is_noise(own, best))):
            break
    return best, others


def _gap(best: End, others: list[End]) -> float:
    peers = [end.x for end in others if end.residual < _ALIKE * best.residual]
    return min((float(relative_error(x, best.x)) for x in peers), default=UNRELATED)


def _is_confirmed(own: Search, best: End, others: list[End]) -> bool:
    """Tell whether two starts have found one noisy x, and have not merely tripped in one place."""
    return best.residual > ROUGH and _gap(best, others) < NEAR and not own.is_patchy(best)


def _is_noise(own: Search, end: End) -> bool:
    """Tell whether a fit is so close, and misses so evenly, that it needs no second start.

    Its parts must be firmly tied, or plainly free. Between the two, a twist can pass for noise.
    """
    if end.residual > ROUGH or own.is_patchy(end):
        return False
    return not LOOSEST < own.looseness(end) < SURE


def _concluded(candidate: Candidate, own: Search, end: End) -> Candidate:
    """Judge an end that no other start has confirmed. A close fit can speak for itself."""
    if own.is_exact(end):
        found = _as_it_is(candidate, own.white, end.x, np.array([end.residual]), end.error)
    elif _is_noise(own, end):
        found = after_rounds(candidate, end.x, 0, True)
    else:
        return _unproven(candidate, own.white, end.x, np.array([end.residual]))
    loose = own.looseness(end)
    if end.residual > _FAINT and own.is_patchy(end):  # a local minimum, in a quiet place
        loose = max(loose, end.residual**0.5)
    finding = "soft" if loose < SURE else "parts" if own.has_pause else "rival"
    return found.noting(finding, error=loose)


def _as_it_is(
    candidate: Candidate, problem: Problem, x: Array, residual: Array, error: float
) -> Candidate:
    """Make the fit of an x that is to take no more steps."""
    errors, freedom = np.hypot(residual, error), problem.used - problem.unknowns
    fit = Fit.of_exact(problem.to_z(x), residual, errors, freedom, problem.m)
    found = after_rounds(candidate, x, 0, True)
    return replace(found, fitted=(problem, fit), may_retry=False, moved=None)


def _unproven(candidate: Candidate, problem: Problem, x: Array, residual: Array) -> Candidate:
    """Keep an x that is good only for its sound, which a noise model would spoil."""
    found, no = _as_it_is(candidate, problem, x, residual, UNRELATED), np.zeros(len(x), bool)
    fit = replace(found.fit, exact=no, finished=no, score=np.log(residual))
    remark = f"Its spectrogram has an error of {20 * np.log10(residual[0]):.0f} dB."
    return found.with_fit(fit, remarks=(remark,)).noting("waveform")


def is_unsearched(candidate: Candidate) -> bool:
    """Tell whether a named method's x is to be judged, where the general retries would crawl."""
    job = candidate.job
    unsearched = candidate.guess is not None and not job.assumed.instrument
    is_long = isinstance(job.method, GriffinLim) or job.measurements.m > _LONG
    return unsearched and is_long and _is_plain(candidate)


def untwist(candidate: Candidate, systems: Array) -> Candidate:
    """Finish a fit that is close. A batch that holds one is left to plain descent."""
    own, x = _posed(candidate), candidate.guess
    assert x is not None
    if (residual := own.white.residual(own.white.to_z(x))).min() > CLOSE:
        return _unproven(candidate, own.white, x, residual)
    return _concluded(candidate, own, own.polished(own.at(x))) if len(residual) == 1 else candidate
