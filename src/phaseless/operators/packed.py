"""Copies of a matrix in the forms that sweep fastest: for a few systems, and for many."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array, flat_real, floating
from phaseless.operators.matrix import Matrix
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import add_shares, for_each, in_threads, split, thread_count

PLANAR_VECTORS = 24  # from here on, the saved product outweighs the added sums


class Quantised(Matrix):
    """Rows rounded to 16-bit integers: a quarter of a double matrix to read on each pass."""

    def __init__(self, like: Matrix, width: int, source: Callable[[slice], Array]) -> None:
        from phaseless.runtime import repacking

        m = like.shape[0]
        self.output_shape, self.input_shape = (m,), (width,)
        self.dtype = floating(single=True, is_complex=like.is_complex)
        self.matrix = np.empty((m, width * (1 + like.is_complex)), np.int16)
        self.step, self.source_energy = np.empty(m), np.empty(m)
        for_each(
            lambda rows: repacking.quantise(
                flat_real(repacking.in_row_order(source(rows))),
                self.matrix[rows],
                self.step[rows],
                self.source_energy[rows],
            ),
            like.blocks(1),
        )

    def rows(self, rows: slice, dtype: np.dtype[np.generic]) -> Array:
        return self.matrix[rows].astype(np.empty(0, dtype).real.dtype).view(dtype)

    def blocks(self, vectors: int) -> Sequence[slice]:
        return (
            split(self.shape[0], thread_count()) if self.fuses(vectors) else super().blocks(vectors)
        )

    def forward_block(self, z: Array, rows: slice) -> Array:
        from phaseless.runtime import kernels

        if isinstance(z, np.ndarray) and self.fuses(len(z)):
            return kernels.dense_forward(self.matrix[rows], z)
        return super().forward_block(z, rows)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        from phaseless.runtime import kernels

        if isinstance(u, np.ndarray) and self.fuses(len(u)):
            out += kernels.dense_adjoint(self.matrix[rows], u)
        else:
            super().adjoint_block(u, rows, out)

    @cached_property
    def precision(self) -> float:
        rounding = np.vecdot(self.step, self.step) * self.matrix.shape[1] / 12
        return float(np.sqrt(rounding / self.source_energy.sum()))


class Planar(Matrix):
    """A complex matrix as three real ones: a product then takes three, as Gauss found, not four."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.dtype = matrix, matrix.dtype
        self.output_shape, self.input_shape = matrix.shape[:1], matrix.shape[1:]
        self.planes = np.stack([matrix.real, matrix.real + matrix.imag, matrix.imag - matrix.real])

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if not isinstance(z, np.ndarray) or z.size < PLANAR_VECTORS * self.shape[1]:
            return super().sweep(z, stage)
        from phaseless.runtime import kernels, repacking

        stack = z.reshape(-1, z.shape[2])
        factors = np.empty((3, *stack.shape), np.float32)
        repacking.split_planes(flat_real(stack), factors, False)

        def share(run: Sequence[slice]) -> tuple[Array, Array]:
            total: Any = None
            sums: Any = 0
            for rows in run:
                products = factors @ self.planes[:, rows].mT
                u = np.empty(products.shape[1:], z.dtype)
                repacking.join_planes(products, flat_real(u), False)
                sums = sums + kernels.apply(stage, u.reshape(*z.shape[:2], -1), rows)
                repacking.split_planes(flat_real(u), products, True)
                back = products @ self.planes[:, rows]
                total = back if total is None else np.add(total, back, out=total)
            return total, sums

        total, sums = add_shares(in_threads(share, self.blocks_for(len(stack), z, stage.rows)))
        g = np.empty_like(z, order="C")
        repacking.join_planes(total, flat_real(g.reshape(stack.shape)), True)
        return g, sums
