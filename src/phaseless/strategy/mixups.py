"""Was y handed over in the wrong form? Solve for the likely mistakes, and see."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.initializers import Optimal
from phaseless.methods.descent import descend
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.domain import contradicts_domain
from phaseless.strategy.rank import needs_higher_rank
from phaseless.strategy.thresholds import LOOSEST, TESTABLE

_STEPS = 30  # the right form of y is all but fitted by then
_FAR_BETTER, _LEFT = 3, 0.15  # times less of the variance, and at most this share: no chance fit


def find_mixup(candidate: Candidate) -> str | None:
    """Return the mistake, with its remedy, whose undoing makes a poor fit a far better one."""
    if contradicts_domain(candidate):
        return "x is complex: pass domain='complex'"
    if candidate.hypothesis.rank and candidate.job.rank and needs_higher_rank(candidate):
        return "the rank is higher: pass rank='auto'"
    fit, dark = candidate.fit, candidate.found("dark")
    poor = ~fit.exact & ~dark & (~candidate.accepted | fit.misshapen) & (fit.freedom >= TESTABLE)
    if candidate.cut_short or np.count_nonzero(poor) < max(1, np.count_nonzero(~dark) / 2):
        return None
    which = np.flatnonzero(poor)[:1]
    problem = candidate.problem.take(which)
    problem = replace(problem, counters=problem.counters.aside(), censored=None)
    rows = 1 if problem.A.rows is None else problem.A.rows**2
    shape = (1, *candidate.job.operator.output_shape)
    y = np.maximum(problem.y / rows, 0).reshape(shape)
    accepted = bool(candidate.accepted[which[0]])
    unexplained = 1 - fit.explained[which[0]]

    for cause, undo, reorders in _mistakes(candidate, reorderings=not accepted):
        other = undo(y).reshape(1, -1)
        trial = replace(problem, y=other * rows)
        if reorders and problem.weight is not None:
            trial = replace(trial, weight=undo(problem.weight.reshape(shape)).reshape(1, -1))
        trial = trial.normalised()[0]
        end = descend(trial, Optimal()(trial, candidate.job.rng), np.full(1, LOOSEST), _STEPS)
        left = end.residual**2 * trial.used / fit.freedom[which] / (trial.spread + TINY)
        if left[0] < min(unexplained / _FAR_BETTER, _LEFT):
            return cause
    return None


def _mistakes(
    candidate: Candidate, reorderings: bool
) -> Iterator[tuple[str, Callable[[Array], Array], bool]]:
    if candidate.job.measurements.amplitudes:
        yield "y holds intensities, not amplitudes: leave amplitudes=True out", np.sqrt, False
    else:
        yield "y holds amplitudes, not intensities: pass amplitudes=True", np.square, False
        yield "y was squared twice: pass its square root", np.sqrt, False
    if reorderings:
        yield from ((cause, undo, True) for cause, undo in candidate.job.operator.mixups())
