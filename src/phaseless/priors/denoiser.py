"""x is what a denoiser leaves alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from inspect import signature

from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError
from phaseless.priors.base import Prior, Prox, check_weight

_FULL_STRENGTH = 0.2  # the noise, as a share of x, that such a denoiser is taken to be made for


@dataclass(frozen=True)
class Denoiser(Prior):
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

    @cached_property
    def _needs_sigma(self) -> bool:
        with suppress(ValueError):  # a compiled function may have no signature
            try:
                signature(self.f).bind(None)
            except TypeError:
                return True
        return False

    def prox(self, x: Array, step: float) -> ArrayLike:
        try:
            return self.f(x, step) if self._needs_sigma else self.f(x)
        except TypeError as error:
            hint = " If x is real, pass domain='real'." * (x.dtype.kind == "c")
            raise InputError(f"The denoiser failed on a {x.dtype} array: {error}.{hint}") from error

    def proximal_map(self, shape: Shape, unit: float) -> Prox:
        prox = super().proximal_map(shape, unit)
        if self._needs_sigma:
            return prox
        # A denoiser of one strength is made weaker by taking a part of its change.
        return lambda x, step: x + float(min(step / _FULL_STRENGTH, 1)) * (prox(x, step) - x)
