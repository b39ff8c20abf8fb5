"""A matrix of its own for each system of a batch."""

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.data.layout import Layout
from phaseless.errors import InputError
from phaseless.operators.base import Operator


class MatrixStack(Operator):
    """`matrices` is (systems, m, n). x is (n, systems) and y (m, systems), or with `leading`,
    (systems, n) and (systems, m)."""

    def __init__(self, matrices: ArrayLike, leading: bool = False) -> None:
        self.matrices, self.leading = numeric(matrices, "A"), leading
        if self.matrices.ndim != 3 or not self.matrices.size:
            raise InputError(f"A has shape {self.matrices.shape}, but must be (systems, m, n).")
        self.output_shape, self.input_shape = self.matrices.shape[1:2], self.matrices.shape[2:]
        self.dtype = self.matrices.dtype

    def layout(self, shape: Shape, core: Shape, name: str) -> Layout:
        layout = Layout.of(shape, core, self.leading, name)
        if layout.batch != self.matrices.shape[:1]:
            raise InputError(
                f"{name} has shape {shape}, but needs one system for each of the "
                f"{len(self.matrices)} matrices."
            )
        return layout

    def forward_block(self, z: Array, rows: slice) -> Array:
        return np.matvec(self.matrices, z)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += np.vecmat(u, self.matrices).conj()
