"""A large matrix that lives on a device."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import (
    Array,
    abs2,
    cast,
    conj,
    download,
    dtype_of,
    floating,
    is_single,
    numeric,
    zeros,
)
from phaseless.operators.base import Operator
from phaseless.operators.storage.on_device import OnDevice
from phaseless.operators.structure import edge_columns, looks_generic
from phaseless.runtime.cuda import launches
from phaseless.runtime.devices import Device, home_of
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import split

_CONVERTED = 1 << 26  # entries at a time


class DeviceMatrix(Operator):
    """Takes arrays of the device."""

    grain = 1

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.dtype = matrix, dtype_of(matrix)
        self.output_shape, self.input_shape = (matrix.shape[0],), (matrix.shape[1],)

    def blocks_for(self, vectors: int, like: Array, rows: slice | None = None) -> Sequence[slice]:
        rows = rows or slice(0, self.shape[0])
        count = 1 if dtype_of(like) == self.dtype else prod(self.shape) // _CONVERTED
        return split(rows.stop, count, rows.start)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return z @ cast(self.matrix[rows, :], dtype_of(z)).T

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += conj(conj(u) @ cast(self.matrix[rows, :], dtype_of(u)))

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        return launches.dense_sweep(stage, self.matrix, z) or super().sweep(z, stage)


class Resident(OnDevice):
    """It comes to the host only if it must be whitened."""

    is_matrix = True

    def __init__(self, matrix: Array, device: Device) -> None:
        super().__init__(DeviceMatrix(matrix), device)
        self.source = matrix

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
            A = cast(A, kind)
        else:
            A = device.upload(numeric(A, "A").astype(kind, copy=False))
        resident = Resident(A, device)
        resident.dtype = dtype  # integers are exact, in whatever type they are held
        return resident

    def to_matrix(self) -> Array:
        return download(self.source).astype(self.dtype, copy=False)

    def is_generic(self) -> bool:
        return looks_generic(download(edge_columns(self.source)))

    def _runs(self) -> Sequence[slice]:
        return split(self.shape[0], prod(self.shape) // _CONVERTED)

    def _squares(self, rows: slice) -> Array:
        widest = self.device.narrowed(floating(single=False, is_complex=self.is_complex))
        return abs2(cast(self.source[rows, :], widest))

    @cached_property
    def row_energy(self) -> Array:
        sums = (self.device.xp.sum(self._squares(rows), axis=1) for rows in self._runs())
        return np.concatenate([download(part) for part in sums], dtype=float)

    def column_energy(self, weight: Array) -> Array:
        there = self.device.upload(self.per_row(weight).astype(float))
        return np.sum([download(there[r] @ self._squares(r)) for r in self._runs()], 0, float)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        if is_single(dtype_of(self.source)):
            return Resident(self.source, self.device), np.ones(1)
        single = floating(single=True, is_complex=self.is_complex)
        scale = float(self.row_energy.max() ** 0.5)
        matrix = zeros(self.shape, cast(self.source[:1, :], single))
        for rows in self._runs():
            matrix[rows, :] = cast(self.source[rows, :] / scale, single)
        return Resident(matrix, self.device), np.array([scale])
