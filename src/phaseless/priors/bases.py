"""Orthonormal bases in which x may be sparse."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError, choose
from phaseless.operators.coordinates import Transform


def as_transform(basis: str | ArrayLike, shape: Shape) -> Transform:
    if not isinstance(basis, str):
        return _Matrix(numeric(basis, "basis"), int(np.prod(shape)))
    return _Cosine(shape) if basis == "dct" else _Wavelets(basis, shape)


@dataclass(frozen=True)
class _Cosine:
    shape: Shape

    def forward(self, x: Array) -> Array:
        from scipy.fft import dctn

        return dctn(x.reshape(-1, *self.shape), s=self.shape, norm="ortho").reshape(x.shape)

    def inverse(self, c: Array) -> Array:
        from scipy.fft import idctn

        return idctn(c.reshape(-1, *self.shape), s=self.shape, norm="ortho").reshape(c.shape)


class _Wavelets:
    """Periodic, with as many levels as the sizes can be halved."""

    def __init__(self, name: str, shape: Shape) -> None:
        import pywt

        known = [w for family in ("haar", "db", "sym", "coif") for w in pywt.wavelist(family)]
        choose("basis", name, dict.fromkeys(["dct", *known]))
        halvings = min((size & -size).bit_length() - 1 for size in shape)
        self.levels = min(halvings, pywt.dwtn_max_level(shape, name))
        if not self.levels:
            raise InputError(
                f"x has shape {shape}, but the wavelet {name} needs even sizes of twice its own "
                "length or more. Use basis='dct', or a shorter wavelet."
            )
        self.name, self.shape, self.axes = name, shape, tuple(range(-len(shape), 0))

    def _packed(self, x: Array) -> tuple[Array, object]:
        import pywt

        bands = pywt.wavedecn(
            x.reshape(-1, *self.shape), self.name, "periodization", self.levels, self.axes
        )
        return pywt.coeffs_to_array(bands, axes=self.axes)

    def forward(self, x: Array) -> Array:
        return self._packed(x)[0].reshape(x.shape)

    def inverse(self, c: Array) -> Array:
        import pywt

        places = self._packed(c.reshape(-1, *self.shape)[:1])[1]
        signals = [
            pywt.waverecn(pywt.array_to_coeffs(one, places), self.name, "periodization", self.axes)
            for one in c.reshape(-1, 1, *self.shape)
        ]
        return np.reshape(signals, c.shape)


class _Matrix:
    def __init__(self, columns: Array, n: int) -> None:
        probe = np.cos(np.arange(n) ** 2)
        fits = columns.shape == (n, n) and columns.dtype.kind != "c"
        if not fits or not np.allclose(probe @ columns.T @ columns, probe, atol=1e-4):
            raise InputError(
                f"basis must be a real {n} × {n} matrix with orthonormal columns. For another "
                "dictionary D, solve with A @ D, and multiply the result by D."
            )
        self.columns = columns

    def forward(self, x: Array) -> Array:
        return (x @ self.columns).astype(x.dtype, copy=False)

    def inverse(self, c: Array) -> Array:
        return (c @ self.columns.T).astype(c.dtype, copy=False)
