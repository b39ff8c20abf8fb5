"""A search that a large share of outliers in y cannot lead astray."""

from dataclasses import replace
from functools import partial

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import Array, norms
from phaseless.initializers import Start
from phaseless.methods.descent import Descent
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.problems.linear import Problem

_ROUNDS, _STEPS = 40, 4


def robust_search(
    problem: Problem, start: Start, brightest: float, rng: np.random.Generator
) -> tuple[Descent, Array]:
    """Minimise a Cauchy loss of amplitudes whose width follows the residual down.

    The start ignores the entries above the quantile `brightest`: outliers are rarely dark.
    Returns the estimate, and the entries that it disowns.
    """
    level = problem.quantile(problem.y, brightest / 2) / problem.median_intensity
    level = np.where(level > 0, level, 1)
    scaled = problem.in_units_of(level)
    scaled = replace(scaled, y=np.clip(scaled.y, 0, 1e6))
    used = np.ones_like(scaled.y, np.float32) if problem.weight is None else problem.weight
    cut = np.minimum(scaled.quantile(scaled.y, brightest), 12 if problem.parts == 1 else 8)
    likely, back = replace(scaled, weight=used * (scaled.y <= cut[:, None])).normalised()
    z = start(likely, rng) * back
    z = iterate(LBFGS(), replace(scaled, weight=likely.weight), z, np.zeros(len(z)), 8)["z"]

    target, goal = scaled.amplitudes, np.full(len(z), 1e-4)
    fitted = np.minimum(problem.unknowns / np.maximum(problem.used, 1), 0.4)
    narrowest, patience = np.full(len(z), np.inf), np.zeros(len(z))
    for _ in range(_ROUNDS):
        gap = abs(np.sqrt(scaled.power(z)) - target)
        # The quantile lies above the share of equations that any z can meet.
        width = scaled.quantile(gap, fitted + 0.35 * (1 - fitted)) + 1e-30
        patience = np.where(width < 0.97 * narrowest, 0, patience + 1)
        narrowest = np.minimum(narrowest, width)
        if ((patience > 5) | (width < 1e-3)).all():
            break
        weight = used / (1 + np.minimum(gap / (1.5 * width[:, None]), 1e9) ** 2)
        method = LBFGS(partial(likelihoods.amplitude, weight=weight))
        z = iterate(method, scaled, z, goal, _STEPS)["z"]
    outlier = (gap > 7 * width[:, None]) & (used > 0)
    z = z * np.sqrt(level)[:, None, None]
    zeros = np.zeros(len(z))
    return Descent(z, width, zeros, zeros, np.isfinite(norms(z)), zeros), outlier
