"""A search that a large share of junk in y cannot lead astray."""

from dataclasses import replace
from functools import partial

import numpy as np

from phaseless import losses
from phaseless.arrays import Array, norms
from phaseless.initializers import Start
from phaseless.losses.least_squares import amplitudes_of
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.refinement import Descent
from phaseless.problem import Problem

_ROUNDS, _STEPS = 40, 4


def quantile(problem: Problem, values: Array, share: Array | float) -> Array:
    """Of each system's used entries, from a sample where they are many."""
    stride = (problem.m >> 16) | 1
    values = values[:, ::stride]
    if problem.weight is not None:
        values = np.where(problem.weight[:, ::stride], values, np.inf)
    rank = np.maximum(np.isfinite(values).sum(axis=1) - 1, 0) * share
    found = np.sort(values, axis=1)[np.arange(len(values)), rank.astype(int)]
    return np.where(np.isfinite(found), found, 0).astype(float)


def robust_search(
    problem: Problem, start: Start, brightest: float, rng: np.random.Generator
) -> tuple[Descent, Array]:
    """Minimise a Cauchy loss of amplitudes whose width follows the residual down.

    The start ignores the entries above the quantile `brightest`: junk is rarely dark.
    Returns the estimate, and the entries that it disowns.
    """
    # A Gaussian field of one part has a median intensity of 0.455, one of two parts 0.693.
    level = quantile(problem, problem.y, brightest / 2) / (0.455 if problem.parts == 1 else 0.693)
    level = np.where(level > 0, level, 1)
    scaled = problem.in_units_of(level)
    scaled = replace(scaled, y=np.clip(scaled.y, 0, 1e6))
    used = np.ones_like(scaled.y, np.float32) if problem.weight is None else problem.weight
    cut = np.minimum(quantile(scaled, scaled.y, brightest), 12 if problem.parts == 1 else 8)
    likely, back = replace(scaled, weight=used * (scaled.y <= cut[:, None])).normalised()
    z = start(likely, rng) * back
    z = iterate(LBFGS(), replace(scaled, weight=likely.weight), z, np.zeros(len(z)), 8)["z"]

    target, goal = amplitudes_of(scaled), np.full(len(z), 1e-4)
    fitted = np.minimum(problem.unknowns / np.maximum(problem.used, 1), 0.4)
    narrowest, patience = np.full(len(z), np.inf), np.zeros(len(z))
    for _ in range(_ROUNDS):
        gap = abs(np.sqrt(scaled.power(z)) - target)
        # The quantile lies above the share of equations that any z can meet.
        width = quantile(scaled, gap, fitted + 0.35 * (1 - fitted)) + 1e-30
        patience = np.where(width < 0.97 * narrowest, 0, patience + 1)
        narrowest = np.minimum(narrowest, width)
        if ((patience > 5) | (width < 1e-3)).all():
            break
        weight = used / (1 + np.minimum(gap / (1.5 * width[:, None]), 1e9) ** 2)
        method = LBFGS(partial(losses.amplitude, weight=weight))
        z = iterate(method, scaled, z, goal, _STEPS)["z"]
    outlier = (gap > 7 * width[:, None]) & (used > 0)
    z = z * np.sqrt(level)[:, None, None]
    zeros = np.zeros(len(z))
    return Descent(z, width, zeros, zeros, np.isfinite(norms(z))), outlier
