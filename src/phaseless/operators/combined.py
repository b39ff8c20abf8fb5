"""A rig of several operators."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.backends.pointwise import Pointwise
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.convert import as_operator
from phaseless.operators.subsets import Subsets


class _Combined(Operator):
    def __init__(self, *parts: Any) -> None:
        if not parts:
            raise InputError(f"{type(self).__name__} needs at least one operator.")
        self.parts = [as_operator(part) for part in parts]
        self.dtype = np.result_type(*(part.working_dtype for part in self.parts))
        self.threaded = all(part.threaded for part in self.parts)
        self.portable = all(part.portable for part in self.parts)

    @property
    def precision(self) -> float:
        return max(part.precision for part in self.parts)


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
        self.diagonal_gram = all(
            p.diagonal_gram and p.in_own_basis()[1] is None for p in self.parts
        )
        # Whether the parts' own blocks can be used as they are.
        kinds = {(part.is_complex, part.states) for part in self.parts}
        self._by_blocks = all(part.blockwise for part in self.parts) and len(kinds) == 1
        grains = {part.grain for part in self.parts}
        self.grain = grains.pop() if self._by_blocks and len(grains) == 1 else 0

    @cached_property
    def _owners(self) -> list[tuple[Operator, int]]:
        """Each part, with its first row."""
        return [
            (p, stop - p.shape[0]) for p, stop in zip(self.parts, self._edges.tolist(), strict=True)
        ]

    @property
    def row_work(self) -> float:
        return min(part.row_work for part in self.parts)

    def blocks(self, vectors: int) -> Sequence[slice]:
        if not self._by_blocks:
            return super().blocks(vectors)
        return [
            slice(top + rows.start, top + rows.stop)
            for part, top in self._owners
            for rows in part.blocks(vectors)
        ]

    def _pieces(self, rows: slice) -> Iterator[tuple[Operator, slice, slice]]:
        """The parts that have some of these rows: with their own rows, and the place of those."""
        for part, top in self._owners:
            start, stop = max(rows.start, top), min(rows.stop, top + part.shape[0])
            if start < stop:
                yield (
                    part,
                    slice(start - top, stop - top),
                    slice(start - rows.start, stop - rows.start),
                )

    def forward_block(self, z: Array, rows: slice) -> Array:
        fields = [
            part.forward_block(z, own) if self._by_blocks else _through(part, z, adjoint=False)
            for part, own, _ in self._pieces(rows)
        ]
        return fields[0] if len(fields) == 1 else np.concatenate(fields, axis=1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        for part, own, place in self._pieces(rows):
            if self._by_blocks:
                part.adjoint_block(u[:, place], own, out)
            else:
                out += _through(part, u[:, place], adjoint=True)

    @cached_property
    def row_energy(self) -> Array:
        return np.concatenate([part.per_row(part.row_energy) for part in self.parts])

    def column_energy(self, weight: Array) -> Array:
        weights = np.split(self.per_row(weight), self._edges[:-1])
        return np.sum(
            [p.column_energy(w) for p, w in zip(self.parts, weights, strict=True)], axis=0
        )

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        twins, factors = zip(*(part.compact(vectors) for part in self.parts), strict=True)
        if not self._by_blocks or len({twin.working_dtype for twin in twins}) > 1:
            return super().compact(vectors)
        return Stacked(*twins), np.concatenate(
            [p.per_row(f) for p, f in zip(self.parts, factors, strict=True)]
        )


class Composed(_Combined):
    """`Composed(A, B) @ x` is `A @ (B @ x)`, with B's result reshaped as A needs."""

    _gain: np.float64 | None = None
    """Takes the inner parts' units out, in double precision, before a rounded outermost part."""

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
        return _through(self.parts[0], self._inwards(z), adjoint=False)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += self._back(_through(self.parts[0], u, adjoint=True))

    def _inwards(self, z: Array) -> Array:
        """Through all the parts but the outermost."""
        w = z if self._gain is None else z * self._gain
        for part in self.parts[:0:-1]:
            w = _through(part, w, adjoint=False)
        return w.astype(z.dtype, copy=False)

    def _back(self, g: Array) -> Array:
        w = g if self._gain is None else g * self._gain
        for part in self.parts[1:]:
            w = _through(part, w, adjoint=True)
        return w.astype(g.dtype, copy=False)

    @property
    def _outer_sweeps(self) -> bool:
        return self.parts[0].is_complex == self.is_complex and self.parts[0].states == 1

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if not self._outer_sweeps:
            return super().sweep(z, stage)
        w = self._inwards(z.reshape(-1, z.shape[2]))
        g, sums = self.parts[0].sweep(w.reshape(*z.shape[:2], -1), stage)
        return self._back(g.reshape(w.shape)).reshape(z.shape), sums

    def subsets(self, vectors: int) -> Subsets:
        return Subsets(self.parts[0].subsets(vectors).runs if self._outer_sweeps else ())

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        outer, factors = self.parts[0].compact(vectors)
        if outer is self.parts[0] or not self._outer_sweeps or not self.row_energy.any():
            return super().compact(vectors)
        gain = np.sqrt(self.parts[0].row_energy.mean() / self.row_energy.mean(), dtype=float)
        twin = Composed(outer, *self.parts[1:])
        twin.dtype, twin._gain = outer.working_dtype, gain
        return twin, factors / gain
