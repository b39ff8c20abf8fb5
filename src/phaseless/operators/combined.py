"""A rig of several operators."""

from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.convert import as_operator


class _Combined(Operator):
    def __init__(self, *parts: Any) -> None:
        if not parts:
            raise InputError(f"{type(self).__name__} needs at least one operator.")
        self.parts = [as_operator(part) for part in parts]
        self.dtype = np.result_type(*(part.working_dtype for part in self.parts))
        self.threaded = all(part.threaded for part in self.parts)
        self.portable = all(part.portable for part in self.parts)


def _through(part: Operator, stack: Array, adjoint: bool) -> Array:
    function = part.apply_adjoint if adjoint else part.apply
    if stack.dtype.kind == "c" and not part.is_complex:
        return function(stack.real.copy()) + 1j * function(stack.imag.copy())
    return function(stack)


class Stacked(_Combined):
    """Several measurements of one x. Frames of one shape are joined; otherwise y is flat."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.input_shape = self.parts[0].input_shape
        if any(part.input_shape != self.input_shape for part in self.parts):
            shapes = [part.input_shape for part in self.parts]
            raise InputError(f"Stacked operators must take the same x, not the shapes {shapes}.")
        self._edges = np.cumsum([part.shape[0] for part in self.parts])
        frames = {part.output_shape[1:] for part in self.parts}
        frame = frames.pop() if len(frames) == 1 else ()
        self.output_shape = (int(self._edges[-1] // np.prod(frame, dtype=int)), *frame)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return np.concatenate([_through(part, z, adjoint=False) for part in self.parts], axis=1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        for part, stop in zip(self.parts, self._edges.tolist(), strict=True):
            out += _through(part, u[:, stop - part.shape[0] : stop], adjoint=True)


class Composed(_Combined):
    """`Composed(A, B) @ x` is `A @ (B @ x)`, with B's result reshaped as A needs."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        for outer, inner in zip(self.parts, self.parts[1:], strict=False):
            if outer.shape[1] != inner.shape[0]:
                raise InputError(
                    f"An operator that takes {outer.input_shape} cannot follow one that gives "
                    f"{inner.output_shape}. The last in the list acts first."
                )
        self.input_shape, self.output_shape = self.parts[-1].input_shape, self.parts[0].output_shape

    def forward_block(self, z: Array, rows: slice) -> Array:
        for part in reversed(self.parts):
            z = _through(part, z, adjoint=False)
        return z

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        for part in self.parts:
            u = _through(part, u, adjoint=True)
        out += u
