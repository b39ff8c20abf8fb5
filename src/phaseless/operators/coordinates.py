"""Changes of unknowns, from the solver's w to the user's x."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from phaseless.arrays import Array, Shape, conj, dtype_of, flat_real, is_single, namespace, zeros
from phaseless.runtime.devices import Device, held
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

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The place in x of each entry of w, and the reverse, where `width` stands for none."""
        return np.flatnonzero(self.seen), np.where(self.seen, self.seen.cumsum() - 1, self.width)

    def works_on(self, device: Device) -> bool:
        """Tell whether `expand` and its adjoint take arrays of a device."""
        return True

    def _scale_for(self, like: Array) -> Array:
        return held(self._single if is_single(dtype_of(like)) else self.scale, like)

    def expand(self, w: Array) -> Array:
        xp, x = namespace(w), w * self._scale_for(w)
        if self.width == len(self.seen):
            return x
        padded = xp.concat([x, zeros((*x.shape[:-1], 1), x)], axis=-1)
        return xp.take(padded, held(self._places[1], w, int), axis=w.ndim - 1)

    def _seen_part(self, x: Array) -> Array:
        if self.width == len(self.seen):
            return x
        return namespace(x).take(x, held(self._places[0], x, int), axis=x.ndim - 1)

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
        if not self.centred:
            return spectra
        shifts = tuple(way * (size // 2) for size in self.shape)
        return namespace(spectra).roll(spectra, shifts, axis=self._axes)

    def forward(self, x: Array) -> Array:
        xp = namespace(x)
        spectra = transform(xp.reshape(x, (-1, *self.shape)), self._axes, keep=True)
        return xp.reshape(self._rolled(spectra, 1), x.shape)

    def inverse(self, spectra: Array) -> Array:
        xp = namespace(spectra)
        grid = self._rolled(xp.reshape(spectra, (-1, *self.shape)), -1)
        return xp.reshape(transform(grid, self._axes, inverse=True, keep=True), spectra.shape)


@dataclass(frozen=True)
class DiagonalInSpectrum(Diagonal):
    transform: Transform

    def works_on(self, device: Device) -> bool:
        return isinstance(self.transform, Fourier)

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

    def works_on(self, device: Device) -> bool:
        return not device.single  # an ill-conditioned basis needs all the digits

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def expand(self, w: Array) -> Array:
        xp, matrix = namespace(w), self._matrix_for(w)
        stack = xp.reshape(w, (-1, self.width))
        is_large = xp is np and len(stack) * self.matrix.size > 1 << 24
        runs = split_evenly(stack.shape[0], 1 + is_large)
        parts = for_each(lambda run: stack[run, :] @ matrix.T, runs)
        return xp.reshape(parts[0] if len(parts) == 1 else xp.concat(parts), (*w.shape[:-1], -1))

    def expand_adjoint(self, g: Array) -> Array:
        xp, matrix = namespace(g), self._matrix_for(g)
        w = conj(conj(xp.reshape(g, (-1, g.shape[-1]))) @ matrix)
        return xp.reshape(w, (*g.shape[:-1], -1))

    def _matrix_for(self, like: Array) -> Array:
        return held(self.matrix, like, dtype_of(like))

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

    def works_on(self, device: Device) -> bool:
        return False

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
