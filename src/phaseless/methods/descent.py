"""L-BFGS to any accuracy on a rounded copy of A, by iterative refinement."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array, norms
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.subsets import OrderedSubsets
from phaseless.problems.linear import BLURRED, Problem

_MOST_STAGES = 7
_LEEWAY = 1.5


class Descent(NamedTuple):
    z: Array
    residual: Array  # root mean square of the misfit
    softness: Array  # the largest inverse curvature met
    parameter: Array  # how far the loss's parameter moved
    finished: Array
    steps: Array


def descend(
    problem: Problem,
    z: Array,
    goal: Array,
    max_iter: int,
    method_for: Callable[[Array, Array], LBFGS] = lambda systems, parameter: LBFGS(steady=True),
    residual: Array | None = None,
    hasty: bool = False,
) -> Descent:
    """Minimise from z until it is within `goal` of the minimum, or the rest is noise.

    Each stage gains the digits that the fast copy has, then anchors at its result.
    `method_for` is given the systems of a stage and how far their parameter has moved.
    A `hasty` descent on the amplitudes goes by subsets of the rows for as long as that pays.
    """
    k, rounding = len(z), problem.A.fast.precision
    z = z.astype(np.promote_types(z.dtype, float))
    out = Descent(z, np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k, bool), np.zeros(k))
    systems, reach = np.arange(k), norms(z)
    anchor = residual is not None and bool((residual < BLURRED * rounding).any())
    if anchor and residual is not None:
        reach = np.minimum(reach, 10 * residual)
    for _ in range(_MOST_STAGES):
        part = problem if len(systems) == k else problem.take(systems)
        start, aim = z[systems], np.maximum(goal[systems], 5 * rounding * reach)
        if anchor:
            part, start = part.anchored(start), np.zeros_like(start)
        if hasty:
            start, arrived = _hastened(part, start, aim)
            if hasty := bool(arrived and (aim > goal).all()):  # this stage needs no verdict
                z[:], reach, anchor = z + start if anchor else start, aim, True
                continue
        method = method_for(systems, out.parameter[systems])
        end = iterate(method, part, start, aim, max_iter, ("z", "rss", "softness", "parameter"))
        z[systems] = z[systems] + end["z"] if anchor else end["z"]
        left = out.residual[systems] = np.sqrt(end["rss"] / np.maximum(part.used, 1))
        out.softness[systems], out.finished[systems] = end["softness"], end["finished"]
        out.parameter[systems] += end["parameter"]
        out.steps[systems] += end["steps"]
        error = np.sqrt(end["rss"] * end["softness"])
        again = end["finished"] & (left < BLURRED * rounding * reach)
        again &= (aim > goal[systems]) | (error > goal[systems])
        if not again.any():
            break
        systems, reach, anchor = systems[again], np.maximum(error, left)[again], True
    return out


def _hastened(problem: Problem, z: Array, aim: Array) -> tuple[Array, bool]:
    """Also whether all the systems got there."""
    if not problem.subsets.are_fine:
        return z, False
    # The residual was that of a subset ago, and L-BFGS takes at least one more step.
    near = _LEEWAY * aim.min() / problem.parts**0.5
    method = OrderedSubsets(near, pace=0.3)
    end = iterate(method, problem, z, aim, 30, ("z", "rss", "lost"))
    # Rows in an unlucky order can lead away from a good start.
    z = np.where(end["lost"][:, None, None], z, end["z"])
    return z, bool((end["rss"] <= near**2 * problem.m).all())
