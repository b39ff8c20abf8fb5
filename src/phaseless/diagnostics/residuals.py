"""What the residuals of an estimate say of the noise, and of the estimate.

A sample of them gives the law of the noise. One more look at them all, in strips that stay in
cache, gives the weights, the outliers and the sums.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, each, norms
from phaseless.backends.threads import for_each, split_evenly
from phaseless.diagnostics.fit import Fit
from phaseless.losses import Noise
from phaseless.losses.variance import allowed_shapes, best_shapes, field_variance
from phaseless.problem import Problem

OUTLIERS_FROM = 2.5  # equations for each unknown; with fewer, any fit can disown its misses
_DARK_FLOOR = 2.5  # a dark field is known no better than to so many times its variance
_WILD = 1e9  # keeps squares within single precision
_STRIP = 1 << 16


@dataclass(frozen=True)
class Assumptions:
    noise: Noise
    fit_background: bool
    tol: float
    instrument: bool = False
    """A is ill-conditioned, and on real data so imperfect that the residual is mostly no noise."""


class Estimate(NamedTuple):
    z: Array
    background: Array
    outlier: Array
    fitted_with: Array | None = None  # weights of the intensity loss; None for amplitudes


class Reading(NamedTuple):
    fit: Fit
    weight: Array  # for the intensity loss, scaled to the curvature of the amplitude loss
    scatter: Array  # the misfit that this loss has now


def _total(a: Array, b: Array | None = None) -> Array:
    return (a.sum(axis=1) if b is None else np.vecdot(a, b)).astype(float)


class _Strip:
    """Some columns of y and of the model, as the detector saw them, before rows were scaled."""

    def __init__(self, problem: Problem, at: Estimate, power: Array, columns: slice) -> None:
        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[..., columns].astype(power.dtype)

        self.background, self.outlier = at.background, at.outlier[:, columns]
        self.power = self.mean = power[:, columns]
        self.y = np.clip(problem.y[:, columns], -_WILD, _WILD).astype(power.dtype, copy=False)
        self.pedestal, self.confidence = cut(problem.pedestal), cut(problem.confidence)
        self.censored, rows = cut(problem.censored), cut(problem.frame.rows)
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
        return _total(self.kept)


@dataclass
class _Law:
    """The variance of y is scale · (shape₀ + shape₁ · level + shape₂ · level²)."""

    lift: Array  # what shot noise sees, beyond the signal and the pedestal
    floor: Array
    shape: Array
    scale: Array
    weighting: Array  # the shape that sets the weights
    outlier_bound: Array  # for a squared residual, in units of the shape
    curvature: Array

    def level(self, strip: _Strip) -> Array:
        level = strip.mean + each(self.floor, strip.y) * strip.exposure
        if strip.pedestal is None and not self.lift.any():
            return level
        light = each(self.lift, level) + (0 if strip.pedestal is None else strip.pedestal)
        return level + np.maximum(light, 0)

    def inverse(self, shape: Array, strip: _Strip) -> Array:
        level, (constant, linear, quadratic) = self.level(strip), shape.T
        slope = each(linear, level) + (each(quadratic, level) * level if quadratic.any() else 0)
        return 1 / (each(constant, level) + slope * level)

    def outliers(self, strip: _Strip, inverse: Array, tol: float) -> Array:
        bound = each(self.outlier_bound, inverse)
        beyond = strip.squares * inverse > bound
        if beyond.any():
            # Bernstein's bound: counts have a longer upper tail than their variance says.
            tail = 1 + each(self.shape[:, 1] / 3, inverse) * inverse * np.maximum(strip.gap, 0)
            beyond &= (strip.squares * inverse > bound * tail) & (
                strip.miss**2 > (30 * tol) ** 2 * strip.exposure
            )
            clipped = False if strip.censored is None else (strip.censored > 0) & (strip.gap > 0)
            beyond &= (strip.counted > 0) | clipped
        return beyond


def _find_law(problem: Problem, sample: _Strip, pull: Array | None, assumed: Assumptions) -> _Law:
    noise, kept, zeros = assumed.noise, sample.kept, np.zeros(len(sample.y))
    unknowns = problem.unknowns * sample.y.shape[1] / problem.m
    spare = np.maximum(sample.count - unknowns, 0.5)
    blur = _total(sample.miss * kept, sample.miss) / spare * np.minimum(unknowns / spare, 1)
    floor = _DARK_FLOOR * problem.parts * blur / np.mean(sample.exposure) + 1e-12
    # Unless it is ruled out, the constant term covers the shot noise of any flat light.
    lift = sample.background
    if noise.read_noise != 0:
        lift = zeros if sample.pedestal is None else -sample.pedestal.min(axis=1)
    law = _Law(lift, floor, zeros, zeros, zeros, zeros + np.inf, zeros)

    if pull is None:
        freedom = kept * each(spare / np.maximum(sample.count, 1), kept)
    else:
        pull = 4 * sample.power * pull * kept
        freedom = kept / (1 + each(field_variance(pull, unknowns), kept) * pull)
    allowed = allowed_shapes(noise, problem.unit)
    law.shape, law.weighting = best_shapes(
        law.level(sample), sample.squares * kept, freedom, allowed
    )
    # A quadratic term that nobody stated is mostly an imperfect A. That is no independent noise,
    # and weights made for it would give up the brightest measurements.
    if noise.relative or (law.shape == law.weighting).all():
        law.weighting = law.shape
    inverse = law.inverse(law.shape, sample)
    law.scale = _total(sample.squares * inverse, kept) / spare + TINY
    weight = law.inverse(law.weighting, sample) * kept
    weight *= 1 if sample.confidence is None else sample.confidence
    law.curvature = 4 * _total(weight, sample.mean * sample.exposure) / (sample.count + 1) + 1e-30

    if noise.outliers is not False:
        # Junk inflates a mean square, and so hides. The upper quartile of χ² is at 1.32.
        standard = np.where(kept, sample.squares * inverse, np.inf)
        quartile = np.sort(standard, axis=1)[
            np.arange(len(kept)), (0.75 * sample.count).astype(int)
        ]
        robust = quartile / 1.32 * sample.count / spare * (1 + 6 / np.sqrt(spare))
        counts = np.count_nonzero(sample.y, axis=1) < 0.9 * sample.count  # too few to be Gaussian
        scale = np.where(counts, law.scale, np.minimum(law.scale, robust))
        # The more junk there is, the less surprise a residual needs to be more of it.
        rarity = 1 / (sample.outlier.mean(axis=1) + 1 / problem.m)
        law.outlier_bound = np.minimum((2 * np.log(rarity) + 8) * scale, 1e37)
        room = _total(sample.counted)
        too_many = law.outliers(sample, inverse, assumed.tol).sum(axis=1) > 0.45 * room
        law.outlier_bound[too_many | (room < OUTLIERS_FROM * unknowns)] = np.inf
    return law


def read_residuals(problem: Problem, at: Estimate, power: Array, assumed: Assumptions) -> Reading:
    """Fit the noise model to the intensities `power` of an estimate."""
    k, m = power.shape
    pick = slice(None, None, (m // max(2048, (1 << 16) // k)) | 1)
    sample = _Strip(problem, at, power, pick)
    pull = None if at.fitted_with is None else at.fitted_with[:, pick]
    law = _find_law(problem, sample, pull, assumed)
    weight, outlier = np.empty((k, m), np.float32), np.empty((k, m), bool)

    def tally(columns: slice) -> list[Array]:
        whole = pick.step == 1 and columns.stop - columns.start == m
        strip = sample if whole else _Strip(problem, at, power, columns)
        inverse, kept = law.inverse(law.shape, strip), strip.kept
        flagged = outlier[:, columns] = law.outliers(strip, inverse, assumed.tol)
        squares = weighted = _total(strip.squares * inverse, kept)
        if law.weighting is not law.shape:
            inverse = law.inverse(law.weighting, strip)
            weighted = _total(strip.squares * inverse, kept)
        if strip.confidence is not None:
            inverse *= strip.confidence
        trusted = inverse * strip.counted * ~flagged
        active = trusted
        if strip.censored is not None:
            active = trusted + inverse * strip.censored * ~flagged
        weight[:, columns] = active * (strip.exposure**2 / each(law.curvature, active))
        tilted, root = trusted * strip.mean, strip.root * kept
        junk = np.zeros(k)
        if strip.outlier.any():
            junk = _total(np.log(4 * (abs(strip.gap) + 1)), strip.outlier)
        return [
            *(strip.count, squares, weighted, _total(strip.miss * kept, strip.miss), junk),
            *(_total(root, root), _total(root), _total(trusted), _total(trusted, strip.gap)),
            *(_total(tilted), _total(tilted, strip.mean)),
        ]

    sums = np.sum(for_each(tally, split_evenly(m, k * m // _STRIP)), axis=0)
    count, squares, weighted, missed, junk, energy, roots, trust, leaning, tilt, tilt_squared = sums
    spare, some = np.maximum(count - problem.unknowns, 0.5), np.maximum(count, 1)
    scale, unit_variance = squares / spare + TINY, weighted / spare + TINY

    # The score test for a background, of which a change in the scale of x takes up a part.
    evidence = np.maximum(trust - tilt**2 / (tilt_squared + TINY), TINY)
    # A fit leaves dark entries too bright by itself, and one of amplitudes leaves all too dim.
    bias = 0.8 * law.floor + (1.2 * missed / spare if at.fitted_with is None else 0)
    doubt = 3.5 * np.sqrt(unit_variance / evidence) + bias
    shown = abs(at.background + leaning / evidence) > doubt

    information = 4 * sample.power * weight[:, pick] * sample.kept
    variance = field_variance(information, problem.unknowns * information.shape[1] / m)
    error = np.sqrt(problem.parts * variance * unit_variance / law.curvature) / (norms(at.z) + TINY)

    inverse, drawn = law.inverse(law.shape, sample), np.maximum(sample.count, 1)
    entropy = np.log(2 * np.pi * np.e * scale) - _total(np.log(inverse), sample.kept) / drawn
    lost = np.count_nonzero(at.outlier, axis=1) if at.outlier.any() else 0
    score = (count * entropy / 2 + junk + lost * np.log(m / (lost + 1))) / (some + lost)
    standard = sample.squares * inverse * sample.kept / each(np.maximum(law.scale, 1e-37), inverse)
    standard = np.minimum(standard, 1e4)
    kurtosis = _total(standard, standard) * drawn / (_total(standard) ** 2 + TINY)
    flagged = np.count_nonzero(outlier, axis=1) if outlier.any() else 0

    fit = Fit(
        z=at.z,
        residual=np.sqrt(missed / (energy + TINY)),
        error=np.where(count > problem.unknowns, error, np.inf),
        spare=count - problem.unknowns - (at.background != 0),
        explained=np.fmax(
            1 - missed / spare / (energy / some - (roots / some) ** 2 + TINY),
            _explained_beyond_shot_noise(sample, count / spare),
        ),
        score=np.nan_to_num(score + np.log(problem.unit), nan=np.inf),
        finished=np.zeros(k, bool),
        exact=np.zeros(k, bool),
        variance=law.shape * scale[:, None],
        floor=law.floor,
        background=at.background,
        has_background=shown & assumed.fit_background,
        outlier=outlier,
        heavy_tailed=(kurtosis > 3.6 + 15 / np.sqrt(drawn)) | (flagged > m / 200),
        misshapen=_is_misshapen(sample),
        votes=np.ones(k, int),
        rival=np.zeros(k, bool),
    )
    return Reading(fit, weight, np.sqrt(weighted / some / law.curvature))


def _explained_beyond_shot_noise(sample: _Strip, adjustment: Array) -> Array | float:
    """With a photon or so an entry, most of the variance of y is none that a fit could explain."""
    y, kept, count = sample.y, sample.kept, sample.count
    if y.all():
        return np.nan
    mean, photon = _total(y, kept) / count, y.min(axis=1, where=y > 0, initial=np.inf)
    shot = photon * mean
    left = _total(sample.gap**2, kept) / count * adjustment - shot
    varied = _total(y * y, kept) / count - mean**2 - shot
    return np.where((photon > 0.1 * mean) & (varied > 0.1 * shot), 1 - left / varied, np.nan)


def _is_misshapen(sample: _Strip) -> Array:
    """A fit that was made for y should follow y far better than it follows y² or √y."""

    def centred(values: Array) -> Array:
        values = (values - each(_total(values, sample.kept) / sample.count, values)) * sample.kept
        return values / each(np.sqrt(_total(values, values)), values)

    model = centred(np.sqrt(np.maximum(sample.predicted, 0)))
    forms = sample.root, sample.root**2, np.sqrt(sample.root)
    own, *others = (1 - _total(model, centred(form)) ** 2 for form in forms)
    return (own > 1e-3) & (np.minimum(*others) < 1.5 * own)
