"""Hard thresholding pursuit, with a threshold that follows the noise."""

from functools import partial

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, power_of
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.priors.sparse import largest
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_ROUNDS, _STEPS = 12, 30


def pruned(problem: Problem, z: Array) -> tuple[Array, float]:
    """Keep what stands above the noise, add what the residual asks for, fit on that; repeat.

    Returns z of one system, and its residual.
    """
    used, stage = float(problem.used[0]), likelihoods.amplitude(problem)
    most = int(min(problem.sparsity or problem.n, max(used / (3 * problem.parts), 1)))
    parts = problem.modes * (1 + (problem.dtype.kind == "c"))
    pace, rounding = problem.parts / used, 100 * problem.A.fast.precision**2
    surprise = (2 * np.log(problem.n) + 2 * parts) * pace
    z, flags = z.astype(problem.dtype), np.zeros(problem.n, bool)
    for round_ in range(_ROUNDS):
        gradient, sums = problem.sweep(z, stage)
        variance = sums[0, 0] / max(used - parts * flags.sum(), 1) + rounding
        proposed = z - pace * gradient * (z == 0)
        energy = power_of(proposed)[0]
        wanted = largest(energy, most) & (energy >= min(surprise * variance, energy.max()))
        if round_ and (wanted == flags).all():
            break
        flags, method = wanted, LBFGS(sweep=partial(_sweep_on, wanted))
        z = iterate(method, problem, proposed * flags, np.full(1, 1e-6), _STEPS)["z"]
    return z, np.sqrt(sums[0, 0] / used)


def _sweep_on(flags: Array, problem: Problem, z: Array, stage: Pointwise) -> tuple[Array, Array]:
    gradient, sums = problem.sweep(z, stage)
    return gradient * flags, sums
