"""Products and sweeps with rows that are in memory."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from phaseless.arrays import Array, abs2, conj, dtype_of, flat_real, floating
from phaseless.operators.base import Operator
from phaseless.operators.subsets import Subsets
from phaseless.runtime.cuda import launches
from phaseless.runtime.devices import held
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import for_each, split, split_evenly, thread_count

# Smaller matrices stay in cache, where BLAS's second read costs less than loading a compiler.
FUSE_FROM = 1 << 22
FUSED_VECTORS = 6  # from here on, matrix products are faster
_BLOCK = 1 << 19  # entries of A, or of A z, that are worked on at a time


class Matrix(Operator):
    threaded = True
    portable = True
    grain = 1

    matrix: Array

    def rows(self, rows: slice, dtype: np.dtype[np.generic]) -> Array:
        """Some rows in a floating type; only so much is ever converted at once."""
        return self.matrix[rows].astype(dtype, copy=False)

    def _rows_for(self, rows: slice, like: Array) -> Array:
        if isinstance(like, np.ndarray):
            return self.rows(rows, like.dtype)
        dtype = dtype_of(like)
        return held(self.matrix, like, dtype, lambda: self.rows(slice(None), dtype))[rows, :]

    def forward_block(self, z: Array, rows: slice) -> Array:
        return z @ self._rows_for(rows, z).T

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        if self.is_complex and u.shape[0] < self.shape[1]:  # conjugate whichever is smaller
            out += conj(conj(u) @ self._rows_for(rows, u))
        else:
            out += u @ conj(self._rows_for(rows, u))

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
            runs = split(self.shape[0], 4 * thread_count())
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

    def _has_kernel(self, vectors: int) -> bool:
        readable = self.matrix.dtype.isnative and self.matrix.dtype.char not in "egG"
        return self.fuses(vectors) and readable and self.matrix.flags.c_contiguous

    def subsets(self, vectors: int) -> Subsets:
        return super().subsets(vectors)._replace(chains=self._has_kernel(vectors) * thread_count())

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        matrix, rows = self.matrix, stage.span
        if not isinstance(z, np.ndarray):
            there = self._rows_for(slice(None), z)
            return launches.dense_sweep(stage, there, z) or super().sweep(z, stage)
        if matrix.size < _BLOCK and z.size == self.shape[1] and matrix.dtype == z.dtype:
            # At this size, handing out blocks would take as long as the products.
            matrix = matrix[rows]
            u = matrix.dot(z[0, 0])
            sums = stage.apply(u[None, None], rows)
            return u.conj().dot(matrix).conj()[None, None], sums
        if not self._has_kernel(z.shape[0] * z.shape[1]):
            return super().sweep(z, stage)
        from phaseless.runtime import kernels

        return kernels.dense_sweep(stage, flat_real(matrix), z)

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
