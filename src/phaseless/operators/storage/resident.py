"""A large matrix that lives on a device."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, floating, is_single, numeric
from phaseless.operators.base import Operator
from phaseless.operators.storage.on_device import OnDevice
from phaseless.operators.structure import edge_columns, looks_generic
from phaseless.runtime.cuda import launches
from phaseless.runtime.device_array import DeviceArray
from phaseless.runtime.devices import Device, home_of
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import split

_CONVERTED = 1 << 26  # entries at a time


class DeviceMatrix(Operator):
    """Takes arrays of the device."""

    grain = 1

    def __init__(self, matrix: DeviceArray) -> None:
        self.matrix: Any = matrix
        self.output_shape, self.input_shape = matrix.shape[:1], matrix.shape[1:]
        self.dtype = matrix.dtype

    def blocks_for(self, vectors: int, like: Array, rows: slice | None = None) -> Sequence[slice]:
        rows = rows or slice(0, self.shape[0])
        count = 1 if like.dtype == self.dtype else self.matrix.size // _CONVERTED
        return split(rows.stop, count, rows.start)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return z @ self.matrix[rows].T

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += (u.conj() @ self.matrix[rows]).conj()

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        return launches.dense_sweep(stage, self.matrix, z) or super().sweep(z, stage)


class Resident(OnDevice):
    """It comes to the host only if it must be whitened."""

    is_matrix = True

    def __init__(self, matrix: DeviceArray) -> None:
        super().__init__(DeviceMatrix(matrix), matrix.device)
        self.source: Any = matrix

    @staticmethod
    def of(A: Any, device: Device) -> "Resident":
        """Without a copy, if A is there already and of a floating type."""
        dtype = numeric(A[:1, ...], "A").dtype
        kind = floating(
            single=is_single(dtype) or dtype.itemsize <= 2, is_complex=dtype.kind == "c"
        )
        kind, home = device.narrowed(kind), home_of(A)
        if home is not None and device in (home, home.in_single):
            A = A.detach().resolve_conj() if hasattr(A, "detach") else A
            A = device.xp.astype(A, getattr(device.xp, kind.name), copy=False)
        else:
            A = device.upload(numeric(A, "A").astype(kind, copy=False))
        resident = Resident(DeviceArray(A, device))
        resident.dtype = dtype  # integers are exact, in whatever type they are held
        return resident

    def to_matrix(self) -> Array:
        return np.asarray(self.source).astype(self.dtype, copy=False)

    def is_generic(self) -> bool:
        return looks_generic(np.asarray(edge_columns(self.source)))

    def _squares(self) -> Any:
        double = floating(single=False, is_complex=self.is_complex)
        for rows in split(self.shape[0], self.source.size // _CONVERTED):
            yield rows, abs2(self.source[rows].astype(double, copy=False))

    @cached_property
    def row_energy(self) -> Array:
        return np.concatenate([np.asarray(part.sum(axis=1), float) for _, part in self._squares()])

    def column_energy(self, weight: Array) -> Array:
        weight = self.per_row(weight)
        return np.asarray(sum(weight[rows] @ part for rows, part in self._squares()), float)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        if is_single(self.source.dtype):
            return Resident(self.source), np.ones(1)
        single, scale = (
            floating(single=True, is_complex=self.is_complex),
            self.row_energy.max() ** 0.5,
        )
        matrix: Any = np.empty(self.shape, single, like=self.source)
        for rows in split(self.shape[0], self.source.size // _CONVERTED):
            matrix[rows] = self.source[rows] / scale
        return Resident(matrix), np.array([scale])
