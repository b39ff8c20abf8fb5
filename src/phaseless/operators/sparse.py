"""A SciPy sparse matrix."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array, floating, is_single
from phaseless.backends.threads import split_evenly
from phaseless.errors import InputError
from phaseless.operators.base import Operator

_THREADED_FROM = 1 << 18  # stored entries


class Sparse(Operator):
    threaded = True

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse import csr_array

        if matrix.ndim != 2 or 0 in matrix.shape:
            raise InputError(f"A has shape {matrix.shape}, but must have rows and columns.")
        self.dtype = floating(single=is_single(matrix.dtype), is_complex=matrix.dtype.kind == "c")
        self.output_shape, self.input_shape = matrix.shape[:1], matrix.shape[1:]
        whole = csr_array(matrix, dtype=self.dtype)
        self._rows = split_evenly(matrix.shape[0], 1 + (whole.nnz >= _THREADED_FROM))
        self._parts = {rows.start: whole[rows].copy() for rows in self._rows}
        for part in self._parts.values():
            part.sum_duplicates()
        self._transposes = {start: part.T for start, part in self._parts.items()}

    def blocks(self, vectors: int) -> Sequence[slice]:
        return self._rows

    def forward_block(self, z: Array, rows: slice) -> Array:
        return np.ascontiguousarray((self._parts[rows.start] @ z.T).T, z.dtype)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += (self._transposes[rows.start] @ u.T.conj()).T.conj()

    def _squares(self, rows: slice) -> Any:
        return abs(self._parts[rows.start]).astype(float).power(2)

    @cached_property
    def row_energy(self) -> Array:
        return np.concatenate([self._squares(rows).sum(axis=1) for rows in self._rows])

    def column_energy(self, weight: Array) -> Array:
        weight = self.per_row(weight)
        return np.sum([weight[rows] @ self._squares(rows) for rows in self._rows], axis=0)

    def is_linked(self) -> bool:
        from scipy.sparse import vstack

        return is_connected(vstack(list(self._parts.values())) != 0)

    def to_matrix(self) -> Array:
        return np.concatenate([part.toarray() for part in self._parts.values()])


def is_connected(pattern: Any) -> bool:
    """Whether shared rows join all the columns that have entries."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import connected_components

    links = csr_array(pattern)
    labels = connected_components(block_array([[None, links.T], [links, None]]), directed=False)[1]
    return len(np.unique(labels[links.indices])) <= 1
