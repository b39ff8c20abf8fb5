"""An operator whose passes run on a device. Only z goes there, and the gradient comes back."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.backends.device_array import DeviceArray
from phaseless.backends.devices import Device
from phaseless.backends.pointwise import Pointwise
from phaseless.operators.base import Operator, Wrapper
from phaseless.operators.rescaled import Rescaled


def on_device(operator: Operator, device: Device) -> Operator:
    if isinstance(operator, Rescaled):
        twin = copy(operator)
        twin.inner = on_device(operator.inner, device)
        return twin
    return _OnDevice(operator, device) if operator.portable else operator


class _OnDevice(Wrapper):
    def __init__(self, operator: Operator, device: Device) -> None:
        super().__init__(operator)
        self.device, self.threaded = device, False

    @property
    def precision(self) -> float:
        return self.operator.precision

    @cached_property
    def row_energy(self) -> Array:
        return self.operator.row_energy

    def column_energy(self, weight: Array) -> Array:
        return self.operator.column_energy(weight)

    def _sent(self, array: Array) -> Any:
        return DeviceArray(self.device.upload(array.copy()), self.device)

    def _staged(self, stage: Pointwise) -> Pointwise:
        """Its arrays as long as y stay on the device from pass to pass."""

        def held(array: Array | None) -> Any:
            if array is None:
                return None
            return DeviceArray(self.device.held(array, None, lambda: array), self.device)

        return Pointwise._make([stage.rule, *map(held, stage[1:-1]), stage.rows])

    def apply(self, z: Array) -> Array:
        return np.array(self.operator.apply(self._sent(z)))

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        g, sums = self.operator.backproject(self._sent(u), stage and self._staged(stage))
        return np.array(g), np.array(sums)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        g, sums = self.operator.sweep(self._sent(z), self._staged(stage))
        return np.array(g), np.array(sums)
