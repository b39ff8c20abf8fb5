"""For a real signal behind its spectrogram: which searches to try, and what their ends prove."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import relative_error
from phaseless.instruments.short_time_fourier import ShortTimeFourier
from phaseless.likelihoods.fit import Fit
from phaseless.methods.rounds import CLOSE
from phaseless.runtime.threads import cores
from phaseless.spectrograms.reflections import BRISK, GENTLE, HEAVY, SHARP
from phaseless.spectrograms.search import End, Search
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.instruments import after_rounds, frames_of
from phaseless.strategy.thresholds import NEAR, UNRELATED

# A move is a run of reflections on the best x so far, or a new start that slides along the signal.
# Each has its cost in passes. Short windows leave walls between parts of opposite sign, which only
# a new start avoids. Under long ones, the phase can turn its way around a wall.
_FIRST, _SLIDE = (GENTLE, 80), (None, 900)
_BRISK, _HEAVY, _SHARP = (BRISK, 400), (HEAVY, 3000), (SHARP, 1000)
_SHORT = 512  # samples of a window
_SHORT_MOVES = _SLIDE, _SLIDE, _BRISK, _SLIDE, _SHARP, _SLIDE, _SLIDE, _HEAVY, *[_SHARP, _SLIDE] * 3
_LONG_MOVES = _BRISK, _HEAVY, *[_SHARP] * 3, _SLIDE, _HEAVY, *[_SHARP] * 8, _SLIDE

# Passes times measurements. A search that still gains may take some ten seconds, and any search one.
_PATIENT, _CHEAP = 1e9, 1e8
_FEWEST_PASSES = 4500  # that a gaining search is allowed: a dozen times Griffin and Lim's usual run
_DIFFERS = 1.15  # between residuals: where no signal fits, all searches end closer than this
_PEAKED = 0.2  # a median misfit of this share of the root mean square; Gaussian noise has 0.67
_LONG = 1 << 15  # measurements, from which the general retries would take minutes


def _is_plain(candidate: Candidate) -> bool:
    job, model = candidate.job, candidate.job.operator
    if (
        not isinstance(model, ShortTimeFourier)
        or not model.transform(candidate.hypothesis.real).real
    ):
        return False
    return job.knowledge.is_empty and job.domain != "nonnegative"


def is_a_sound(candidate: Candidate) -> bool:
    return candidate.guess is None and _is_plain(candidate)


def _posed(candidate: Candidate) -> Search:
    plain = candidate.pose(candidate.prepared.unscaled(real=True, vectors=1))
    return Search(plain, candidate.pose(), candidate.job.assumed.tol)


def search(candidate: Candidate, systems: Array) -> Candidate:
    """Search until a fit is exact, two starts agree, or more work is not worth its time."""
    job, own = candidate.job, _posed(candidate)
    model: ShortTimeFourier = job.operator  # type: ignore[assignment]
    with cores():
        if job.start_is_given:
            best = own.polished(own.at(own.white.to_x(job.start(own.white, job.rng))))
        else:
            best = own.shaken(own.start(), *_FIRST)
        others: list[End] = []  # the ends of the other starts
        gaining = True
        for paces, cost in _SHORT_MOVES if len(model.window) <= _SHORT else _LONG_MOVES:
            if own.is_exact(best) or candidate.cut_short or _is_confirmed(own, best, others):
                break
            allowed = _CHEAP / own.white.m
            if gaining or best.residual < CLOSE:
                allowed = max(_PATIENT / own.white.m, _FEWEST_PASSES)
            elif paces is not None:
                continue
            if own.white.counters.passes_so_far() + cost > allowed:
                continue
            if paces is None:
                x, passes = model.start(*frames_of(candidate), True, job.rng)
                own.white.counters.passes += passes
                end = own.polished(own.at(x[None]))
                best, other = sorted((best, end), key=lambda end: end.residual)
                gaining = other.residual > _DIFFERS * best.residual
                others.append(other)
            else:
                end = own.polished(own.shaken(best, paces, cost))
                gaining = best.residual > _DIFFERS * end.residual
                best = min(best, end, key=lambda end: end.residual)
    if not own.is_exact(best) and _is_confirmed(own, best, others):
        return after_rounds(candidate, best.x, max(best.moved, _gap(best, others) / 2), True)
    return _concluded(candidate, own, best)


def _gap(best: End, others: list[End]) -> float:
    peers = [end.x for end in others if end.residual < _DIFFERS * best.residual]
    return min((float(relative_error(x, best.x)) for x in peers), default=UNRELATED)


def _is_confirmed(own: Search, best: End, others: list[End]) -> bool:
    """Tell whether two starts have found one x, and have not merely tripped in the same place."""
    if _gap(best, others) >= NEAR:
        return False
    problem = own.white
    root, miss = problem.amplitudes[0], abs(problem.miss(problem.to_z(best.x))[0])
    loud = root >= np.median(root[root > 0])
    forms = miss[loud], miss[loud] / root[loud]  # noise is even, or in proportion to the signal
    return any(np.median(form) > _PEAKED * np.sqrt(np.mean(form**2)) for form in forms)


def _concluded(candidate: Candidate, own: Search, end: End) -> Candidate:
    """Hand an exact fit on. Any other stays as it is: a noise model would only spoil its sound."""
    if own.is_exact(end):
        return after_rounds(candidate, end.x, 0, True).noting("soft", error=end.error)
    problem, residual, no = own.white, np.array([end.residual]), np.zeros(1, bool)
    z, freedom = problem.to_z(end.x), problem.used - problem.unknowns
    fit = Fit.of_exact(z, residual, np.array([UNRELATED]), freedom, problem.m)
    fit = replace(fit, exact=no, finished=no, score=np.log(residual))
    found = after_rounds(candidate, end.x, 0, True)
    remark = f"The spectrogram of x is off by {20 * np.log10(end.residual):.0f} dB."
    found = replace(found, fitted=(problem, fit), may_retry=False, moved=None, remarks=(remark,))
    return found.noting("waveform")


def is_long_and_unsearched(candidate: Candidate) -> bool:
    """Tell whether a named method's x is to be judged, where plain descent would crawl."""
    unsearched = candidate.guess is not None and not candidate.job.assumed.instrument
    return unsearched and candidate.chunk.y.size > _LONG and _is_plain(candidate)


def untwist(candidate: Candidate, systems: Array) -> Candidate:
    own = _posed(candidate)
    end = own.at(candidate.guess)
    return _concluded(candidate, own, own.polished(end) if end.residual < CLOSE else end)
