"""x is what a denoiser leaves alone."""

import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError
from phaseless.priors.base import Prior, Prox, check_weight
from phaseless.runtime.devices import Device, named_device

_FULL_STRENGTH = 0.2  # the noise, as a share of x, that such a denoiser is taken to be made for
_REFUSALS = TypeError, AttributeError, RuntimeError, ValueError  # of an array of another library


@dataclass(frozen=True)
class Denoiser(Prior):
    """Applies `f` between fits to the data ("plug and play").

    It is `f(x)`, or `f(x, sigma)` with the standard deviation of the noise to remove, both in the
    units of x. It may work on arrays or on tensors. A `torch.nn.Module` gets a batch of pictures
    of one channel. `weight` is as for `TotalVariation`.
    """

    f: Callable[..., ArrayLike]
    weight: float | None = None

    is_heuristic = True

    def __post_init__(self) -> None:
        check_weight(self.weight)
        if not callable(self.f):
            raise InputError(f"f is {self.f!r}, but must be a function from x to a cleaner x.")

    @cached_property
    def _is_module(self) -> bool:
        return "torch" in sys.modules and isinstance(self.f, sys.modules["torch"].nn.Module)

    @cached_property
    def _needs_sigma(self) -> bool:
        with suppress(ValueError):  # a compiled function may have no signature
            try:
                signature(self.f.forward if self._is_module else self.f).bind(None)  # type: ignore[attr-defined]
            except TypeError:
                return True
        return False

    @cached_property
    def _places(self) -> list[Device | None]:
        """Where x may be sent for `f`, the likeliest first. None is NumPy."""
        if "torch" not in sys.modules:
            return [None]
        host = named_device("torch:cpu")
        return [None, host.in_single, host]

    def at_home(self, home: Device | None) -> Self:
        """Return a denoiser that is first offered x as the kind of array that y is."""
        twin = copy(self)
        vars(twin).pop("_places", None)
        if home is not None:
            vars(twin)["_places"] = [home.in_single, home, None]
        return twin

    def prox(self, x: Array, step: float) -> ArrayLike:
        sigma, errors = [float(step)] * self._needs_sigma, []
        for place in [None] if self._is_module else self._places:
            try:
                given = x if place is None else place.upload(x)
                clean = self._batched(x, sigma) if self._is_module else self.f(given, *sigma)
            except _REFUSALS as error:
                errors.append(error)
            else:
                self._places[:] = [place]
                return clean
        hint = " If x is real, pass domain='real'." * (x.dtype.kind == "c")
        message = f"The denoiser failed on x of type {x.dtype}: {errors[0]}.{hint}"
        raise InputError(message) from errors[0]

    def _batched(self, x: Array, sigma: list[float]) -> Array:
        """Run a network where its weights are. A real one gets the parts of a complex x apart."""
        torch, network = sys.modules["torch"], self.f
        like: Any = next(network.parameters(), torch.zeros(1))  # type: ignore[attr-defined]
        is_split = x.dtype.kind == "c" and not like.is_complex()
        batch = np.stack([x.real, x.imag] if is_split else [x])[:, None]
        given = torch.asarray(batch, dtype=like.dtype, device=like.device)
        clean = numeric(network(given, *sigma), "The result of the network")[:, 0]
        return clean[0] + 1j * clean[1] if is_split else clean[0]

    def proximal_map(self, shape: Shape, unit: float) -> Prox:
        prox = super().proximal_map(shape, unit)
        if self._needs_sigma:
            return prox
        # A denoiser of one strength is made weaker by taking a part of its change.
        return lambda x, step: x + float(min(step / _FULL_STRENGTH, 1)) * (prox(x, step) - x)
