"""An operator whose passes run on a device. Its sums come back to the host."""

from functools import cached_property

import numpy as np

from phaseless.arrays import Array, download
from phaseless.operators.base import Operator
from phaseless.operators.subsets import Subsets, in_grains
from phaseless.operators.wrapper import Wrapper
from phaseless.runtime.devices import Device
from phaseless.runtime.pointwise import Pointwise

_SUBSETS = 4  # a step on fewer rows would be all launches


class OnDevice(Wrapper):
    device: Device

    def __init__(self, operator: Operator, device: Device) -> None:
        super().__init__(operator)
        self.device, self.threaded = device, False

    @property
    def precision(self) -> float:
        return max(self.operator.precision, float(np.finfo(self.device.narrowed(float)).eps))

    @cached_property
    def row_energy(self) -> Array:
        return self.operator.row_energy

    def column_energy(self, weight: Array) -> Array:
        return self.operator.column_energy(weight)

    def subsets(self, vectors: int) -> Subsets:
        grain = self.operator.grain
        return Subsets(in_grains(slice(0, self.shape[0]), grain, _SUBSETS) if grain else ())

    def on(self, device: Device) -> Operator:
        return self

    def _there(self, array: Array) -> Array:
        return self.device.upload(array.copy()) if isinstance(array, np.ndarray) else array

    def apply(self, z: Array) -> Array:
        return _back(self.operator.apply(self._there(z)), z)

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        g, sums = self.operator.backproject(self._there(u), stage and stage.on(self.device))
        return _back(g, u), sums if stage is None else download(sums).astype(float)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        g, sums = self.operator.sweep(self._there(z), stage.on(self.device))
        return _back(g, z), download(sums).astype(float)


def _back(result: Array, given: Array) -> Array:
    return download(result).astype(given.dtype) if isinstance(given, np.ndarray) else result
