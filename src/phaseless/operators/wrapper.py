"""The base of operators that add something to another."""

from collections.abc import Sequence

from phaseless.arrays import Array
from phaseless.operators.base import Operator


class Wrapper(Operator):
    """Acts as the operator that it holds."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.input_shape, self.output_shape = operator.input_shape, operator.output_shape
        self.dtype, self.threaded, self.states = operator.dtype, operator.threaded, operator.states
        self.blockwise, self.is_linear = operator.blockwise, operator.is_linear
        self.is_camera, self.background = operator.is_camera, operator.background

    def frames_alike(self) -> Array | None:
        return self.operator.frames_alike()

    def blocks(self, vectors: int) -> Sequence[slice]:
        return self.operator.blocks(vectors)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return self.operator.forward_block(z, rows)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        self.operator.adjoint_block(u, rows, out)
