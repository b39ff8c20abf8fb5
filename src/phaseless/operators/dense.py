"""A matrix in memory, of any order and numeric type."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, abs2, flat_real, floating, is_single, numeric
from phaseless.backends import memory
from phaseless.backends.cuda import launches
from phaseless.backends.device_array import held
from phaseless.backends.pointwise import Pointwise
from phaseless.backends.threads import for_each, lanes, split, split_evenly
from phaseless.errors import InputError
from phaseless.operators.base import Operator, add_lanes
from phaseless.operators.patterns import is_connected, looks_generic

# Smaller matrices stay in cache, where BLAS's second read costs less than loading a compiler.
FUSE_FROM = 1 << 22
FUSED_VECTORS = 6  # from here on, matrix products are faster
PLANAR_FROM = 1 << 29  # real products in a pass, which repay loading it for a batch
_BLOCK = 1 << 19  # entries of A, or of A z, that are worked on at a time


class Dense(Operator):
    threaded = True
    has_entries = is_matrix = True
    portable = True
    grain = 1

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

    def rows(self, rows: slice, dtype: np.dtype[np.generic]) -> Array:
        """Some rows in a floating type; only so much is ever converted at once."""
        return self.matrix[rows].astype(dtype, copy=False)

    def _rows_for(self, rows: slice, like: Array) -> Array:
        if isinstance(like, np.ndarray):
            return self.rows(rows, like.dtype)
        return held(self.matrix, like, lambda: self.rows(slice(None), like.dtype))[rows]

    def forward_block(self, z: Array, rows: slice) -> Array:
        return z @ self._rows_for(rows, z).T

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        if self.is_complex and len(u) < self.shape[1]:  # conjugate whichever is smaller
            out += (np.conjugate(u, out=u) @ self._rows_for(rows, u)).conj()
        else:
            out += u @ self._rows_for(rows, u).conj()

    def blocks(self, vectors: int) -> Sequence[slice]:
        m, n = self.shape
        if m * n * max(1, vectors / 8) < 2 * _BLOCK:
            return [slice(0, m)]
        # Matrix products need some hundred rows to reach their speed.
        height = max(_BLOCK // max(n, vectors), min(16 * vectors, 512))
        return split_evenly(m, max(2, m // height))

    def apply(self, z: Array) -> Array:
        alone = isinstance(z, np.ndarray) and z.size == self.shape[1]
        if alone and z.dtype == self.matrix.dtype and self.fuses(1):
            # With nothing to convert or to keep in cache, long runs of rows stream fastest.
            runs = split(self.shape[0], 4 * lanes())
            parts = for_each(lambda rows: self.matrix[rows] @ z.ravel(), runs)
            return np.concatenate(parts).reshape(*z.shape[:-1], -1)
        return super().apply(z)

    @property
    def row_work(self) -> float:
        return self.shape[1] * (4 if self.is_complex else 1)

    def fuses(self, vectors: int) -> bool:
        """Whether a sweep of so many vectors gains from the compiled kernel."""
        parts = 1 + self.is_complex
        return self.shape[0] * self.shape[1] * parts >= FUSE_FROM and (
            vectors * parts <= FUSED_VECTORS
        )

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        matrix, rows = self.matrix, stage.span
        if not isinstance(z, np.ndarray):
            there = self._rows_for(slice(None), z)
            return launches.dense_sweep(stage, there, z) or super().sweep(z, stage)
        if matrix.size < _BLOCK and len(z) * z.shape[1] == 1 and matrix.dtype == z.dtype:
            # At this size, handing out blocks would take as long as the products.
            matrix = matrix[rows]
            u = matrix.dot(z[0, 0])
            sums = stage.apply(u[None, None], rows)
            return u.conj().dot(matrix).conj()[None, None], sums
        if not (
            self.fuses(z.shape[0] * z.shape[1])
            and matrix.flags.c_contiguous
            and matrix.dtype.isnative
            and matrix.dtype.char not in "egG"
        ):
            return super().sweep(z, stage)
        from phaseless.backends import kernels

        pairs = flat_real(matrix)
        shares = split(rows.stop, lanes(), rows.start)
        return add_lanes(for_each(lambda own: kernels.dense_sweep(stage, pairs, z, own), shares))

    @cached_property
    def row_energy(self) -> Array:
        def energy(rows: slice) -> Array:
            pairs = flat_real(self.rows(rows, floating(single=False, is_complex=self.is_complex)))
            return np.vecdot(pairs, pairs)

        return np.concatenate(for_each(energy, self.blocks(1)))

    def column_energy(self, weight: Array) -> Array:
        weight, double = self.per_row(weight), floating(single=False, is_complex=self.is_complex)
        parts = for_each(lambda rows: weight[rows] @ abs2(self.rows(rows, double)), self.blocks(1))
        return np.sum(parts, axis=0)

    def is_generic(self) -> bool:
        return looks_generic(self.matrix)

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
    ) -> tuple["Dense", Array, Array] | None:
        """Store rows derived from these in the form that sweeps fastest, if memory allows.

        Returns the copy, the row factors that restore it, and the squared norms of the rows.
        """
        from phaseless.operators.packed import Planar, Quantised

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
