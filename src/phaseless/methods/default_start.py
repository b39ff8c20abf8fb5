"""From nothing to near the answer, by the way that suits the number of equations."""

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers import Flat, Optimal
from phaseless.initializers.spectral import seed
from phaseless.methods import VAMP
from phaseless.methods.loop import iterate
from phaseless.methods.subsets import OrderedSubsets
from phaseless.problems.linear import Problem

_EVEN = 0.1  # amplitudes so alike may be those of one field that all rows share
_NEAR = 0.2  # a residual from which descent is safe, if equations are ample


def default_start(problem: Problem, rng: np.random.Generator) -> Array:
    """The default start."""
    if not problem.separate and problem.spread.max() < _EVEN:
        z = Flat()(problem, rng)
        if (problem.residual(z) ** 2 < _EVEN).all():
            return z
    if len(problem.subsets.runs) > 1 + (problem.modes > 1):
        return _by_subsets(problem, rng)
    z = Optimal()(problem, rng)
    solvable = problem.used.min() > problem.unknowns
    if problem.is_scarce and solvable and problem.A.white and problem.modes == 1:
        return by_messages(problem, z)
    return z


def by_messages(problem: Problem, z: Array, boldness: float = 1) -> Array:
    freedom = max(problem.used.min() - problem.unknowns, 1)
    steps, goal = int(np.clip(60 * problem.unknowns / freedom, 40, 400)), np.full(len(z), 1e-3)
    return np.nan_to_num(iterate(VAMP(boldness=boldness), problem, z, goal, steps)["z"])


def _by_subsets(problem: Problem, rng: np.random.Generator) -> Array:
    # What z knows of x starts at 1/n, and each subset multiplies it.
    count = len(problem.subsets.runs)
    growth = count * np.log1p(problem.used.min() / problem.unknowns / count)
    passes, goal = round(3 + 1.5 * np.log(problem.n) / growth), np.zeros(len(problem.y))
    method = OrderedSubsets(_NEAR, doubt=1, pace=0.8)
    end = iterate(method, problem, seed(problem, rng), goal, passes, ("z", "lost"))
    z, lost = end["z"], end["lost"]
    if lost.any():
        z[lost] = Optimal()(problem.take(lost), rng)
    return z
