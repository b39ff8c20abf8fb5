"""How many modes the data call for."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.auto.run import Run, gains
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.problem import Problem

_LONGEST_LEAP = 8


def right_rank(run: Run) -> Run:
    """Up, while the fit is poor or a further mode pays; then down, while one does not."""
    best = _highest_useful(run)
    best.escalate(1)
    while best.problem.modes > 1:
        simpler = _with_rank(best, best.problem.modes - 1)
        if gains(best, simpler).any():
            break
        best = simpler
    return best


def needs_higher_rank(run: Run) -> bool:
    higher = _highest_useful(run)
    return bool(np.mean(gains(higher, run) & higher.accepted) > 0.5)


def _highest_useful(run: Run) -> Run:
    best = run
    while not (run.search.fit.exact.all() or run.search.cut_short) and _has_room(run.problem):
        run = _with_rank(run, run.problem.modes + 1)
        if gains(run, best).any():
            best = run
        elif best.settled:
            # Several missing modes pass for a background, which one more hardly lowers.
            hidden = (best.search.fit.background > 0.1).any()
            if not hidden or run.problem.modes - best.problem.modes >= _LONGEST_LEAP:
                break
    return best if best.settled else run


def _has_room(problem: Problem) -> bool:
    needed = 1.2 * problem.unknowns * (1 + 1 / problem.modes)
    return bool(problem.modes < problem.n and problem.used.max() >= needed)


def _with_rank(run: Run, rank: int) -> Run:
    x = np.nan_to_num(run.estimates())
    grows = rank > x.shape[1]
    x = np.pad(x, ((0, 0), (0, 1), (0, 0))) if grows else without_weakest(x)[:, :rank]

    def start(problem: Problem, rng: np.random.Generator) -> Array:
        return with_weakest_renewed(problem, problem.to_z(x), rng) if grows else problem.to_z(x)

    return Run(run.job, replace(run.model, rank=rank), run.chunk, run.budget, start)
