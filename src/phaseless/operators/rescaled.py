"""An operator between a scaling of its rows and a change of its unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phaseless.arrays import Array, Shape, flat_real, floating, is_single
from phaseless.backends.pointwise import Pointwise
from phaseless.backends.threads import for_each, split_evenly
from phaseless.operators.base import Operator


@dataclass(frozen=True)
class Diagonal:
    """x[seen] = scale · w, and x is 0 elsewhere."""

    scale: Array  # one value, or one for each seen entry
    seen: Array

    @cached_property
    def width(self) -> int:
        return int(np.count_nonzero(self.seen))

    @cached_property
    def _single(self) -> Array:
        return self.scale.astype(np.float32)

    def _scale_for(self, like: Array) -> Array:
        return self._single if is_single(like.dtype) else self.scale

    def expand(self, w: Array) -> Array:
        if self.width == len(self.seen):
            return w * self._scale_for(w)
        x = np.zeros((*w.shape[:-1], len(self.seen)), w.dtype)
        x[..., self.seen] = w * self._scale_for(w)
        return x

    def _seen_part(self, x: Array) -> Array:
        return x if self.width == len(self.seen) else np.ascontiguousarray(x[..., self.seen])

    def expand_adjoint(self, g: Array) -> Array:
        return self._seen_part(g) * self._scale_for(g)

    def reduce(self, x: Array) -> Array:
        return self._seen_part(x) / self.scale

    @cached_property
    def mean_square(self) -> float:
        """How much `expand` magnifies the energy of a random vector."""
        return float(np.mean(self.scale**2))

    @cached_property
    def isotropic_prior(self) -> tuple[Array, Array | None]:
        """The variances of w, of mean 1, if x is isotropic; and their axes, if not w's own."""
        return self.scale**-2 / np.mean(self.scale**-2), None


@dataclass(frozen=True)
class Fourier:
    """The unitary transform of flat pictures to their spectra."""

    shape: Shape
    centred: bool

    def forward(self, x: Array) -> Array:
        from scipy.fft import fft2, fftshift

        spectra = fft2(x.reshape(-1, *self.shape), norm="ortho")
        return (fftshift(spectra, (1, 2)) if self.centred else spectra).reshape(x.shape)

    def inverse(self, spectra: Array) -> Array:
        from scipy.fft import ifft2, ifftshift

        grid = spectra.reshape(-1, *self.shape)
        return ifft2(ifftshift(grid, (1, 2)) if self.centred else grid, norm="ortho").reshape(
            spectra.shape
        )


@dataclass(frozen=True)
class DiagonalInSpectrum(Diagonal):
    fourier: Fourier

    def expand(self, w: Array) -> Array:
        return self.fourier.inverse(super().expand(w))

    def expand_adjoint(self, g: Array) -> Array:
        return super().expand_adjoint(self.fourier.forward(g))

    def reduce(self, x: Array) -> Array:
        return super().reduce(self.fourier.forward(x))


@dataclass(frozen=True)
class Basis:
    """x = matrix · w."""

    matrix: Array  # (n, width)
    seen: Array
    triangular: bool

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def expand(self, w: Array) -> Array:
        stack = w.reshape(-1, self.width)
        runs = split_evenly(len(stack), 1 + (len(stack) * self.matrix.size > 1 << 24))
        parts = for_each(lambda run: stack[run] @ self.matrix.T, runs)
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(*w.shape[:-1], -1)

    def expand_adjoint(self, g: Array) -> Array:
        return (g.reshape(-1, g.shape[-1]).conj() @ self.matrix).conj().reshape(*g.shape[:-1], -1)

    def reduce(self, x: Array) -> Array:
        from scipy.linalg import lstsq, solve_triangular

        columns = x.reshape(-1, x.shape[-1]).T
        if self.triangular:
            w = solve_triangular(self.matrix, columns, check_finite=False)
        else:
            size = np.linalg.norm(self.matrix, axis=1, keepdims=True) + ~self.seen[:, None]
            w = lstsq(self.matrix / size, columns / size)[0]
        return np.ascontiguousarray(w.T).reshape(*x.shape[:-1], -1)

    @cached_property
    def mean_square(self) -> float:
        pairs = flat_real(self.matrix[None])[0]
        return float(pairs @ pairs / self.width)

    @cached_property
    def isotropic_prior(self) -> tuple[Array, Array | None]:
        unit = self.matrix / np.sqrt(self.mean_square)
        squares, axes = np.linalg.eigh(unit.conj().T @ unit)
        variances = 1 / np.maximum(squares, 1e-14 * squares[-1])
        return variances / variances.mean(), axes


class Rescaled(Operator):
    """diag(rows) · inner · columns, with the inner operator's own sweep."""

    def __init__(
        self, inner: Operator, rows: Array | None = None, columns: Diagonal | Basis | None = None
    ) -> None:
        self.inner, self.columns = inner, columns
        self.rows = None if rows is None else inner.per_row(rows)
        self.threaded = inner.threaded
        self.has_entries = inner.has_entries and isinstance(columns, Diagonal) and rows is None
        self.output_shape = (inner.shape[0],)
        self.input_shape = (inner.shape[1] if columns is None else columns.width,)
        single = is_single(inner.working_dtype) and not isinstance(columns, Basis)
        self.dtype = floating(single=single, is_complex=inner.is_complex)

    @property
    def precision(self) -> float:
        return self.inner.precision

    @cached_property
    def row_energy(self) -> Array:
        if (
            self.rows is None
            and isinstance(self.columns, Diagonal)
            and self.columns.scale.size == 1
        ):
            return self.inner.row_energy * self.columns.mean_square
        return super().row_energy

    def to_matrix(self) -> Array:
        if self.has_entries and self.columns is not None:
            return self.columns.expand_adjoint(
                self.inner.to_matrix().astype(self.dtype, copy=False)
            )
        return super().to_matrix()

    def _expand(self, w: Array) -> Array:
        return w if self.columns is None else self.columns.expand(w)

    def _reduce(self, g: Array) -> Array:
        return g if self.columns is None else self.columns.expand_adjoint(g)

    def apply(self, z: Array) -> Array:
        u = self.inner.apply(self._expand(z))
        return u if self.rows is None else np.multiply(u, self.rows, out=u)

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        if self.rows is None:
            g, sums = self.inner.backproject(u, stage)
        else:
            u = u.copy()
            sums = np.empty(0) if stage is None else stage.apply(u, slice(0, self.shape[0]))
            g = self.inner.apply_adjoint(np.multiply(u, self.rows, out=u))
        return self._reduce(g), sums

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if self.rows is not None:
            scale = self.rows if stage.scale is None else self.rows * stage.scale
            stage = stage._replace(scale=scale)
        g, sums = self.inner.sweep(self._expand(z), stage)
        return self._reduce(g), sums

    def blocks(self, vectors: int) -> Sequence[slice]:
        return [slice(0, self.shape[0])]

    def forward_block(self, z: Array, rows: slice) -> Array:
        return self.apply(z)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += self.apply_adjoint(u)
