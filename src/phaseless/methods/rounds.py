"""Descent on an ill-conditioned instrument, in ever longer rounds while they pay."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.methods import newton
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.preconditioners import slow_twists
from phaseless.methods.refinement import descend, minimise
from phaseless.methods.reflections import RAAR
from phaseless.metrics import relative_error
from phaseless.operators import Operator
from phaseless.operators.instrument import Instrument
from phaseless.operators.joint import PER_FRAME, Joint
from phaseless.problem import Problem

_ROUNDS = 20, 40, 80, 160, 320, 640, 1280, 1280  # each as long as all before it
CLOSE = 3e-3  # so close a fit is more often a faint defect in exact data than the noise
_SHAKE = 60


def _rounds(problem: Problem, count: int) -> list[int]:
    """After a stopped solve, short rounds would take its slow progress for the end."""
    budget = problem.meter.budget
    shortest, budget.steps_before = min(budget.steps_before / 4, _ROUNDS[count - 2]), 0
    return [steps for steps in _ROUNDS[:count] if steps >= shortest]


def _has_paid(residual: float, earlier: float, jointly: bool = False) -> bool:
    """Whether a round earns another. A close fit has a true model behind it, and is worth more."""
    share = 0.97 if residual < 0.01 else 0.85 if jointly or residual < 0.03 else 0.7
    return residual**2 < share * earlier**2


def reflected(problem: Problem, z: Array, steps: int) -> Array:
    return iterate(RAAR(0.9), problem, z, np.zeros(len(z)), steps)["z"]


def _movement(problem: Problem, x: Array, earlier: Array) -> float:
    return float(relative_error(earlier[:, problem.frame.seen], x[:, problem.frame.seen]))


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
    rounds = _rounds(problem, len(_ROUNDS))
    for round_, steps in enumerate(rounds, 1):
        end = descend(problem, z, goal, steps, lambda *stage: method, residual)
        while chances and max(residual[0] / 3, 3 * tol) < end.residual[0] < CLOSE:
            # So close a fit, and so slow: a patch of x is caught, which reflections can free.
            shaken = descend(
                problem, reflected(problem, end.z, _SHAKE), goal, 80, lambda *stage: method
            )
            chances -= bool(shaken.residual[0] > 0.7 * end.residual[0])
            end = min(end, shaken, key=lambda end: end.residual[0])
        x, earlier = problem.to_x(end.z), x
        finished = end.finished[0] or not _has_paid(end.residual[0], residual[0])
        z, residual = end.z, end.residual
        # With a true model, descent that crawls on has soon spent what a factorisation costs.
        crawling = residual[0] < (1e-4 if finished else 1e-3) and not end.finished[0]
        spent = finished or 2 * steps >= problem.unknowns or round_ == len(rounds)
        if crawling and spent and not problem.nonnegative and newton.is_affordable(problem):
            x, earlier = map(problem.to_x, newton.polish(problem, z, anchor, residual[0], tol / 10))
            return x, _movement(problem, x, earlier), True
        if finished or residual[0] < until:
            break
    return x, _movement(problem, x, earlier), bool(finished)


def settle_jointly(
    instrument: Instrument, x: Array, names: Collection[str], posed: Problem, tol: float
) -> tuple[Instrument, Array, float]:
    """x and the parameters together; and how far the last round moved x."""
    root, earlier = np.sqrt(posed.unit[0]), np.inf
    core, fourier = instrument.in_own_basis()
    assert isinstance(core, Instrument)
    z = (x if fourier is None else fourier.forward(x))[0] / root

    def to_x(z: Array) -> Array:
        return z[None] * root if fourier is None else fourier.inverse(z[None] * root)

    def unfold(vector: Array) -> tuple[Array, Operator]:
        now, z = joint.at(vector)
        return to_x(z), now

    for steps in _rounds(posed, 7):  # the scales of the unknowns are found anew for each
        before = z
        joint = Joint(core, z, names)
        vector, rss = minimise(joint.sweep, joint.origin, replace(posed, unfold=unfold), steps)
        core, z = joint.at(vector)
        residual = np.sqrt(rss / posed.used[0])
        if residual < max(tol / 10, 1e-6) or not _has_paid(residual, earlier, jointly=True):
            break
        earlier = residual

    x = to_x(z)
    x, moved = x.reshape(instrument.input_shape), _movement(posed, x, to_x(before))
    fitted = {name: core.parameters[name] for name in names}
    if "gains" in names:
        typical = np.exp(np.log(fitted["gains"][instrument.in_use]).mean())
        fitted["gains"], x = fitted["gains"] / typical, x * np.sqrt(typical)
    for name in set(PER_FRAME) & set(names):
        fitted[name] = _interpolated(fitted[name], instrument.in_use)
    instrument, x = instrument.replace(**fitted).gauged(x, names)
    return instrument, x.reshape(1, -1), moved


def _interpolated(values: Array, known: Array) -> Array:
    """Along the frames' own order, which is usually that of time."""
    index = np.arange(len(known))
    columns = [np.interp(index, index[known], c[known]) for c in values.reshape(len(known), -1).T]
    return np.transpose(columns).reshape(values.shape)
