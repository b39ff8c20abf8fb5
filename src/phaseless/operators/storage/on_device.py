"""An operator whose passes run on a device. Each waits for it once, to hand over the result."""

from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.operators.base import Operator
from phaseless.operators.subsets import Subsets, in_grains
from phaseless.operators.wrapper import Wrapper
from phaseless.runtime.device_array import DeviceArray
from phaseless.runtime.devices import Device
from phaseless.runtime.pointwise import Pointwise

_SUBSETS = 4  # a step on fewer rows would be all launches


class OnDevice(Wrapper):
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

    def placed(self, z: Array) -> Any:
        return (
            z
            if isinstance(z, DeviceArray)
            else DeviceArray(self.device.upload(z.copy()), self.device)
        )

    def _staged(self, stage: Pointwise) -> Pointwise:
        """Its arrays stay on the device from pass to pass."""
        arrays: dict[str, Any] = {
            name: DeviceArray(self.device.held(array, None, array.view), self.device)
            for name, array in stage.arrays.items()
            if array is not None
        }
        return stage._replace(**arrays)

    def apply(self, z: Array) -> Array:
        return np.array(self.operator.apply(self.placed(z)), z.dtype)

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        g, sums = self.operator.backproject(self.placed(u), stage and self._staged(stage))
        return np.array(g, u.dtype), np.array(sums, float)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        g, sums = self.operator.sweep(self.placed(z), self._staged(stage))
        if not isinstance(z, np.ndarray):
            return g, np.array(sums, float)
        # In the precision of g, the sums keep the digits that its own rounding has left them.
        both = np.array(np.concatenate([g.reshape(-1), sums.astype(g.dtype).reshape(-1)]))
        g = both[: g.size].reshape(g.shape).astype(z.dtype, copy=False)
        return g, both[g.size :].real.astype(float).reshape(2, -1)
