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
_SHORT_MOVES = _SLIDE, _SLIDE, _BRISK, _SLIDE, _SHARP, _SLIDE, _SLIDE, _HEAVY, *[_SHARP, _SLIDE] * 8
_LONG_MOVES = _BRISK, _HEAVY, *[_SHARP] * 3, *[_SLIDE, _HEAVY, *[_SHARP] * 5] * 3

# Passes times measurements. A search that still gains may take some ten seconds, and any search one.
_PATIENT, _CHEAP = 1e9, 1e8
_FEWEST_PASSES = 4500  # that a gaining search is allowed: a dozen times Griffin and Lim's usual run
_GAINS, _ALIKE = 1.05, 1.15  # ratios of residuals: where no signal fits, searches end closer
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
        first, latest, size, counters = best, best, own.white.m, own.white.counters
        others: list[End] = []  # the ends of the other starts
        moves = _SHORT_MOVES if len(model.window) <= _SHORT else _LONG_MOVES
        for turn, (paces, cost) in enumerate(moves):
            if own.is_exact(best) or candidate.cut_short or _is_confirmed(own, best, others):
                break
            # Where no signal fits, the first search gets about as far as any.
            hopeful = best.residual < CLOSE or first.residual > _GAINS * best.residual or not turn
            allowed = max(_PATIENT / size, _FEWEST_PASSES) if hopeful else _CHEAP / size
            if counters.passes_so_far() + cost > allowed or (
                paces is HEAVY and not own.has_partials
            ):
                continue
            if paces:
                end = own.polished(own.shaken(latest, paces, cost))
                end = latest = own.unwound(end) if paces is SHARP else end
            else:
                x, passes = model.start(*frames_of(candidate), True, job.rng)
                counters.passes += passes
                end = own.polished(own.at(x[None]))
                others.append(max(best, end, key=lambda end: end.residual))
            if end.residual < best.residual:
                best = latest = end
        if own.is_exact(best) or not _is_confirmed(own, best, others):
            return _concluded(candidate, own, best)
        # Noise in the quiet bins pins a twist where the start has left it, until it is shaken.
        freed = own.polished(own.shaken(best, *_BRISK))
        doubt = max(_gap(best, others), float(relative_error(freed.x, best.x)))
        best = min(best, freed, key=lambda end: end.residual)
        error = max(own.scatter(best, job.rng), doubt)
    return after_rounds(candidate, best.x, 0, True).noting("soft", error=error)


def _gap(best: End, others: list[End]) -> float:
    peers = [end.x for end in others if end.residual < _ALIKE * best.residual]
    return min((float(relative_error(x, best.x)) for x in peers), default=UNRELATED)


def _is_confirmed(own: Search, best: End, others: list[End]) -> bool:
    """Tell whether two starts have found one x, and have not merely tripped in the same place."""
    return _gap(best, others) < NEAR and not own.is_patchy(best)


def _concluded(candidate: Candidate, own: Search, end: End) -> Candidate:
    """Make a fit of an end as it is. Where it is not exact, a noise model would spoil its sound."""
    problem, residual, no = own.white, np.array([end.residual]), np.zeros(1, bool)
    z, freedom = problem.to_z(end.x), problem.used - problem.unknowns
    fit = Fit.of_exact(z, residual, np.hypot(residual, end.error), freedom, problem.m)
    found = replace(after_rounds(candidate, end.x, 0, True), may_retry=False, moved=None)
    if own.is_exact(end):
        return replace(found, fitted=(problem, fit))
    fit = replace(fit, exact=no, finished=no, score=np.log(residual), error=np.array([UNRELATED]))
    remark = f"The spectrogram of x is off by {20 * np.log10(end.residual):.0f} dB."
    return replace(found, fitted=(problem, fit), remarks=(remark,)).noting("waveform")


def is_long_and_unsearched(candidate: Candidate) -> bool:
    """Tell whether a named method's x is to be judged, where plain descent would crawl."""
    unsearched = candidate.guess is not None and not candidate.job.assumed.instrument
    return unsearched and candidate.chunk.y.size > _LONG and _is_plain(candidate)


def untwist(candidate: Candidate, systems: Array) -> Candidate:
    own = _posed(candidate)
    end = own.at(candidate.guess)
    return _concluded(candidate, own, own.polished(end) if end.residual < CLOSE else end)
