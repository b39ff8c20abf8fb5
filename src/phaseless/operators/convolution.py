"""A signal behind known filters."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, cast, copy_of, dtype_of, numeric, real
from phaseless.errors import InputError, warn_undersampled
from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import CodedDiffraction
from phaseless.operators.coordinates import Fourier


class Convolution(Operator):
    """Frame l is the circular convolution of x with `kernels[l]`, in 1, 2 or 3 dimensions.

    That is coded diffraction of the spectrum of x, which is how it is solved.
    """

    threaded = True
    portable = True
    diagonal_gram = True

    def __init__(self, kernels: ArrayLike) -> None:
        from scipy.fft import fftn

        kernels = numeric(kernels, "kernels")
        if not 2 <= kernels.ndim <= 4 or not kernels.size or not np.isfinite(kernels).all():
            raise InputError(
                f"kernels has shape {kernels.shape}, but must be finite and (number of kernels, "
                "*shape of x), for x of 1, 2 or 3 dimensions. Pad shorter kernels with zeros."
            )
        self._on_spectrum = CodedDiffraction(fftn(kernels, axes=range(1, kernels.ndim)))
        self._on_spectrum.inverse = True
        self._fourier, self._real = Fourier(kernels.shape[1:]), not kernels.imag.any()
        self.input_shape, self.output_shape = kernels.shape[1:], kernels.shape
        self.dtype = (
            np.finfo(self._on_spectrum.dtype).dtype if self._real else self._on_spectrum.dtype
        )
        # Real kernels cannot tell x from its conjugate, which only a real operator declares.
        self.diagonal_gram = not self._real
        passed = abs(self._on_spectrum.masks) > 1e-8 * abs(self._on_spectrum.masks).max()
        if passed.sum() < 2 * passed.any(axis=0).sum():
            warn_undersampled("the kernels pass each frequency less than twice; add a kernel")

    def in_own_basis(self) -> tuple[Operator, Fourier | None]:
        return (self, None) if self._real else (self._on_spectrum, self._fourier)

    @cached_property
    def row_energy(self) -> Array:
        return self._on_spectrum.row_energy

    def column_energy(self, weight: Array) -> Array:
        shares = self.per_row(weight).reshape(len(self.row_energy), -1).mean(axis=1)
        return np.full(self.shape[1], shares @ self.row_energy)

    def is_generic(self) -> bool:
        return not self._real and self._on_spectrum.is_generic()

    def forward_block(self, z: Array, rows: slice) -> Array:
        u = self._on_spectrum.apply(self._fourier.forward(z))
        return copy_of(real(u)) if self._real else u

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        u = cast(u, np.promote_types(dtype_of(u), np.complex64))
        g = self._fourier.inverse(self._on_spectrum.apply_adjoint(u))
        out += real(g) if self._real else g
