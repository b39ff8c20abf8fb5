"""Fourier optics, and checks of a geometry, that the instruments share."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError
from phaseless.operators.functions import as_shape
from phaseless.runtime.fourier import transform


def frequencies(shape: Shape, spacing: float = 1, centred: bool = False) -> list[Array]:
    """A column and a row of spatial frequencies."""
    axes = (np.fft.fftfreq(size, spacing) for size in shape)
    return list(np.ix_(*(np.fft.fftshift(f) if centred else f for f in axes)))


def ramps(shifts: Array, grid: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    """Spectra (len(shifts), ...) that move a picture down and right by so many pixels."""
    down, right = (np.exp(-2j * np.pi * shifts[:, i, None, None] * grid[i]) for i in range(2))
    return down.astype(dtype) * right.astype(dtype)


def unit_phasors(angles: Array) -> Array:
    """Return exp(i · angles). In single precision, this is ten times faster than `exp`."""
    values = np.empty(angles.shape, np.promote_types(angles.dtype, np.complex64))
    values.real, values.imag = np.cos(angles), np.sin(angles)
    return values


def shift_gradient(spectra: Array, back: Array, grid: Sequence[Array]) -> Array:
    """The gradient (frames, 2) in the shifts of `ramps`, from that in the shifted spectra."""
    turning = reduce(np.add, spectra * back.conj()).imag  # over the states
    planes = np.reshape(np.broadcast_arrays(*grid), (2, -1)).astype(turning.dtype)
    return 2 * np.pi * (turning.reshape(len(turning), -1) @ planes.T)


def spread(light: Array) -> Array:
    """The standard deviation of a picture's light along each axis, in pixels."""
    places, shares = np.indices(light.shape).reshape(light.ndim, -1), light.ravel() / light.sum()
    return np.sqrt((places - (places @ shares)[:, None]) ** 2 @ shares)


def is_in_fft_order(pattern: Array, centre: ArrayLike) -> bool:
    """Tell whether a pattern's light lies half a frame away from its stated centre, on all axes."""
    for axis, (size, middle) in enumerate(zip(pattern.shape, np.ravel(centre), strict=True)):
        light = np.maximum(pattern, 0).swapaxes(0, axis).reshape(size, -1).sum(axis=1)
        nearness = np.cos(2 * np.pi * (np.arange(size) - middle) / size)
        if size > 1 and not light @ nearness < -0.5 * light.sum():
            return False
    return True


def frame_shape(shape: Any) -> Shape:
    sizes = as_shape(shape, "shape")
    if len(sizes) != 2:
        raise InputError(f"shape is {shape!r}, but must be the (rows, columns) of one frame.")
    return sizes


def finite(value: ArrayLike, name: str, shape: tuple[int | None, ...]) -> Array:
    """A copy of an array that has this shape, where None stands for any size."""
    array = numeric(value, name)
    fits = array.ndim == len(shape) and all(
        a in (None, b) for a, b in zip(shape, array.shape, strict=True)
    )
    if not fits or not array.size or not np.isfinite(array).all():
        wanted = str(shape).replace("None", "any")
        raise InputError(f"{name} must be finite, of shape {wanted}; it has shape {array.shape}.")
    return array.astype(np.promote_types(array.dtype, float))


def positive(**lengths: Any) -> None:
    for name, value in lengths.items():
        if not finite(value, name, ()).real > 0:
            raise InputError(f"{name} is {value}, but must be positive.")


def defocus_phase(grid: Sequence[Array], wavelength: float) -> Array:
    """Radians for each unit of distance, against the wave along the axis (angular spectrum)."""
    radius = grid[0] ** 2 + grid[1] ** 2
    return -2 * np.pi * radius / (np.sqrt(np.maximum(wavelength**-2 - radius, 0)) + 1 / wavelength)


def fft(values: Array) -> Array:
    return transform(values, (-2, -1))


def ifft(values: Array) -> Array:
    return transform(values, (-2, -1), inverse=True)
