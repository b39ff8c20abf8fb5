"""x is what a denoiser leaves alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError
from phaseless.priors.base import Shrink, check_weight


@dataclass(frozen=True)
class Denoiser:
    """Applies `f` between gradient steps ("plug and play").

    It is `f(x)`, or `f(x, sigma)` with the standard deviation of the noise to remove, both in the
    units of x. `weight` is as for `TotalVariation`.
    """

    f: Callable[..., ArrayLike]
    weight: float | None = None

    def __post_init__(self) -> None:
        check_weight(self.weight)
        if not callable(self.f):
            raise InputError(f"f is {self.f!r}, but must be a function from x to a cleaner x.")

    def _needs_sigma(self) -> bool:
        with suppress(ValueError):  # a compiled function may have no signature
            try:
                signature(self.f).bind(None)
            except TypeError:
                return True
        return False

    def shrinker(self, shape: Shape, unit: float) -> Shrink:
        needs_sigma = self._needs_sigma()

        def shrink(x: Array, noise: float) -> Array:
            given = x * np.float64(unit)
            try:
                clean = self.f(given, noise * unit) if needs_sigma else self.f(given)
            except TypeError as error:
                hint = " If x is real, pass domain='real'." * (x.dtype.kind == "c")
                raise InputError(
                    f"The denoiser failed on a {given.dtype} array: {error}.{hint}"
                ) from error
            clean = numeric(clean, "The denoiser's result") / unit
            if clean.shape != shape or not np.isfinite(clean).all():
                raise InputError(f"The denoiser must return a finite array of shape {shape}.")
            # A denoiser of one strength is made weaker by taking a part of its change.
            clean = clean if needs_sigma else x + min(5 * noise, 1) * (clean - x)
            return (clean if x.dtype.kind == "c" else clean.real).astype(x.dtype)

        return shrink
