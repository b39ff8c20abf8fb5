"""The speed of a rounded copy with the accuracy of the original, for any iterative method."""

import numpy as np

from phaseless.arrays import Array, floating, norms
from phaseless.operators.base import Operator
from phaseless.operators.wrapper import Wrapper
from phaseless.runtime.pointwise import Pointwise


class MixedPrecision(Wrapper):
    """A z as A·origin, computed exactly, plus the fast copy on z − origin.

    The origin follows the iterates whenever their steps come near the rounding of that difference.
    The adjoint is only the fast one, which errs in proportion to the residual that it is given.
    One object serves one run of one method.
    """

    def __init__(self, exact: Operator, fast: Operator) -> None:
        super().__init__(exact)
        self.exact, self.fast = exact, fast
        self.dtype = floating(single=False, is_complex=exact.is_complex)
        self._latest = self._origin = np.zeros(0)
        self._offset: Array | None = None

    def _split(self, z: Array) -> tuple[Array, Array | None]:
        """What the fast copy must be applied to, and the field to add."""
        if z.shape != self._origin.shape:  # systems have left the batch
            near = self._offset is not None
            self._latest, self._origin, self._offset = z.copy(), np.zeros_like(z), None
        else:
            reach = norms(z - self._origin)
            near = bool((norms(z - self._latest) < 30 * self.fast.precision * reach).any())
            self._latest = z.copy()
        if near:
            self._origin, self._offset = self._latest, self.exact.apply(z)
        return (z - self._origin).astype(self.fast.working_dtype), self._offset

    def apply(self, z: Array) -> Array:
        rest, offset = self._split(z)
        u = self.fast.apply(rest)
        return u.astype(z.dtype) if offset is None else u + offset

    def apply_roughly(self, z: Array) -> Array:
        return self.fast.apply(z.astype(self.fast.working_dtype)).astype(z.dtype)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        rest, offset = (z.astype(self.fast.working_dtype), None)
        if stage.rule is not None:
            rest, offset = self._split(z)
        return self.fast.sweep(rest, stage._replace(offset=offset))

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        if stage is None:
            return self.fast.backproject(u.astype(self.fast.working_dtype), None)
        # As an offset, u reaches the rule with all its digits.
        return self.fast.backproject(
            np.zeros(u.shape, self.fast.working_dtype), stage._replace(offset=u)
        )
