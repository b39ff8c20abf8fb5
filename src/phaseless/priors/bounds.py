"""The modulus of x lies between two bounds."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import phase_of
from phaseless.errors import InputError
from phaseless.priors.base import Prior


@dataclass(frozen=True)
class Bounds(Prior):
    """low ≤ |x| ≤ high. The default suits an object that only absorbs; (1, 1) a phase object."""

    low: float = 0
    high: float = 1

    sets_phase = False
    sets_scale = True

    def __post_init__(self) -> None:
        if not (0 <= self.low <= self.high and self.high > 0):
            raise InputError(f"The bounds {self.low} and {self.high} must rise, from 0 or more.")

    def prox(self, x: Array, step: float) -> Array:
        return phase_of(x) * np.clip(abs(x), self.low, self.high)
