"""x has few non-zero entries, or few coefficients in a basis."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError
from phaseless.operators.coordinates import Transform
from phaseless.priors.base import Prior, Prox
from phaseless.priors.bases import as_transform


@dataclass(frozen=True, eq=False)
class Sparse(Prior):
    """At most k entries of x are not zero; without k, their number is found.

    `basis` makes that hold for coefficients: "dct", an orthogonal wavelet such as "haar" or
    "db4", or a square matrix with orthonormal columns.
    """

    k: int | None = None
    basis: str | ArrayLike | None = None

    sets_phase = False

    def __post_init__(self) -> None:
        if self.k is not None and not (isinstance(self.k, Integral) and self.k > 0):
            raise InputError(f"k is {self.k!r}, but must be a whole number, 1 or more, or None.")

    def transform(self, shape: Shape) -> Transform | None:
        return None if self.basis is None else as_transform(self.basis, shape)

    def proximal_map(self, shape: Shape, unit: float) -> Prox:
        transform = self.transform(shape)

        def shrink(x: Array, noise: float) -> Array:
            c = x.ravel() if transform is None else transform.forward(x.ravel())
            c = soft_threshold(c, noise) if self.k is None else c * largest(abs(c), self.k)
            return (c if transform is None else transform.inverse(c)).reshape(shape)

        return shrink


def largest(sizes: Array, k: int) -> Array:
    """Flags of k entries along the last axis."""
    flags, rest = np.zeros(sizes.shape, bool), max(sizes.shape[-1] - k, 0)
    np.put_along_axis(flags, np.argpartition(sizes, rest)[..., rest:], True, axis=-1)
    return flags


def soft_threshold(c: Array, level: Array | float) -> Array:
    return c * np.maximum(1 - level / (abs(c) + 1e-30), 0)
