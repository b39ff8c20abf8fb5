"""A rig of several operators."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from functools import cached_property
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np

from phaseless.arrays import Array, cast, copy_of, dtype_of, namespace, zeros
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.convert import as_operator
from phaseless.operators.model import Gradients, Pullback
from phaseless.operators.subsets import Subsets
from phaseless.runtime.devices import Device, held
from phaseless.runtime.pointwise import Pointwise

_Back: TypeAlias = Callable[[Array, Gradients], Array]


class _Combined(Operator):
    """A parameter keeps its name, unless several parts have it: then it is name_0, name_1, …"""

    def __init__(self, *parts: Any) -> None:
        if not parts:
            raise InputError(f"{type(self).__name__} needs at least one operator.")
        self.parts = parts = [as_operator(part) for part in parts]  # type: ignore[assignment]
        self.dtype = np.result_type(*(part.working_dtype for part in parts))
        for flag in ("threaded", "portable", "is_linear"):
            setattr(self, flag, all(getattr(part, flag) for part in parts))
        for flag in ("ill_conditioned", "has_twins", "takes_real"):
            setattr(self, flag, any(getattr(part, flag) for part in parts))
        counts = Counter(name for part in parts for name in part.parameters)
        self._names = [
            {name if counts[name] == 1 else f"{name}_{index}": name for name in part.parameters}
            for index, part in enumerate(parts)
        ]
        owners = [
            (key, p, name)
            for p, own in zip(parts, self._names, strict=True)
            for key, name in own.items()
        ]
        self.parameters = {key: part.parameters[name] for key, part, name in owners}
        self.positive = {key for key, part, name in owners if name in part.positive}
        self.missing = tuple(key for key, part, name in owners if name in part.missing)

    @property
    def precision(self) -> float:
        return max(part.precision for part in self.parts)

    def _shares(self, parameters: dict[str, Array]) -> Iterator[tuple[Operator, dict[str, Array]]]:
        for part, names in zip(self.parts, self._names, strict=True):
            yield part, {name: parameters[key] for key, name in names.items() if key in parameters}

    def replace(self, **parameters: Any) -> Self:
        return type(self)(*(p.replace(**own) if own else p for p, own in self._shares(parameters)))

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        return type(self)(
            *(p.with_fitted(own) if own else p for p, own in self._shares(parameters))
        )

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        """A fitted probe, in any part, can take over the scale of x."""
        yield x
        yield x * (np.linalg.norm(near) / (np.linalg.norm(x * (near != 0)) or 1))

    def _linearized(self, index: int, z: Array, names: Collection[str]) -> tuple[Array, _Back]:
        """Return a part's fields of a stack, and a pullback that returns the stack's gradient."""
        part = self.parts[index]
        own = {key: name for key, name in self._names[index].items() if key in names}
        if part.is_linear and not own:
            return _through(part, z, adjoint=False), lambda v, out: _through(part, v, adjoint=True)
        # A real operator takes the real and the imaginary parts one by one.
        split = z.dtype.kind == "c" and not part.is_complex
        vectors = np.concatenate([z.real, z.imag]) if split else z
        whole = slice(0, part.shape[0])
        fields, pullbacks = zip(
            *(part.linearize(x[None], whole, own.values()) for x in vectors), strict=True
        )

        def back(v: Array, out: Gradients) -> Array:
            g, shared = np.zeros_like(vectors), {name: out[key] for key, name in own.items()}
            v = (np.concatenate([v.real, v.imag]) if split else v).reshape(len(g), part.states, -1)
            for pullback, change, gradient in zip(pullbacks, v, g, strict=True):
                pullback(change.copy(), shared | {"x": gradient[None]})
            return g[: len(z)] + 1j * g[len(z) :] if split else g

        u = np.concatenate(fields)
        return u[: len(u) // 2] + 1j * u[len(u) // 2 :] if split else u, back


def _through(part: Operator, stack: Array, adjoint: bool) -> Array:
    function = part.apply_adjoint if adjoint else part.apply
    if (dtype := dtype_of(stack)).kind == "c" and not part.is_complex:
        xp = namespace(stack)
        first, second = (function(copy_of(half(stack))) for half in (xp.real, xp.imag))
        return first + 1j * cast(second, dtype)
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
        self.states = max(part.states for part in self.parts)
        self.faint = max(part.faint for part in self.parts)
        self.pixel_size = next(filter(None, (part.pixel_size for part in self.parts)), None)
        self.diagonal_gram = all(
            p.diagonal_gram and p.in_own_basis()[1] is None for p in self.parts
        )
        # Whether the parts' own blocks can be used as they are.
        kinds = {(part.is_complex, part.states) for part in self.parts}
        self._by_blocks = all(part.blockwise for part in self.parts) and len(kinds) == 1
        self._by_blocks &= self.is_linear and not self.parameters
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
            part.forward_block(z, own)
            if self._by_blocks
            else self._padded(part, _through(part, z, adjoint=False))
            for part, own, _ in self._pieces(rows)
        ]
        return fields[0] if len(fields) == 1 else namespace(z).concat(fields, axis=1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        for part, own, place in self._pieces(rows):
            if self._by_blocks:
                part.adjoint_block(u[:, place], own, out)
            else:
                out += _through(part, self._cut(part, u[:, place]), adjoint=True)

    def _padded(self, part: Operator, u: Array) -> Array:
        """Give a part that has fewer states than another some that are dark."""
        if part.states == self.states:
            return u
        xp, (count, m) = namespace(u), u.shape
        padded = zeros((count // part.states, self.states, m), u)
        padded[:, : part.states, :] = xp.reshape(u, (-1, part.states, m))
        return xp.reshape(padded, (-1, m))

    def _cut(self, part: Operator, u: Array) -> Array:
        xp, m = namespace(u), u.shape[1]
        return xp.reshape(xp.reshape(u, (-1, self.states, m))[:, : part.states, :], (-1, m))

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        if self._by_blocks:
            return super().linearize(z, rows, names)
        fields, backs = zip(
            *(self._linearized(i, z, names) for i in range(len(self.parts))), strict=True
        )

        def pullback(v: Array, out: Gradients) -> None:
            for back, (part, _, place) in zip(backs, self._pieces(rows), strict=True):
                out["x"] += back(self._cut(part, v[:, place]), out)

        return np.concatenate([*map(self._padded, self.parts, fields)], axis=1), pullback

    def _frames(self, y: Array, used: Array) -> Iterator[tuple[Operator, Array, Array]]:
        for part, _, place in self._pieces(slice(0, self.shape[0])):
            yield part, *(a.ravel()[place].reshape(part.output_shape) for a in (y, used))  # type: ignore[misc]

    def guessed(self, y: Array, used: Array) -> Self:
        return type(self)(*(part.guessed(*frames) for part, *frames in self._frames(y, used)))

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        for part, *frames in self._frames(y, used):
            yield from part.starts(frames[0], frames[1], refined)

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

    _gain: Array | None = None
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
        self.states = prod(part.states for part in self.parts)
        self.takes_real = self.parts[-1].takes_real

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        backs = []
        for index in reversed(range(len(self.parts))):
            z, back = self._linearized(index, z, names)
            backs.append(back)

        def pullback(v: Array, out: Gradients) -> None:
            for back in reversed(backs):
                v = back(v, out)
            out["x"] += v

        return z, pullback

    def guessed(self, y: Array, used: Array) -> Self:
        if any(part.missing for part in self.parts[1:]):
            raise InputError(
                "A probe can be guessed only in the part that the camera sees: give it."
            )
        return type(self)(self.parts[0].guessed(y, used), *self.parts[1:])

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        for x in self.parts[0].starts(y, used, refined):
            yield self._back(np.tile(x.ravel() + 0j, (self.states // self.parts[0].states, 1)))
        yield from super().starts(y, used, refined)

    def forward_block(self, z: Array, rows: slice) -> Array:
        return _through(self.parts[0], self._inwards(z), adjoint=False)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        out += self._back(_through(self.parts[0], u, adjoint=True))

    def _gained(self, z: Array) -> Array:
        if self._gain is None:
            return z
        return z * held(self._gain, z, self._gain.dtype)

    def _inwards(self, z: Array) -> Array:
        """Through all the parts but the outermost."""
        w = self._gained(z)
        for part in self.parts[:0:-1]:
            w = _through(part, w, adjoint=False)
        return cast(w, dtype_of(z))

    def _back(self, g: Array) -> Array:
        w = self._gained(g)
        for part in self.parts[1:]:
            w = _through(part, w, adjoint=True)
        return cast(w, dtype_of(g))

    @property
    def _outer_sweeps(self) -> bool:
        return self.parts[0].is_complex == self.is_complex

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if not self._outer_sweeps:
            return super().sweep(z, stage)
        xp = namespace(z)
        w = self._inwards(xp.reshape(z, (-1, z.shape[2])))
        g, sums = self.parts[0].sweep(xp.reshape(w, (z.shape[0], -1, w.shape[1])), stage)
        return xp.reshape(self._back(xp.reshape(g, w.shape)), z.shape), sums

    def subsets(self, vectors: int) -> Subsets:
        return Subsets(self.parts[0].subsets(vectors).runs if self._outer_sweeps else ())

    def on(self, device: Device) -> Operator:
        twin = copy(self)
        twin._gain = None if self._gain is None else self._gain.astype(device.narrowed(float))
        return Operator.on(twin, device)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        outer, factors = self.parts[0].compact(vectors)
        if outer is self.parts[0] or not self._outer_sweeps or not self.row_energy.any():
            return super().compact(vectors)
        gain = np.sqrt(self.parts[0].row_energy.mean() / self.row_energy.mean(), dtype=float)
        twin = Composed(outer, *self.parts[1:])
        twin.dtype, twin._gain = outer.working_dtype, np.array([gain])
        return twin, factors / gain
