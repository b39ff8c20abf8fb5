"""The far field of a small object, and its intensity in partly coherent light."""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, abs2
from phaseless.runtime.fourier import transform


def far_field(waves: Array, shape: Shape) -> Array:
    """Return the unitary transform of the last axes, padded to `shape`. May overwrite the waves."""
    for axis in range(-len(shape), 0):  # one at a time, which skips the lines of only zeros
        waves = transform(waves, [axis], sizes=[shape[axis]])
    return waves


def near_field(waves: Array, box: Shape) -> Array:
    """Return the adjoint of `far_field`. May overwrite the waves."""
    for axis in reversed(range(-len(box), 0)):
        kept: Any = ..., *map(slice, box[axis:])
        waves = transform(waves, [axis], inverse=True)[kept]
    return waves


def plane_wave(frequencies: Array, places: list[Array], dtype: Any = complex) -> Array:
    """Return exp(2πi f·r) on the grid that has these places along its axes."""
    lines = (np.exp(2j * np.pi * f * r) for f, r in zip(frequencies, places, strict=True))
    return reduce(np.multiply.outer, [line.astype(dtype) for line in lines])


def partly_coherent(
    x: Array, shape: Shape, origin: Array, variance: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """Return the pattern of x under a Gaussian blur, and its pullback.

    Zero frequency lies at the pixel `origin`, and the `variance` is in square pixels. The pullback
    takes a gradient in the pattern to those in x and in the variance. The intensity is computed on
    the coarsest grid that holds it, and one matrix for each axis then blurs and resamples it.
    """
    from scipy.fft import next_fast_len

    box = x.shape[-len(shape) :]
    grid = tuple(next_fast_len(2 * side - 1) for side in box)
    field = far_field(x.copy(), grid)
    pattern = coarse = abs2(field)
    kernels, rates = [], []
    for axis, sizes in enumerate(zip(box, grid, shape, origin.tolist(), strict=True), -len(box)):
        decay, to_pattern, to_grid, from_grid = _lags(*sizes)
        kernel = (to_pattern * np.exp(decay * variance[axis])) @ from_grid
        kernels.append(kernel.astype(coarse.dtype))
        rates.append((to_grid * decay @ from_grid).astype(coarse.dtype))
        pattern = _along(kernels[axis + len(box)], pattern, axis)

    def pullback(slope: Array) -> tuple[Array, Array]:
        for axis in reversed(range(-len(box), 0)):
            slope = _along(kernels[axis].T, slope, axis)
        widening = [np.vdot(slope, _along(rates[k], coarse, k)) for k in range(-len(box), 0)]
        return 2 * near_field(field * slope, box), np.array(widening)

    return np.maximum(pattern, 0, out=pattern), pullback


@lru_cache(6)
def _lags(side: int, coarse: int, fine: int, origin: float) -> tuple[Array, Array, Array, Array]:
    """Return how fast each lag of the autocorrelation decays, and three real Fourier matrices."""
    lags = np.arange(1 - side, side)

    def waves(frequencies: Array) -> Array:  # Hartley's kernel
        return 2**0.5 * np.cos(2 * np.pi * np.outer(frequencies, lags) - np.pi / 4)

    to_grid = waves(np.arange(coarse) / coarse)
    to_pattern = waves((np.arange(fine) - origin) / fine) * (coarse / fine)
    return -2 * (np.pi * lags / fine) ** 2, to_pattern, to_grid, to_grid.T / coarse


def _along(matrix: Array, values: Array, axis: int) -> Array:
    """Apply a matrix along an axis, which counts from the end."""
    shape = [*values.shape]
    lines = values.reshape(-1, shape[axis], prod(shape[axis:]) // shape[axis])
    shape[axis] = len(matrix)
    return (lines[..., 0] @ matrix.T if axis == -1 else matrix @ lines).reshape(shape)
