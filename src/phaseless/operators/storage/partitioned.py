"""A matrix whose rows lie elsewhere, in parts that are each a `Dense` where they are worked on."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.dense import Dense
from phaseless.operators.structure import EDGE, edge_columns, looks_generic
from phaseless.runtime import memory
from phaseless.runtime.pointwise import Pointwise


class Partitioned(Operator):
    threaded = is_matrix = True

    def __init__(self, source: Any) -> None:
        if len(source.shape) != 2 or 0 in source.shape or source.dtype.kind not in "biufc":
            raise InputError(f"A is {source.dtype} of shape {source.shape}, but must be a matrix.")
        self.output_shape, self.input_shape = (int(source.shape[0]),), (int(source.shape[1]),)
        self.dtype = np.dtype(source.dtype)

    @abstractmethod
    def each(
        self,
        work: Callable[..., Any],
        shared: Sequence[Any],
        *long: Array | None,
        rows: slice | None = None,
    ) -> Iterator[Any]:
        """`work(part, *shared, *long)` for each part in turn, with `long` cut to its rows.

        `rows` is one of the `subsets`, if there are any.
        """

    def apply(self, z: Array) -> Array:
        return np.concatenate(list(self.each(Dense.apply, [z])), axis=-1)

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        if stage is None:
            return sum(self.each(Dense.apply_adjoint, [], u)), np.zeros(0)  # type: ignore[return-value]
        return self._staged(_backproject, [], stage, u)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        return self._staged(_sweep, [z], stage)

    def _staged(
        self, work: Any, shared: list[Any], stage: Pointwise, *more: Array
    ) -> tuple[Array, Array]:
        long = (getattr(stage, name) for name in _LONG)
        shared = [stage.rule, stage.parameters, *shared]
        g: Any = 0
        sums: Any = 0
        for own, own_sums in self.each(work, shared, *more, *long, rows=stage.rows):
            g, sums = g + own, sums + own_sums
        return g, sums

    def forward_block(self, z: Array, rows: slice) -> Array:
        return self.apply(z)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += self.apply_adjoint(u)

    @cached_property
    def row_energy(self) -> Array:
        return np.concatenate(list(self.each(getattr, ["row_energy"])))

    def column_energy(self, weight: Array) -> Array:
        return sum(self.each(Dense.column_energy, [], self.per_row(weight)))  # type: ignore[return-value]

    def has_mean(self) -> bool:
        return all(self.each(Dense.has_mean, []))

    def is_generic(self) -> bool:
        room = memory.fits(2 * EDGE * self.shape[0] * self.dtype.itemsize)
        return room and looks_generic(np.concatenate(list(self.each(_edges, []))))


_LONG = "target", "weight", "censored", "offset", "row", "scale"


def _edges(part: Dense) -> Array:
    return edge_columns(part.matrix)


def _stage(rule: Any, parameters: Array | None, long: Sequence[Any]) -> Pointwise:
    return Pointwise(rule, parameters=parameters, **dict(zip(_LONG, long, strict=True)))


def _sweep(part: Dense, rule: Any, parameters: Any, z: Array, *long: Any) -> Any:
    return part.sweep(z, _stage(rule, parameters, long))


def _backproject(part: Dense, rule: Any, parameters: Any, u: Array, *long: Any) -> Any:
    return part.backproject(u, _stage(rule, parameters, long))


def cut(array: Array | None, rows: slice) -> Array | None:
    return None if array is None else np.ascontiguousarray(array[..., rows])
