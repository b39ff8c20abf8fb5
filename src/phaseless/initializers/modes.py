"""Starts from an estimate of several modes whose weakest is in doubt."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers.spectral import Optimal
from phaseless.problems.linear import Problem


def without_weakest(z: Array) -> Array:
    _, sizes, directions = np.linalg.svd(np.nan_to_num(z), full_matrices=False)
    kept = (sizes[:, :, None] * directions)[:, : z.shape[1] - 1]
    return np.pad(kept, ((0, 0), (0, z.shape[1] - kept.shape[1]), (0, 0)))


def with_weakest_renewed(problem: Problem, z: Array, rng: np.random.Generator) -> Array:
    """What the other modes leave of y is a problem of one mode, which has a far better start."""
    z = without_weakest(z)
    rest = np.maximum(problem.y - problem.power(z[:, :-1]), 0)
    leftover, back = replace(problem, y=rest, modes=1).normalised()
    z[:, -1:] = Optimal(angle=0.3)(leftover, rng) * back
    return z
