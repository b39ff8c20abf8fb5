"""An operator with the copies and factorisations that solves can share."""

from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import Array, is_single
from phaseless.conditioning.condition import is_well_conditioned
from phaseless.conditioning.scaling import Preconditioned, diagonally_scaled
from phaseless.conditioning.whitening import whitened
from phaseless.operators import Dense, Operator, as_operator
from phaseless.operators.rescaled import Rescaled
from phaseless.operators.storage.partitioned import Partitioned
from phaseless.operators.wrapper import Wrapper
from phaseless.runtime import memory
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import cores

_LARGEST_EXPANSION = 1 << 25  # entries of an operator that may be written out as a matrix
_MANY = 1 << 20


class Prepared(Wrapper):
    """The preconditioned systems are made when first asked for."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator)
        self._known: dict[bool, Preconditioned] = {}

    def apply(self, z: Array) -> Array:
        return self.operator.apply(z)

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        return self.operator.backproject(u, stage)

    @cached_property
    def core(self) -> Operator:
        """The operator; for a real matrix in a complex type, such as exp(iπ·bits), a real one."""
        operator = self.operator
        if not (operator.has_entries and operator.is_complex):
            return operator
        matrix = operator.to_matrix()
        rounding = 1e-6 if is_single(matrix.dtype) else 1e-14
        if all((abs(row.imag) <= rounding * abs(row.real)).all() for row in matrix) and memory.fits(
            matrix.nbytes / 2
        ):
            return Dense(np.ascontiguousarray(matrix.real))
        return operator

    @cached_property
    def generic(self) -> bool:
        return self.core.is_generic()

    @cached_property
    def hides_phase(self) -> bool:
        """Whether A is real and has a mean, so that the phase of x barely changes y."""
        return not self.core.is_complex and self.core.has_mean()

    @cached_property
    def linked(self) -> bool:
        return self.generic or self.core.is_linked()

    @cached_property
    def with_reference(self) -> "Prepared":
        """One more unknown: a field that reaches every measurement alike."""
        matrix = self.core.to_matrix()
        memory.require(matrix.nbytes, "A with a column for the reference field")
        return Prepared(Dense(np.column_stack([matrix, np.ones(len(matrix), matrix.dtype)])))

    def restricted(self, rows: Array) -> "Prepared":
        """Itself, unless the other rows may be all that see or link some entries of x."""
        if (own := self.core.restricted(rows)) is not None:
            return Prepared(own)
        if self.generic:
            return self
        core = self.core
        if core.has_entries and memory.fits(8 * prod(core.shape)):
            return Prepared(Dense(core.to_matrix() * rows[:, None]))
        lost = (core.column_energy(rows * 1.0) == 0) & (core.column_energy(np.ones(1)) > 0)
        return Prepared(Rescaled(core, rows * 1.0)) if lost.any() else self

    @property
    def can_whiten(self) -> bool:
        m, n = self.core.shape
        written_out = self.core.is_matrix or m * n <= _LARGEST_EXPANSION
        if self.core.diagonal_gram or self.states > 1:
            return False
        return written_out and memory.fits(32 * n * n * (1 + self.core.is_complex))

    def preconditioned(self, real: bool, vectors: int, white: bool = False) -> Preconditioned:
        """Return the form that solves so many systems soonest; with `white`, a whitened one."""
        real = real and self.core.is_complex
        known = self._known.get(real)
        if known is not None and (known.white or not white or not self.can_whiten):
            return known
        scaled = self.embedded(self._build(real, vectors, white))
        self._known[real] = replace(scaled, passes=0) if scaled.passes else scaled
        return scaled

    def unscaled(self, real: bool, vectors: int) -> Preconditioned:
        """Only a change of units, as a published method expects."""
        scaled = diagonally_scaled(
            self.core, vectors, real=real, scale_rows=False, scale_columns=False
        )
        return self.embedded(scaled)

    def embedded(self, scaled: Preconditioned) -> Preconditioned:
        """Give a preconditioned `core` the columns that lead to the user's x."""
        return scaled

    def coordinates_of(self, x: Array) -> Array:
        """Return the coordinates on which `core` acts."""
        return x

    def _build(self, real: bool, vectors: int, white: bool) -> Preconditioned:
        operator = self.core
        m, n = operator.shape
        if operator.diagonal_gram and not (real and operator.in_own_basis()[1]):
            return diagonally_scaled(operator, vectors, real=real, scale_columns=True)
        # Whitening costs about what it saves on n/27 systems. It also spares the probe, which is
        # worth 16 of them unless A is so tall that a part of one pass will do.
        pays = m < 5 * n or (operator.has_entries and n <= 27 * max(vectors, 16 * (m < 64 * n), 1))
        passes = 0.0
        if not (self.can_whiten and (white or pays)):
            scaled = diagonally_scaled(
                operator, vectors, real=real, scale_columns=not self.can_whiten
            )
            sound, passes = is_well_conditioned(scaled.fast)
            if sound or not self.can_whiten:
                return replace(scaled, passes=passes, probed_badly=not sound)
            del scaled  # its copy of A makes room for the next
        matrix = (
            operator if isinstance(operator, Dense | Partitioned) else Dense(operator.to_matrix())
        )
        if not operator.is_matrix:
            passes += n // 2
            self.generic = matrix.is_generic()  # now that the entries can be seen
        return replace(whitened(matrix, real, vectors), passes=passes)


def prepare(A: Any) -> Prepared:
    """Pay once for the copies and factorisations of A, to solve with it many times.

    A itself is not copied, and must not change afterwards.
    """
    prepared = A if isinstance(A, Prepared) else Prepared(as_operator(A))
    with cores(prepared.threaded), np.errstate(all="ignore"):
        prepared.preconditioned(real=False, vectors=_MANY, white=prepared.core.has_entries)
    return prepared
