"""A SciPy sparse matrix."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, floating, is_single
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.structure import is_connected, with_parts_negated
from phaseless.runtime import memory
from phaseless.runtime.threads import split_evenly

_THREADED_FROM = 1 << 18  # stored entries


class Sparse(Operator):
    threaded = shows_columns = True
    grain = 1

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse import csr_array

        if matrix.ndim != 2 or 0 in matrix.shape:
            raise InputError(f"A has shape {matrix.shape}, but must have rows and columns.")
        self.dtype = floating(single=is_single(matrix.dtype), is_complex=matrix.dtype.kind == "c")
        self.output_shape, self.input_shape = matrix.shape[:1], matrix.shape[1:]
        self.matrix = csr_array(matrix, dtype=self.dtype, copy=True)
        self.matrix.sum_duplicates()
        self._views: dict[tuple[int, int], tuple[Any, Any]] = {}

    def blocks(self, vectors: int) -> Sequence[slice]:
        return split_evenly(self.shape[0], 1 + (self.matrix.nnz >= _THREADED_FROM))

    @property
    def row_work(self) -> float:
        return 24 * max(self.matrix.nnz / self.shape[0], 1)

    def _part(self, rows: slice) -> tuple[Any, Any]:
        """Some rows and their transpose, on the entries of the whole."""
        if (key := (rows.start, rows.stop)) not in self._views:
            whole, edges = self.matrix, self.matrix.indptr[rows.start : rows.stop + 1]
            shape, own = (len(edges) - 1, self.shape[1]), slice(edges[0], edges[-1])
            views = type(whole)(shape, dtype=self.dtype), type(whole)(shape, dtype=self.dtype).T
            for view in views:  # the constructor would copy them
                view.data, view.indices = whole.data[own], whole.indices[own]
                view.indptr = edges - edges[0]
            self._views[key] = views
        return self._views[key]

    def forward_block(self, z: Array, rows: slice) -> Array:
        return np.ascontiguousarray((self._part(rows)[0] @ z.T).T, z.dtype)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += (self._part(rows)[1] @ u.T.conj()).T.conj()

    def _squares(self) -> Any:
        whole = self.matrix
        squares = abs2(whole.data.astype(np.promote_types(self.dtype, float), copy=False))
        return type(whole)((squares, whole.indices, whole.indptr), whole.shape)

    @cached_property
    def row_energy(self) -> Array:
        return self._squares().sum(axis=1)

    def column_energy(self, weight: Array) -> Array:
        return self.per_row(weight) @ self._squares()

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        whole, scale = self.matrix, np.sqrt(self.row_energy.max())
        if is_single(self.dtype) or not memory.fits(whole.data.nbytes):
            return super().compact(vectors)
        twin = copy(self)
        twin.dtype = twin.working_dtype = floating(single=True, is_complex=self.is_complex)
        entries = np.multiply(whole.data, 1 / scale, out=np.empty(whole.nnz, twin.dtype))
        twin.matrix = type(whole)((entries, whole.indices, whole.indptr), whole.shape)
        twin.row_energy, twin._views = self.row_energy / scale**2, {}
        return twin, np.array([scale])

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        return with_parts_negated(self.matrix, x, noise)

    def is_linked(self) -> bool:
        return is_connected(self.matrix != 0)

    def to_matrix(self) -> Array:
        return self.matrix.toarray()
