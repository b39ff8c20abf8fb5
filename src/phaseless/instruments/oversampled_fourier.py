"""The far field of an isolated object: coherent diffraction imaging."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from phaseless.arrays import Array, Shape, cast, conj, dtype_of, namespace
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.half_spectrum import HalfSpectrum
from phaseless.instruments.optics import is_in_fft_order
from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import centring_ramp
from phaseless.operators.functions import as_shape
from phaseless.runtime.devices import held
from phaseless.runtime.fourier import transform


class OversampledFourier(Operator):
    """The unitary Fourier transform of x, padded with zeros to `shape`, in 1 to 3 dimensions.

    `shape` is that of the pattern, and `object_shape` that of x: by default half as large along
    each axis. With `centered`, zero frequency lies mid-pattern, where `fftshift` puts it.
    """

    diagonal_gram = True
    rugged = True
    has_twins = True
    portable = True
    advice = "Give a tighter support, or domain='nonnegative' if x is a density."

    def __init__(
        self, shape: int | Shape, object_shape: int | Shape | None = None, centered: bool = True
    ) -> None:
        self.output_shape = shape = as_shape(shape, "shape")
        half = tuple((size + 1) // 2 for size in shape)
        self.input_shape = half if object_shape is None else as_shape(object_shape, "object_shape")
        if not len(self.input_shape) == len(shape) <= 3 or np.less(shape, self.input_shape).any():
            raise InputError(
                f"An object of shape {self.input_shape} does not lie within a pattern of shape "
                f"{shape}. Both need the same 1, 2 or 3 axes."
            )
        self.dtype, self.centered = np.dtype(complex), centered
        self._box = tuple(slice(size) for size in self.input_shape)
        self._ramp = centring_ramp(shape)[self._box] if centered else np.ones(1, complex)
        self._axes = tuple(range(-len(shape), 0))
        # An object as large as the pattern leaves it to a support to do the oversampling.
        if self.input_shape != shape and self.shape[0] < 2 * self.shape[1] - 1:
            warn_undersampled("the pattern has fewer than two pixels for each of the object")

    def forward_block(self, z: Array, rows: slice) -> Array:
        xp = namespace(z)
        waves = xp.reshape(z, (-1, *self.input_shape)) * cast(held(self._ramp, z), dtype_of(z))
        for axis in self._axes:  # one at a time, which skips the lines that hold only zeros
            waves = transform(waves, [axis], sizes=[self.output_shape[axis]])
        return xp.reshape(waves, (z.shape[0], -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        xp = namespace(u)
        waves = xp.reshape(u, (-1, *self.output_shape))
        for axis in reversed(self._axes):
            kept: Any = ..., *self._box[axis:]
            waves = transform(waves, [axis], inverse=True)[kept]
        out += xp.reshape(waves * conj(cast(held(self._ramp, u), dtype_of(u))), out.shape)

    @cached_property
    def row_energy(self) -> Array:
        return np.array([self.shape[1] / self.shape[0]])

    def column_energy(self, weight: Array) -> Array:
        return np.full(self.shape[1], weight.mean())

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        twin = copy(self)
        twin.dtype = twin.working_dtype = np.dtype(np.complex64)
        twin._ramp = self._ramp.astype(np.complex64)
        return twin, np.ones(1)

    def restricted(self, rows: Array) -> Self:
        return self

    def on_pattern(self, real: bool) -> tuple[Operator | None, Shape | None]:
        half = HalfSpectrum(self.output_shape, self.input_shape, self.centered) if real else None
        return half, (half or self).output_shape

    def is_unique(self) -> bool:
        """In one dimension, each zero of the z-transform can be mirrored without a trace."""
        return sum(size > 1 for size in self.input_shape) > 1

    def misreading(self, y: Array) -> str | None:
        if not is_in_fft_order(y, np.array(y.shape) // 2 * self.centered):
            return None
        place = "corner" if self.centered else "middle"
        return f"zero frequency is in the {place} of the pattern: pass centered={not self.centered}"

    def conjugated(self, y: Array) -> Array:
        offsets = [1 - size % 2 if self.centered else 1 for size in self.output_shape]
        return np.roll(np.flip(y, self._axes), offsets, self._axes)

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        from scipy.fft import fftn, ifftn

        for twin in (x, np.flip(x).conj()):
            overlap = abs(ifftn(fftn(near) * fftn(twin).conj()))
            yield np.roll(twin, np.unravel_index(overlap.argmax(), x.shape), self._axes)

    def autocorrelation(self, y: Array) -> Array:
        """The autocorrelation, which holds a copy of the object, about the middle of the box."""
        from scipy.fft import ifftn

        middle = [size // 2 for size in self.input_shape]
        return np.roll(abs(ifftn(y)), middle, self._axes)[self._box]
