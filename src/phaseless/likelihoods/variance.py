"""How the variance of y depends on its mean, read from the residuals of a fit.

The law is a + b·level + c·level². Its shape is chosen by restricted maximum likelihood from a
table, over half-octave bins of the level, so the cost does not depend on the number of shapes.
"""

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.likelihoods.noise import Noise

_OCTAVES = 18
_LEVELS = 2.0 ** (np.arange(-2 * _OCTAVES, 2 * _OCTAVES + 1) / 2)
_CONSTANTS = np.r_[0, 2.0 ** np.arange(-14, 9)]
_QUADRATICS = np.r_[0, 4.0 ** np.arange(-3, 7)]
SHAPES = np.array(
    [(a, 1, c) for a in _CONSTANTS for c in _QUADRATICS] + [(1, 0, 0), (0, 0, 1)], float
)
_TABLE = SHAPES @ _LEVELS ** np.arange(3)[:, None]
_INVERSES, _LOGS = (1 / _TABLE).T, np.log(_TABLE).T
# In units of −2 log-likelihood: a further term must earn its place, the quadratic one most.
_PENALTIES = 5.0 * (np.count_nonzero(SHAPES, axis=1) - 1) + 8 * (SHAPES[:, 2] > 0)


def allowed_shapes(noise: Noise, unit: Array) -> Array:
    """Which rows of SHAPES agree with what the user has stated, for each system."""
    allowed = np.ones((len(unit), len(SHAPES)), bool)
    for column, stated in enumerate((noise.read_noise, noise.gain, noise.relative)):
        if stated == 0:
            allowed &= SHAPES[:, column] == 0
    if noise.gain and noise.read_noise:
        wanted = noise.read_noise**2 / (noise.gain * unit)
        nearest = abs(np.log(_CONSTANTS[1:] / wanted[:, None])).argmin(axis=1)
        allowed &= (SHAPES[:, 0] == _CONSTANTS[1 + nearest, None]) & (SHAPES[:, 1] == 1)
    return allowed


def best_shapes(level: Array, squares: Array, freedom: Array, allowed: Array) -> list[Array]:
    """Coefficients (systems, 3), up to a factor: the best, and the best without a quadratic term.

    `freedom` is each residual's 1 − leverage.
    """
    k, bins = len(level), len(_LEVELS)
    index = np.fmin(np.fmax(2 * np.log2(level) + (2 * _OCTAVES + 0.5), 0), bins - 1).astype(np.intp)
    index = (index + bins * np.arange(k)[:, None]).ravel()
    totals, counts = (
        np.bincount(index, values.ravel(), k * bins).reshape(k, bins)
        for values in (squares, freedom)
    )
    cost = counts.sum(axis=1, keepdims=True) * np.log(totals @ _INVERSES + TINY) + counts @ _LOGS
    cost = np.where(allowed, cost + _PENALTIES, np.inf)
    return [SHAPES[(cost + barred).argmin(axis=1)] for barred in (0, 1e12 * (SHAPES[:, 2] > 0))]


def field_variance(information: Array, unknowns: float) -> Array:
    """The variance t that a fit leaves in one real part of each field a·z.

    For rows in general position, an equation of information I has the leverage tI / (1 + tI),
    and the leverages add up to the number of unknowns.
    """
    t = unknowns / (information.sum(axis=1, dtype=float) + TINY)
    for _ in range(30):
        free = 1 / (1 + t[:, None].astype(information.dtype) * information)
        short = unknowns - (information.shape[1] - free.sum(axis=1))
        step = short / (np.vecdot(information * free, free) + 1e-30)
        t = np.minimum(t + np.maximum(step, 0), 1e15)
        if not (step > 0.1 * t).any():
            break
    return t
