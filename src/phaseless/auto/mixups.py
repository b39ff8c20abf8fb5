"""Was y handed over in the wrong form? Solve for the likely mistakes, and see."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.auto.domain import contradicts_domain
from phaseless.auto.rank import needs_higher_rank
from phaseless.auto.run import Run
from phaseless.initializers import Optimal
from phaseless.methods.refinement import descend


def find_mixup(run: Run) -> str | None:
    """The mistake, with its remedy, whose undoing makes a poor fit a far better one."""
    if contradicts_domain(run):
        return "x is complex: pass domain='complex'"
    if run.model.rank and run.job.rank and needs_higher_rank(run):
        return "the rank is higher: pass rank='auto'"
    fit = run.search.fit
    poor = ~fit.exact & ~run.dark & (~run.accepted | fit.misshapen) & (fit.spare >= 20)
    if run.search.cut_short or np.count_nonzero(poor) < max(1, np.count_nonzero(~run.dark) / 2):
        return None
    which = np.flatnonzero(poor)[:1]
    problem = run.problem.take(which)
    problem = replace(problem, meter=problem.meter.aside(), censored=None)
    rows = 1 if problem.frame.rows is None else problem.frame.rows**2
    shape = (1, *run.job.operator.output_shape)
    y = np.maximum(problem.y / rows, 0).reshape(shape)
    accepted = bool(run.accepted[which[0]])
    unexplained = 1 - fit.explained[which[0]]

    for cause, undo, reorders in _candidates(run, reorderings=not accepted):
        other = undo(y).reshape(1, -1)
        trial = replace(problem, y=other * rows)
        if reorders and problem.weight is not None:
            trial = replace(trial, weight=undo(problem.weight.reshape(shape)).reshape(1, -1))
        trial = trial.normalised()[0]
        end = descend(trial, Optimal()(trial, run.job.rng), np.full(1, 1e-3), 30)
        left = end.residual**2 * trial.used / fit.spare[which] / (trial.spread + TINY)
        if left[0] < min(unexplained / 3, 0.15):
            return cause
    return None


def _candidates(
    run: Run, reorderings: bool
) -> Iterator[tuple[str, Callable[[Array], Array], bool]]:
    if run.job.measurements.amplitudes:
        yield "y holds intensities, not amplitudes: leave amplitudes=True out", np.sqrt, False
    else:
        yield "y holds amplitudes, not intensities: pass amplitudes=True", np.square, False
        yield "y was squared twice: pass its square root", np.sqrt, False
    if reorderings:
        yield from ((cause, undo, True) for cause, undo in run.job.operator.mixups())
