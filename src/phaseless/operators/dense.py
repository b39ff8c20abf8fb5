"""A matrix in memory, of any order and numeric type."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, flat_real, floating, is_single, numeric
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.matrix import Matrix
from phaseless.operators.packed import Planar, Quantised
from phaseless.operators.structure import (
    is_connected,
    is_one_sided,
    looks_generic,
    with_parts_negated,
)
from phaseless.runtime import memory
from phaseless.runtime.threads import for_each

PLANAR_FROM = 1 << 29  # real products in a pass, which repay loading the compiler for a batch


class Dense(Matrix):
    has_entries = is_matrix = shows_columns = True

    def __init__(self, matrix: ArrayLike) -> None:
        if np.ma.is_masked(matrix):
            raise InputError("A has masked entries. Fill them, and leave their rows out of y.")
        self.matrix = numeric(matrix, "A")
        if self.matrix.ndim != 2 or not self.matrix.size:
            raise InputError(
                f"A has shape {self.matrix.shape}, but must be a matrix with one row for each "
                "measurement and one column for each unknown. For a stack of patterns use "
                "A.reshape(len(A), -1); for masks before an FFT, operators.CodedDiffraction."
            )
        self.output_shape, self.input_shape = self.matrix.shape[:1], self.matrix.shape[1:]
        self.dtype = self.matrix.dtype

    def is_generic(self) -> bool:
        m, n = self.shape  # further rows can only add to what ample ones determine
        return looks_generic(self.matrix[:: 1 + m // (32 * n + 2048)])

    def has_mean(self) -> bool:
        return is_one_sided(self.matrix[:: 1 + len(self.matrix) // 64].sum(axis=1, dtype=complex))

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        return iter(()) if self.matrix[0].all() else with_parts_negated(self.matrix, x, noise)

    def is_linked(self) -> bool:
        return bool(self.matrix[0].all()) or is_connected(self.matrix != 0)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        if not self.fuses(vectors):
            scale = np.sqrt(self.row_energy.max())
            packed = self.pack(self.shape[1], lambda rows: self.matrix[rows] / scale, vectors)
            return (packed[0], packed[1] * scale) if packed else super().compact(vectors)
        single = is_single(self.dtype) or self.dtype.itemsize == 1
        dtype = floating(single=single, is_complex=self.is_complex)
        packed = self.pack(self.shape[1], lambda rows: self.rows(rows, dtype), vectors)
        if packed is None:
            return super().compact(vectors)
        self.row_energy = packed[2]  # spares a second read of A
        return packed[:2]

    def pack(
        self, width: int, source: Callable[[slice], Array], vectors: int
    ) -> tuple[Matrix, Array, Array] | None:
        """Store rows derived from these in the form that sweeps fastest, if memory allows.

        Returns the copy, the row factors that restore it, and the squared norms of the rows.
        """
        size = self.shape[0] * width * (1 + self.is_complex)
        if self.fuses(vectors):
            if not memory.fits(2 * size):
                return None
            codes = Quantised(self, width, source)
            return codes, codes.step, codes.source_energy
        if not memory.fits(4 * size):
            return None
        blocks, dtype = self.blocks(width), floating(single=True, is_complex=self.is_complex)
        if len(blocks) == 1:
            matrix = np.ascontiguousarray(source(blocks[0]), dtype)
        else:
            matrix = np.empty((self.shape[0], width), dtype)
            for_each(lambda rows: np.copyto(matrix[rows], source(rows)), blocks)
        pairs = flat_real(matrix)
        planar = self.is_complex and size * vectors >= PLANAR_FROM and memory.fits(10 * size)
        return (Planar if planar else Dense)(matrix), np.ones(1), np.vecdot(pairs, pairs)

    def to_matrix(self) -> Array:
        return self.matrix
