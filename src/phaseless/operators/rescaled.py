"""An operator between a scaling of its rows and a change of its unknowns."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np

from phaseless.arrays import Array, copy_of, download, floating, is_single
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import Basis, Columns, Diagonal
from phaseless.operators.subsets import Subsets
from phaseless.runtime.devices import Device, held
from phaseless.runtime.pointwise import Pointwise


class Rescaled(Operator):
    """diag(rows) · inner · columns, with the inner operator's own sweep."""

    def __init__(
        self, inner: Operator, rows: Array | None = None, columns: Columns | None = None
    ) -> None:
        self.inner, self.columns = inner, columns
        self.rows = None if rows is None else inner.per_row(rows)
        self.threaded, self.states, self.is_linear = inner.threaded, inner.states, inner.is_linear
        self.has_entries = inner.has_entries and type(columns) is Diagonal and rows is None
        self.is_matrix = self.has_entries
        self.output_shape = (inner.shape[0],)
        self.input_shape = (inner.shape[1] if columns is None else columns.width,)
        single = is_single(inner.working_dtype) and not isinstance(columns, Basis)
        self.dtype = floating(single=single, is_complex=inner.is_complex)

    @property
    def precision(self) -> float:
        return self.inner.precision

    @property
    def _is_uniform(self) -> bool:
        """Whether the unknowns are only scaled, and all alike."""
        columns = self.columns
        return columns is None or (
            isinstance(columns, Diagonal) and columns.scale.size == 1 and bool(columns.seen.all())
        )

    @cached_property
    def row_energy(self) -> Array:
        columns = self.columns
        if self.rows is None and isinstance(columns, Diagonal) and columns.scale.size == 1:
            return self.inner.row_energy * columns.mean_square
        return super().row_energy

    def column_energy(self, weight: Array) -> Array:
        if self.columns is None or type(self.columns) is not Diagonal:
            return super().column_energy(weight)
        weight = weight if self.rows is None else self.per_row(weight) * self.rows**2
        return self.columns.expand_adjoint(self.inner.column_energy(weight)) * self.columns.scale

    def to_matrix(self) -> Array:
        if self.has_entries and self.columns is not None:
            return self.columns.expand_adjoint(
                self.inner.to_matrix().astype(self.dtype, copy=False)
            )
        return super().to_matrix()

    def _expand(self, w: Array) -> Array:
        return w if self.columns is None else self.columns.expand(w)

    def _reduce(self, g: Array) -> Array:
        return g if self.columns is None else self.columns.expand_adjoint(g)

    def apply(self, z: Array) -> Array:
        u = self.inner.apply(self._expand(z))
        if self.rows is not None:
            u *= held(self.rows, u)
        return u

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        if self.rows is None:
            g, sums = self.inner.backproject(u, stage)
        else:
            u, sums = copy_of(u), np.empty(0)
            if stage is not None:
                stage = stage if isinstance(u, np.ndarray) else stage.on(self.device)
                sums = download(stage.apply(u, slice(0, self.shape[0]))).astype(float)
            u *= held(self.rows, u)
            g = self.inner.apply_adjoint(u)
        return self._reduce(g), sums

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if self.rows is not None:
            scale = self.rows if stage.scale is None else self.rows * stage.scale
            stage = stage._replace(scale=scale)
        if stage.feedback and self.columns is not None:
            stage = stage._replace(feedback=stage.feedback * self.columns.mean_square)
        g, sums = self.inner.sweep(self._expand(z), stage)
        return self._reduce(g), sums

    def blocks(self, vectors: int) -> Sequence[slice]:
        return [slice(0, self.shape[0])]

    def subsets(self, vectors: int) -> Subsets:
        subsets = self.inner.subsets(vectors)
        return subsets if self._is_uniform else Subsets(subsets.runs)

    def on(self, device: Device) -> Operator:
        twin = copy(self)
        twin.inner = self.inner.on(device)
        stays = self.columns is None or self.columns.works_on(device)
        twin.device = twin.inner.device if stays else None
        return twin

    def around(self, innermost: Operator) -> "Rescaled":
        """The same changes of unknowns before another operator."""
        inner = self.inner.around(innermost) if isinstance(self.inner, Rescaled) else innermost
        return Rescaled(inner, None, self.columns)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return self.apply(z)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += self.apply_adjoint(u)
