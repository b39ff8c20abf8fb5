"""Changes of unknowns, from the solver's w to the user's x."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from phaseless.arrays import Array, Shape, flat_real, is_single
from phaseless.runtime.device_array import held
from phaseless.runtime.fourier import transform
from phaseless.runtime.threads import for_each, split_evenly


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
        return held(self._single if is_single(like.dtype) else self.scale, like)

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


class Transform(Protocol):
    """A unitary map of flat signals, on the last axis."""

    def forward(self, x: Array, /) -> Array: ...

    def inverse(self, coefficients: Array, /) -> Array: ...


@dataclass(frozen=True)
class Fourier:
    """The unitary transform of flat signals to their spectra."""

    shape: Shape
    centred: bool = False

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.shape) + 1))

    def _rolled(self, spectra: Array, way: int) -> Array:
        shifts = [way * (size // 2) for size in self.shape]
        return np.roll(spectra, shifts, self._axes) if self.centred else spectra

    def forward(self, x: Array) -> Array:
        spectra = transform(x.reshape(-1, *self.shape), self._axes, keep=True)
        return self._rolled(spectra, 1).reshape(x.shape)

    def inverse(self, spectra: Array) -> Array:
        grid = self._rolled(spectra.reshape(-1, *self.shape), -1)
        return transform(grid, self._axes, inverse=True, keep=True).reshape(spectra.shape)


@dataclass(frozen=True)
class DiagonalInSpectrum(Diagonal):
    transform: Transform

    def expand(self, w: Array) -> Array:
        return self.transform.inverse(super().expand(w))

    def expand_adjoint(self, g: Array) -> Array:
        return super().expand_adjoint(self.transform.forward(g))

    def reduce(self, x: Array) -> Array:
        return super().reduce(self.transform.forward(x))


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


@dataclass(frozen=True)
class Chain:
    """`inner` leads to the coordinates of a subspace, and the orthonormal `outer` on to x."""

    outer: "Columns"
    inner: "Columns"

    @property
    def width(self) -> int:
        return self.inner.width

    @cached_property
    def seen(self) -> Array:
        """What lies outside the subspace is known, and so as good as seen."""
        return self.outer.expand(~self.inner.seen[None] * 1.0)[0] == 0

    def expand(self, w: Array) -> Array:
        return self.outer.expand(self.inner.expand(w))

    def expand_adjoint(self, g: Array) -> Array:
        return self.inner.expand_adjoint(self.outer.expand_adjoint(g))

    def reduce(self, x: Array) -> Array:
        return self.inner.reduce(self.outer.expand_adjoint(x))

    @property
    def mean_square(self) -> float:
        return self.inner.mean_square

    @property
    def isotropic_prior(self) -> tuple[Array, Array | None]:
        return self.inner.isotropic_prior


Columns: TypeAlias = Diagonal | Basis | Chain
