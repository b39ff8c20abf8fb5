"""How many modes the data call for."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers.modes import with_weakest_renewed, without_weakest
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.selection import is_better

# Several missing modes pass for a background, which one more hardly lowers. So beside one of this
# share of the mean of y, up to so many more are tried.
_HIDING, _LONGEST_LEAP = 0.1, 8
_ROOM = 1.2  # equations for each unknown of the next rank, below which no search succeeds


def right_rank(candidate: Candidate) -> Candidate:
    """Raise the rank while the fit is poor or a further mode pays, then drop needless modes."""
    best = advance(_highest_useful(candidate), Effort.LIKELY)
    while best.problem.modes > 1:
        simpler = _with_rank(best, best.problem.modes - 1)
        if is_better(best, simpler).any():
            break
        best = simpler
    return best


def needs_higher_rank(candidate: Candidate) -> bool:
    higher = _highest_useful(candidate)
    return bool(np.mean(is_better(higher, candidate) & higher.accepted) > 0.5)


def _highest_useful(candidate: Candidate) -> Candidate:
    best = candidate
    while not (candidate.fit.exact.all() or candidate.cut_short) and _has_room(candidate.problem):
        candidate = _with_rank(candidate, candidate.problem.modes + 1)
        if is_better(candidate, best).any():
            best = candidate
        elif best.is_settled:
            hidden = (best.fit.background > _HIDING).any()
            if not hidden or candidate.problem.modes - best.problem.modes >= _LONGEST_LEAP:
                break
    return best if best.is_settled else candidate


def _has_room(problem: Problem) -> bool:
    needed = _ROOM * problem.unknowns * (1 + 1 / problem.modes)
    return bool(problem.modes < problem.n and problem.used.max() >= needed)


def _with_rank(candidate: Candidate, rank: int) -> Candidate:
    x = np.nan_to_num(candidate.x)
    grows = rank > x.shape[1]
    x = np.pad(x, ((0, 0), (0, 1), (0, 0))) if grows else without_weakest(x)[:, :rank]

    def start(problem: Problem, rng: np.random.Generator) -> Array:
        return with_weakest_renewed(problem, problem.to_z(x), rng) if grows else problem.to_z(x)

    return advance(candidate.anew(replace(candidate.hypothesis, rank=rank), start), Effort.DESCENT)
