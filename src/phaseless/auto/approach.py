"""The default start: subsets of the rows where they can be had, and else the spectral one."""

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers import Optimal
from phaseless.initializers.spectral import seed
from phaseless.methods.loop import iterate
from phaseless.methods.subsets import OrderedSubsets
from phaseless.problem import Problem

_NEAR = 0.2  # a residual from which descent is safe


def approach(problem: Problem, rng: np.random.Generator) -> Array:
    subsets = problem.subsets
    if len(subsets) < 2 or problem.meter.budget.iterations_left <= 0:
        return Optimal()(problem, rng)
    # What z knows of x starts at 1/n, and each subset multiplies it.
    growth = len(subsets) * np.log1p(problem.used.min() / problem.unknowns / len(subsets))
    passes = round(3 + 1.5 * np.log(problem.n) / growth)
    method = OrderedSubsets(_NEAR, doubt=1, pace=0.8)
    end = iterate(method, problem, seed(problem, rng), np.zeros(len(problem.y)), passes, ("z", "doubt"))
    z, lost = end["z"], ~(end["doubt"] < 0.4)
    if lost.any():
        z[lost] = Optimal()(problem.take(lost), rng)
    return z
