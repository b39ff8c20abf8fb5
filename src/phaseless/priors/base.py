"""A prior that pulls an estimate toward what it expects."""

from collections.abc import Callable
from numbers import Real
from typing import Protocol, TypeAlias

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError

Shrink: TypeAlias = Callable[[Array, float], Array]
"""From a picture of unit mean square, and the size of the noise in it, to a cleaner one."""


class Smoother(Protocol):
    @property
    def weight(self) -> float | None: ...

    def shrinker(self, shape: Shape, unit: float) -> Shrink:
        """For one solve, in which x is `unit` times the picture."""


def check_weight(weight: float | None) -> None:
    if weight is not None and not (isinstance(weight, Real) and 0 < weight < 100):
        raise InputError(
            f"weight is {weight!r}, but must be a positive share of the size of x, such as 0.02. "
            "None chooses it."
        )
