"""A on a subspace of x: a support, some coefficients of a basis, or a span."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from phaseless.arrays import Array
from phaseless.conditioning.prepared import Prepared
from phaseless.conditioning.scaling import Preconditioned
from phaseless.operators import Dense, Operator
from phaseless.operators.coordinates import Chain, Columns, Diagonal
from phaseless.operators.probing import estimate_energy
from phaseless.operators.rescaled import Rescaled


class Within(Prepared):
    """Its `core` acts on the coordinates of the subspace, and its columns lead back to x."""

    def __init__(self, whole: Prepared, subspace: Columns) -> None:
        super().__init__(whole.operator)
        self.whole, self.subspace = whole, subspace

    @cached_property
    def core(self) -> Operator:
        core = self.whole.core
        if not core.has_entries:
            return _Restricted(core, self.subspace)
        matrix = core.to_matrix()
        matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32), copy=False)
        return Dense(self.subspace.expand_adjoint(matrix.conj()).conj())

    def coordinates_of(self, x: Array) -> Array:
        return self.subspace.expand_adjoint(self.whole.coordinates_of(x))

    def embedded(self, scaled: Preconditioned) -> Preconditioned:
        columns = Chain(self.subspace, scaled.columns)
        return self.whole.embedded(replace(scaled, columns=columns, seen=columns.seen))


class _Restricted(Rescaled):
    def __init__(self, inner: Operator, subspace: Columns) -> None:
        super().__init__(inner, None, subspace)
        self.subspace, self.rugged = subspace, inner.rugged
        self._selects = type(subspace) is Diagonal and inner.in_own_basis()[1] is None
        self.diagonal_gram = inner.diagonal_gram and self._selects

    def is_generic(self) -> bool:
        return self.inner.is_generic()

    @cached_property
    def row_energy(self) -> Array:
        if self.diagonal_gram:
            return self.inner.row_energy * (self.shape[1] / self.inner.shape[1])
        return estimate_energy(self.apply, self.shape[1], self.working_dtype)

    def column_energy(self, weight: Array) -> Array:
        if self._selects:
            return self.subspace.expand_adjoint(self.inner.column_energy(weight))
        return super().column_energy(weight)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        inner, rows = self.inner.compact(vectors)
        return (self if inner is self.inner else _Restricted(inner, self.subspace)), rows


def on_support(prepared: Prepared, flags: Array | None) -> Prepared:
    return prepared if flags is None else Within(prepared, Diagonal(np.ones(1), flags.ravel()))
