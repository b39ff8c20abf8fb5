"""The half of a Fourier transform that holds all there is to a real x."""

from math import prod

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.operators.base import Operator


class HalfSpectrum(Operator):
    """Of x padded to `shape`, and weighted so that its mean intensity is the whole spectrum's.

    It is linear only over the reals.
    """

    def __init__(self, shape: Shape, object_shape: Shape, centered: bool) -> None:
        self.whole, self.input_shape, self.centered = shape, object_shape, centered
        self.output_shape, self.dtype = (*shape[:-1], shape[-1] // 2 + 1), np.dtype(np.complex64)
        self._axes = tuple(range(-len(shape), 0))
        # Zero and the highest frequency are their own mirror images.
        copies = np.where(2 * np.arange(self.output_shape[-1]) % shape[-1], 2, 1)
        weights = np.sqrt(copies * self.shape[0] / prod(shape))
        self._weights, self._shares = (w.astype(np.float32) for w in (weights, weights / copies))

    def forward_block(self, z: Array, rows: slice) -> Array:
        from scipy.fft import fft, rfft

        waves = rfft(z.real.reshape(-1, *self.input_shape), self.whole[-1], norm="ortho")
        waves *= self._weights
        for axis in self._axes[:-1]:
            waves = fft(waves, self.whole[axis], axis, "ortho", overwrite_x=True)
        return waves.reshape(len(z), -1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        from scipy.fft import ifft, irfft

        waves = u.reshape(-1, *self.output_shape)
        for axis in self._axes[:-1]:
            waves = ifft(waves, None, axis, "ortho", overwrite_x=True)
            waves = waves[(..., slice(self.input_shape[axis]), *[slice(None)] * (-1 - axis))]
        x = irfft(waves * self._shares, self.whole[-1], norm="ortho")[..., : self.input_shape[-1]]
        out += x.reshape(out.shape)

    def fold(self, y: Array, weight: Array) -> tuple[Array, Array]:
        """The mean of each measured intensity and its mirror image; and where there is one."""

        def paired(values: Array) -> Array:
            values = values.reshape(-1, *self.whole)
            values = np.fft.ifftshift(values, self._axes) if self.centered else values
            mirrored = np.roll(np.flip(values, self._axes), 1, self._axes)
            return (values + mirrored)[..., : self.output_shape[-1]]

        counts = paired(weight)
        folded = paired(y * weight) / np.maximum(counts, 1) * self._weights**2
        return folded.reshape(len(y), -1), counts.reshape(len(y), -1) > 0
