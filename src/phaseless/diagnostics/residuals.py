"""What the residuals of an estimate say of the noise, and of the estimate."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.diagnostics.fit import Fit
from phaseless.losses import Noise
from phaseless.losses.variance import allowed_shapes, best_shape, field_variance
from phaseless.problem import Problem

OUTLIERS_FROM = 2.5  # equations for each unknown; with fewer, any fit can disown its misses
_DARK_FLOOR = 2.5  # a dark field is known no better than to so many times its variance
_WILD = 1e9


@dataclass(frozen=True)
class Assumptions:
    noise: Noise
    fit_background: bool
    tol: float


class Reading(NamedTuple):
    fit: Fit
    weight: Array  # for the intensity loss, scaled to the curvature of the amplitude loss
    wants_background: Array
    scatter: Array  # the misfit that the weighted loss has now


def read_residuals(
    problem: Problem,
    z: Array,
    power: Array,
    assumed: Assumptions,
    background: Array,
    outlier: Array,
    fitted_with: Array | None,
) -> Reading:
    """Fit the noise model at z. `fitted_with` holds the weights behind z; None for amplitudes."""
    k, m = power.shape
    real, noise, unknowns = power.dtype, assumed.noise, problem.unknowns
    pick: Any = slice(None, None, (m // max(2048, (1 << 16) // k)) | 1)

    def column(values: Array) -> Array:
        return values.astype(real)[:, None]

    def total(a: Array, b: Array) -> Array:
        return np.vecdot(a, b).astype(float)

    # Noise belongs to the detector, so it is judged before any scaling of the rows.
    y, mean = np.clip(problem.y, -_WILD, _WILD).astype(real, copy=False), power
    exposure = None if problem.frame.rows is None else (problem.frame.rows**-2.0).astype(real)
    if exposure is not None:
        y, mean = y * exposure, power * exposure
    predicted = mean + column(background) if background.any() else mean
    gap = y - predicted
    squares = gap * gap
    if problem.confidence is not None:
        squares *= problem.confidence
    counted = np.ones_like(y) if problem.weight is None else problem.weight.astype(real)
    if problem.censored is not None:
        counted *= ~problem.censored
    kept = counted * ~outlier if outlier.any() else counted
    count = kept.sum(axis=1, dtype=float)
    spare = np.maximum(count - unknowns, 0.5)

    root = np.sqrt(np.maximum(y, 0))
    miss = np.sqrt(np.maximum(predicted, 0)) - root
    missed, energy = total(miss * kept, miss), total(root * kept, root) + TINY
    spread = energy - total(root, kept) ** 2 / np.maximum(count, 1)
    residual = np.sqrt(missed / energy)

    # The level is what shot noise sees. The constant term covers any flat part of it.
    level = mean
    if problem.pedestal is not None:
        flat = 0 if noise.read_noise == 0 else problem.pedestal.min(axis=1, keepdims=True)
        level = level + np.maximum(problem.pedestal - flat, 0).astype(real)
    if noise.read_noise == 0:
        level = level + column(np.maximum(background, 0))
    blur = missed / spare * np.minimum(unknowns / spare, 1) * problem.parts
    if exposure is not None:
        blur = blur / exposure.mean()
    floor = column(_DARK_FLOOR * blur + 1e-12)
    level = level + (floor if exposure is None else floor * exposure)

    share = kept[:, pick].shape[1] / m
    freedom = kept[:, pick] * column(spare / np.maximum(count, 1))
    if fitted_with is not None:
        pull = 4 * power[:, pick] * fitted_with[:, pick] * kept[:, pick]
        freedom = kept[:, pick] / (1 + column(field_variance(pull, unknowns * share)) * pull)
    allowed = allowed_shapes(noise, problem.unit)
    shape = best_shape(level[:, pick], squares[:, pick] * kept[:, pick], freedom, allowed)
    inverse = column(shape[:, 2]) * level
    inverse += column(shape[:, 1])
    inverse *= level
    inverse += column(shape[:, 0])
    np.reciprocal(inverse, out=inverse)
    squares *= inverse
    scale = total(squares, kept) / spare + TINY

    flagged = np.zeros_like(outlier)
    if noise.outliers is not False:
        # Bernstein's bound: counts have a longer upper tail than their variance says.
        bound = 2 * np.log(m) + 8
        if outlier.any() or (squares.max(axis=1) > bound * scale).any():
            tail = 1 + column(shape[:, 1] / 3) * inverse * np.maximum(gap, 0)
            flagged = (squares > column(bound * scale) * tail) & (counted > 0)
            flagged &= abs(miss) > column(assumed.tol * np.sqrt(energy / np.maximum(count, 1)))
            room = counted.sum(axis=1)
            flagged[(room < OUTLIERS_FROM * unknowns) | (flagged.sum(axis=1) > 0.45 * room)] = False
    sample = np.minimum(squares[:, pick] * kept[:, pick] / column(np.maximum(scale, 1e-37)), 1e4)
    drawn = np.maximum(kept[:, pick].sum(axis=1), 1)
    kurtosis = total(sample, sample) * drawn / (sample.sum(axis=1, dtype=float) ** 2 + TINY)

    lost = outlier.sum(axis=1)
    log_variance = np.log(scale) - total(np.log(inverse[:, pick]), kept[:, pick]) / drawn
    score = count * (log_variance + np.log(2 * np.pi * np.e)) / 2 + lost * np.log(m / (lost + 1))
    if lost.any():
        score += total(np.log(4 * (abs(gap) + 1)), outlier)
    score = score / np.maximum(count + lost, 1) + np.log(problem.unit)

    if problem.confidence is not None:
        inverse *= problem.confidence
    trusted = inverse * (counted * ~flagged if flagged.any() else counted)
    # The score test for a background, of which a change in the scale of x takes up a part.
    tilted = trusted * mean
    evidence = trusted.sum(axis=1, dtype=float)
    evidence -= tilted.sum(axis=1, dtype=float) ** 2 / (total(tilted, mean) + TINY)
    evidence = np.maximum(evidence, TINY)
    estimate = background + total(trusted, gap) / evidence
    bias = 2 * blur + (1.2 * missed / spare if fitted_with is None else 0)
    shown = (abs(estimate) > 3.5 * np.sqrt(scale / evidence) + bias) & assumed.fit_background

    weight = trusted if problem.censored is None else trusted + inverse * problem.censored
    if exposure is not None:
        weight, tilted = weight * exposure**2, tilted * exposure
    curvature = 4 * tilted.sum(axis=1, dtype=float) / np.maximum(count, 1) + 1e-30
    information = 4 * tilted[:, pick] / column(curvature)
    variance = field_variance(information, unknowns * share) * scale / curvature
    error = np.sqrt(problem.parts * variance) / (norms(z) + TINY)

    fit = Fit(
        z=z,
        residual=residual,
        error=np.where(count > unknowns, error, np.inf),
        spare=count - unknowns - (background != 0),
        explained=1 - missed / spare / (spread / np.maximum(count, 1) + TINY),
        score=np.nan_to_num(score, nan=np.inf),
        finished=np.zeros(k, bool),
        exact=np.zeros(k, bool),
        variance=shape * scale[:, None],
        background=background,
        has_background=shown,
        outlier=flagged,
        heavy_tailed=(kurtosis > 3.6 + 15 / np.sqrt(drawn)) | (flagged.sum(axis=1) > m / 200),
        votes=np.ones(k, int),
        rival=np.zeros(k, bool),
    )
    scatter = np.sqrt(scale * spare / np.maximum(count, 1) / curvature)
    return Reading(fit, weight / column(curvature), shown, scatter)
