"""A result's resolution, from two solves on independent halves of its data."""

import warnings
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, fixed_rng, gaussian
from phaseless.data.counts import count_size
from phaseless.diagnostics.rings import Resolution, resolution_of, ring_numbers
from phaseless.errors import ConvergenceWarning, InputError
from phaseless.result import Result
from phaseless.solve import solve

_COUNTED = 1.5  # a count is one photon if the noise is below so many of them
_SCRAMBLED = 0.1  # of the power of x, at its finest frequencies; more might lead to another minimum


def find_resolution(result: Result, options: dict[str, Any]) -> Resolution:
    """Split the photons or the noise, which unlike a split of frames keeps the whole geometry."""
    x, model, rng = result.x, result.operator, fixed_rng()
    if x.shape != model.input_shape or np.count_nonzero(np.greater(x.shape, 3)) < 2:
        raise InputError("Only a single picture has a resolution: x must have two or three axes.")
    change, options = _fine_detail(x, rng), options | {"mask": result.used, "saturation": None}
    halves = zip(_halves(result, rng), (x + change, x - change), strict=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pair = [solve(model, y, init=start, **options).x for y, start in halves]
    pair[1] = model.nearest_twin(pair[1], pair[0]).reshape(x.shape)
    passed = np.ones(x.shape, bool)
    if (band := result._solutions.passband) is not None:
        kept = band.expand(band.reduce(gaussian(rng, (1, x.size), complex))).reshape(x.shape)
        passed = abs2(np.fft.fftn(kept, norm="ortho")) > 1e-8
    voxel = getattr(model, "voxel", np.eye(x.ndim) * (model.pixel_size or 1))
    return resolution_of(np.array(pair), result.seen, passed, voxel)


def _halves(result: Result, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return two y with the same mean, whose noises are independent and of twice the variance."""
    y, used = np.where(result.used, result.measured, 0), result.used
    count = count_size(y[used])
    if count and y.min() >= 0 and result.noise.gain < _COUNTED * count > result.noise.read_noise:
        first = 2 * count * rng.binomial(np.rint(y / count).astype(int), 0.5)
        return first, 2 * y - first
    unknowns = np.count_nonzero(result.seen) * (1 + (result.x.dtype.kind == "c"))
    whole = np.sqrt(used.sum() / max(used.sum() - unknowns, used.sum() / 4))
    noise = whole * (y - result.predicted) * rng.choice([-1, 1], y.shape)
    return y + noise, y - noise


def _fine_detail(x: Array, rng: np.random.Generator) -> Array:
    """Return random detail as strong as that of x. Starts x ± this share none of it."""
    spectrum, rings = np.fft.fftn(x), ring_numbers(x.shape, np.eye(x.ndim))
    finer = np.bincount(rings.ravel(), abs2(spectrum).ravel())[::-1].cumsum()[::-1]
    phases = np.sign(np.fft.fftn(gaussian(rng, x.shape, x.dtype)))
    detail = np.fft.ifftn(abs(spectrum) * phases * (finer <= _SCRAMBLED * finer[0])[rings])
    return detail if x.dtype.kind == "c" else detail.real
