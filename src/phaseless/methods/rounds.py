"""Descent on an ill-conditioned instrument, in ever longer rounds while they pay."""

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import relative_error
from phaseless.methods import newton
from phaseless.methods.descent import descend
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.preconditioners import slow_twists
from phaseless.methods.published.reflections import RAAR
from phaseless.operators import Operator
from phaseless.problems.counters import Budget
from phaseless.problems.linear import Problem

_ROUNDS = 20, 40, 80, 160, 320, 640, 1280, 1280  # each as long as all before it
CLOSE = 3e-3  # so close a fit is more often a faint defect in exact data than the noise
_SHAKE = 60


def rounds(budget: Budget, count: int) -> list[int]:
    """Return the steps of each round. A resumed solve skips the short ones, which gain little."""
    shortest = min(budget.steps_before / 4, _ROUNDS[count - 2])
    return [steps for steps in _ROUNDS[:count] if steps >= shortest]


def has_paid(residual: float, earlier: float, jointly: bool = False) -> bool:
    """Whether a round earns another. A close fit has a true model behind it, and is worth more."""
    share = 0.97 if residual < 0.01 else 0.85 if jointly or residual < 0.03 else 0.7
    return residual**2 < share * earlier**2


def reflected(problem: Problem, z: Array, steps: int) -> Array:
    return iterate(RAAR(0.9), problem, z, np.zeros(len(z)), steps)["z"]


def movement(problem: Problem, x: Array, earlier: Array) -> float:
    return float(relative_error(earlier[:, problem.A.seen], x[:, problem.A.seen]))


def settle(
    operator: Operator, problem: Problem, x: Array, tol: float, until: float = 0
) -> tuple[Array, float, bool]:
    """x, how far the last round moved it, and whether the loss has stopped falling.

    It also returns at a residual below `until`.
    """
    z, goal, residual = problem.to_z(x), np.full(1, tol / 10), np.full(1, np.inf)
    twists = None
    if (reach := operator.reach()) is not None and problem.dtype.kind == "c":
        twists = slow_twists(problem, operator.input_shape, reach)
    chances = 0 if reach is None else 2
    anchor, method = z, LBFGS(memory=10, slack=1e-6, preconditioner=twists)
    lengths = rounds(problem.counters.budget, len(_ROUNDS))
    for round_, steps in enumerate(lengths, 1):
        end = descend(problem, z, goal, steps, lambda *stage: method, residual)
        while chances and max(residual[0] / 3, 3 * tol) < end.residual[0] < CLOSE:
            # So close a fit, and so slow: a patch of x is caught, which reflections can free.
            shaken = descend(
                problem, reflected(problem, end.z, _SHAKE), goal, 80, lambda *stage: method
            )
            chances -= bool(shaken.residual[0] > 0.7 * end.residual[0])
            end = min(end, shaken, key=lambda end: end.residual[0])
        x, earlier = problem.to_x(end.z), x
        finished = end.finished[0] or not has_paid(end.residual[0], residual[0])
        z, residual = end.z, end.residual
        # With a true model, descent that crawls on has soon spent what a factorisation costs.
        crawling = residual[0] < (1e-4 if finished else 1e-3)
        crawling &= residual[0] > tol or not end.finished[0]
        spent = finished or 2 * steps >= problem.unknowns or round_ == len(lengths)
        if crawling and spent and not problem.nonnegative and newton.is_affordable(problem):
            x, earlier = map(problem.to_x, newton.polish(problem, z, anchor, residual[0], tol / 10))
            return x, movement(problem, x, earlier), True
        if finished or residual[0] < until:
            break
    return x, movement(problem, x, earlier), bool(finished)
