"""The law of the noise, from a sample of the residuals of an estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, each
from phaseless.likelihoods import Likelihood, Noise
from phaseless.likelihoods.variance import allowed_shapes, best_shapes, field_variance
from phaseless.problems.linear import Problem

OUTLIERS_FROM = 2.5  # equations for each unknown; with fewer, any fit can disown its misses
_DARK_FLOOR = 2.5  # a dark field is known no better than to so many times its variance
_WILD = 1e9  # keeps squares within single precision


@dataclass(frozen=True)
class Assumptions:
    noise: Noise
    fit_background: bool
    tol: float
    likelihood: Likelihood | None = None
    """Stated by the user, and maximised last."""
    instrument: bool = False
    """A is ill-conditioned, and on real data so imperfect that the residual is mostly no noise."""
    nonnegative: bool = False
    """Each entry of z stands for one of x, and must not be negative."""


class Estimate(NamedTuple):
    z: Array
    background: Array
    outlier: Array
    fitted_with: Array | None = None  # weights of the intensity loss; None for amplitudes
    unknowns: float | None = None  # as many as a prior has left free, if there is one


def total(a: Array, b: Array | None = None) -> Array:
    return (a.sum(axis=1) if b is None else np.vecdot(a, b)).astype(float)


class Strip:
    """Some columns of y and of the model, as the detector saw them, before rows were scaled."""

    def __init__(self, problem: Problem, at: Estimate, power: Array, columns: slice) -> None:
        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[..., columns].astype(power.dtype)

        self.background, self.outlier = at.background, at.outlier[:, columns]
        self.power = self.mean = power[:, columns]
        self.y = np.clip(problem.y[:, columns], -_WILD, _WILD).astype(power.dtype, copy=False)
        self.pedestal, self.confidence = cut(problem.pedestal), cut(problem.confidence)
        self.censored, rows = cut(problem.censored), cut(problem.A.rows)
        self.exposure = 1 if rows is None else rows**-2
        if rows is not None:
            self.y, self.mean = self.y * self.exposure, self.power * self.exposure
        self.predicted = self.mean + each(at.background, power)
        self.gap = self.y - self.predicted
        self.squares = self.gap**2 * (1 if self.confidence is None else self.confidence)
        used = cut(problem.weight)
        self.counted = np.ones_like(self.y) if used is None else used
        if self.censored is not None:
            self.counted *= 1 - self.censored
        self.kept = self.counted * ~self.outlier
        self.root = np.sqrt(np.maximum(self.y, 0))
        self.miss = np.sqrt(np.maximum(self.predicted, 0)) - self.root

    @cached_property
    def count(self) -> Array:
        return total(self.kept)


@dataclass
class Law:
    """The variance of y is scale · (shape₀ + shape₁ · level + shape₂ · level²)."""

    lift: Array  # what shot noise sees, beyond the signal and the pedestal
    floor: Array
    shape: Array
    scale: Array
    weighting: Array  # the shape that sets the weights
    outlier_bound: Array  # for a squared residual, in units of the shape
    curvature: Array
    is_closed: bool = False  # only outliers that showed under a stronger prior still count

    def level(self, strip: Strip) -> Array:
        level = strip.mean + each(self.floor, strip.y) * strip.exposure
        if strip.pedestal is None and not self.lift.any():
            return level
        light = each(self.lift, level) + (0 if strip.pedestal is None else strip.pedestal)
        return level + np.maximum(light, 0)

    def inverse(self, shape: Array, strip: Strip) -> Array:
        level, (constant, linear, quadratic) = self.level(strip), shape.T
        slope = each(linear, level) + (each(quadratic, level) * level if quadratic.any() else 0)
        return 1 / (each(constant, level) + slope * level)

    def outliers(self, strip: Strip, inverse: Array, tol: float) -> Array:
        bound = each(self.outlier_bound, inverse)
        beyond = strip.squares * inverse > bound
        if self.is_closed:
            beyond &= strip.outlier
        if beyond.any():
            # Bernstein's bound: counts have a longer upper tail than their variance says.
            tail = 1 + each(self.shape[:, 1] / 3, inverse) * inverse * np.maximum(strip.gap, 0)
            beyond &= (strip.squares * inverse > bound * tail) & (
                strip.miss**2 > (30 * tol) ** 2 * strip.exposure
            )
            clipped = False if strip.censored is None else (strip.censored > 0) & (strip.gap > 0)
            beyond &= (strip.counted > 0) | clipped
        return beyond


def find_law(
    problem: Problem, sample: Strip, pull: Array | None, assumed: Assumptions, free: float | None
) -> Law:
    """Fit the law. `free` counts the unknowns that a prior has left, if there is one."""
    noise, kept, zeros = assumed.noise, sample.kept, np.zeros(len(sample.y))
    unknowns = (free or problem.unknowns) * sample.y.shape[1] / problem.m
    freedom = np.maximum(sample.count - unknowns, 0.5)
    blur = total(sample.miss * kept, sample.miss) / freedom * np.minimum(unknowns / freedom, 1)
    floor = _DARK_FLOOR * problem.parts * blur / np.mean(sample.exposure) + 1e-12
    # Unless it is ruled out, the constant term covers the shot noise of any flat light.
    lift = sample.background
    if noise.read_noise != 0:
        lift = zeros if sample.pedestal is None else -sample.pedestal.min(axis=1)
    law = Law(lift, floor, zeros, zeros, zeros, zeros + np.inf, zeros)

    if pull is None:
        shares = kept * each(freedom / np.maximum(sample.count, 1), kept)
    else:
        pull = 4 * sample.power * pull * kept
        shares = kept / (1 + each(field_variance(pull, unknowns), kept) * pull)
    allowed = allowed_shapes(noise, problem.unit)
    law.shape, law.weighting = best_shapes(
        law.level(sample), sample.squares * kept, shares, allowed
    )
    # A quadratic term that nobody stated is mostly an imperfect A. That is no independent noise,
    # and weights made for it would give up the brightest measurements.
    if noise.relative or (law.shape == law.weighting).all():
        law.weighting = law.shape
    inverse = law.inverse(law.shape, sample)
    law.scale = total(sample.squares * inverse, kept) / freedom + TINY
    weight = law.inverse(law.weighting, sample) * kept
    weight *= 1 if sample.confidence is None else sample.confidence
    law.curvature = 4 * total(weight, sample.mean * sample.exposure) / (sample.count + 1) + 1e-30

    if noise.outliers is not False:
        # Outliers inflate a mean square, and so hide. The upper quartile of χ² is at 1.32.
        standard = np.where(kept, sample.squares * inverse, np.inf)
        quartile = np.sort(standard, axis=1)[
            np.arange(len(kept)), (0.75 * sample.count).astype(int)
        ]
        robust = quartile / 1.32 * sample.count / freedom * (1 + 6 / np.sqrt(freedom))
        counts = np.count_nonzero(sample.y, axis=1) < 0.9 * sample.count  # too few to be Gaussian
        scale = np.where(counts, law.scale, np.minimum(law.scale, robust))
        # The more outliers there are, the less surprising a residual need be to count as one.
        rarity = 1 / (sample.outlier.mean(axis=1) + 1 / problem.m)
        law.outlier_bound = np.minimum((2 * np.log(rarity) + 8) * scale, 1e37)
        room = total(sample.counted)
        too_many = law.outliers(sample, inverse, assumed.tol).sum(axis=1) > 0.45 * room
        crowded = room < OUTLIERS_FROM * unknowns
        law.outlier_bound[too_many | (crowded & (free is None))] = np.inf
        law.is_closed = free is not None and bool(crowded.any())
    return law
