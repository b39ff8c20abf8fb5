"""Instruments that multiply a window of the unknown by a filter, and propagate it to a camera."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from math import prod
from typing import Any, Self

import numpy as np

from phaseless.arrays import Array, Shape, abs2, conj, dtype_of, namespace
from phaseless.data.layout import Layout
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.model import Gradients, Pullback
from phaseless.runtime.devices import held
from phaseless.runtime.threads import split_evenly

PER_FRAME = "shifts", "gains"
_EVEN_GAINS = 0.3  # in the logarithm; frames of other stated exposures are not compared
_BLOCK = 1 << 16  # complex entries that stay in a core's own cache


class Instrument(Operator):
    """Frame k is `propagate(filter_k · window_k(z))`.

    `parameters` holds at least each frame's "gains", on its intensity, and "shifts", in pixels.
    """

    threaded = portable = diagonal_gram = ill_conditioned = True
    positive = ("gains",)
    per_frame: tuple[str, ...] = PER_FRAME
    faint = 1e-3
    share = 1.0
    """Of the light that leaves a window, the part that reaches the frame."""

    def __init__(self, frame: Shape, window: Shape, grid: Shape, corners: Array) -> None:
        count = len(corners)
        self.input_shape, self.grid_shape, self.output_shape = grid, grid, (count, *frame)
        self.dtype = np.dtype(complex)
        self.window, self.corners = window, corners
        self.parameters = {"gains": np.ones(count), "shifts": np.zeros((count, 2))}
        self.in_use = np.ones(count, bool)
        self._kept: dict[Any, Any] = {}
        self._kept_until_shifted: dict[Any, Array] = {}

    # What an instrument writes.

    @abstractmethod
    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """(frames, *window) without the gains; with several `states`, those come first."""

    @abstractmethod
    def propagate(self, waves: Array, frames: slice) -> Array:
        """From (..., frames, *window) to the camera. May overwrite its input."""

    @abstractmethod
    def backpropagate(self, fields: Array, frames: slice) -> Array:
        """The adjoint."""

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        """Return the gradient in a parameter, given `back`, which is that in the filtered waves."""
        raise InputError(f"{type(self).__name__} needs a method gradient, for {name!r}.")

    @abstractmethod
    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        """Return what these frames add to a parameter's `hessian_diagonal`."""

    def first_frames(self) -> Iterator[Array]:
        """Yield flags of the frames to fit first, each time more of them."""
        return iter(())

    # What follows from that.

    def replace(self, in_use: Array | None = None, **parameters: Any) -> Self:
        twin = super().replace(**parameters)
        twin.in_use = self.in_use if in_use is None else in_use
        if parameters:
            twin._kept = {}
        if "shifts" in parameters:
            twin._kept_until_shifted = {}
        return twin

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        return self.replace(np.ones_like(self.in_use), **parameters)

    def partial_models(self) -> Iterator[tuple[Self, float]]:
        for flags in self.first_frames():
            if (flags := flags & self.in_use).any():
                yield self.replace(flags), flags.sum() / self.in_use.sum()

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        frames = self.frames_of(rows)
        windows, filters = self.windows(z, frames)[0], self.filters(frames, z.dtype)

        def pullback(v: Array, out: Gradients) -> None:
            back = self.backpropagate(v.reshape(self.states, -1, *self.output_shape[1:]), frames)
            pulled = back * filters.conj()
            pulled = reduce(np.add, pulled)  # over the states
            self.scatter(pulled[None], frames, out["x"])
            self._add_gradients(names, windows, back, pulled, frames, out)

        fields = np.ascontiguousarray(self.propagate(windows * filters, frames))
        return fields.reshape(self.states, -1), pullback

    def _add_gradients(
        self,
        names: Collection[str],
        windows: Array,
        back: Array,
        pulled: Array,
        frames: slice,
        out: Gradients,
    ) -> None:
        for name in names:
            if name == "gains":
                overlap = np.vecdot(*(v.reshape(len(v), -1) for v in (windows, pulled))).real
                part = overlap / (2 * self.parameters[name][frames])
            else:
                part = self.gradient(name, windows, back, frames)
            out[name][frames if name in self.per_frame else ...] += part

    def hessian_diagonal(self, name: str, z: Array) -> Array | None:
        total, z = np.zeros(self.parameters[name].shape), z.astype(np.complex64)
        for frames in map(self.frames_of, self.blocks(1)):
            windows = self.windows(z, frames)[0]
            if name == "gains":
                light = abs2(windows * self.filters(frames, z.dtype)).sum(axis=(0, 2, 3))
                part = light / (2 * self.parameters[name][frames] ** 2)
            else:
                part = self.curvature(name, windows, frames)
            total[frames if name in self.per_frame else ...] += part
        # The rim of a probe is barely seen, and must not be scaled up as far as the rest.
        return total + (0.01 * total.mean() if "probe" in name else 1e-9 * total.max())

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """Give the gains a geometric mean of 1, and interpolate for frames that are not in use."""
        fitted = {name: self.parameters[name] for name in PER_FRAME if name in names}
        if "gains" in fitted and "scale" not in names:
            typical = np.exp(np.log(fitted["gains"][self.in_use]).mean())
            fitted["gains"], x = fitted["gains"] / typical, x * np.sqrt(typical)
        return self.replace(**{k: interpolated(v, self.in_use) for k, v in fitted.items()}), x

    def layout(self, shape: Shape, core: Shape, name: str) -> Layout:
        """Frames may also lie along the two axes of a scan, row by row."""
        is_folded = core == self.output_shape and shape[-3:] != core
        if is_folded and len(shape) == 4 and (shape[0] * shape[1], *shape[2:]) == core:
            shape = core
        return super().layout(shape, core, name)

    def frames_alike(self) -> Array:
        gains = self.parameters["gains"]
        return abs(np.log(np.maximum(gains / np.median(gains), 1e-9))) < _EVEN_GAINS

    def restricted(self, rows: Array) -> Self:
        return self.replace(self.in_use & rows.reshape(len(self.in_use), -1).any(axis=1))

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        twin = self.replace()
        twin.dtype = np.dtype(np.complex64)
        return twin, np.ones(1)

    def filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """(states, frames, *window)."""
        key = frames.start, frames.stop, dtype
        if key not in self._kept:
            gains = np.sqrt(self.parameters["gains"][frames, None, None]).astype(dtype)
            filters = self.make_filters(frames, dtype)
            filters = filters * gains if (gains != 1).any() or filters.shape[-3] == 1 else filters
            self._kept[key] = filters.reshape(self.states, -1, *self.window)
        return self._kept[key]

    def frames_of(self, rows: slice) -> slice:
        size = self.shape[0] // len(self.in_use)
        return slice(rows.start // size, rows.stop // size)

    def blocks(self, vectors: int) -> Sequence[slice]:
        count = len(self.in_use)
        size, work = (
            self.shape[0] // count,
            count * vectors * self.states * self.window[0] * self.window[1],
        )
        cuts = {run.start for run in split_evenly(count, work // _BLOCK)}
        edges = sorted({*cuts, *(np.flatnonzero(np.diff(self.in_use)) + 1).tolist(), count})
        return [slice(a * size, b * size) for a, b in pairwise(edges) if self.in_use[a]]

    def _places(self, frames: slice) -> Iterator[tuple[Any, slice, slice]]:
        height, width = self.window
        for top, left in self.corners[frames].tolist():
            yield ..., slice(top, top + height), slice(left, left + width)

    def windows(self, z: Array, frames: slice) -> Array:
        """Return a copy of what each frame sees of each x, as (vectors, frames, *window)."""
        xp = namespace(z)
        grid = xp.reshape(z, (-1, *self.grid_shape))
        return xp.stack([grid[place] for place in self._places(frames)], axis=1)

    def scatter(self, waves: Array, frames: slice, out: Array) -> None:
        """Add the adjoint of `windows` to `out`."""
        grid = namespace(out).reshape(out, (-1, *self.grid_shape))
        for index, place in enumerate(self._places(frames)):
            grid[place] += waves[:, index, ...]

    def forward_block(self, z: Array, rows: slice) -> Array:
        frames = self.frames_of(rows)
        waves, filters = self.windows(z, frames)[:, None, ...], self.filters(frames, dtype_of(z))
        if self.states == 1:
            waves *= held(filters, z)
        else:
            waves = waves * held(filters, z)
        fields = self.propagate(waves, frames)
        return namespace(z).reshape(fields, (z.shape[0] * self.states, -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        xp, frames = namespace(u), self.frames_of(rows)
        fields = xp.reshape(u, (out.shape[0], self.states, -1, *self.output_shape[1:]))
        waves = self.backpropagate(fields, frames)
        waves *= conj(held(self.filters(frames, dtype_of(u)), u))
        self.scatter(waves[:, 0, ...] if self.states == 1 else xp.sum(waves, axis=1), frames, out)

    @cached_property
    def row_energy(self) -> Array:
        """One value for all: the frames' noise, not their filters, should weigh them."""
        return self.in_use * (self.column_energy(np.ones(1)).sum() / self.shape[0])

    def column_energy(self, weight: Array) -> Array:
        total = np.zeros((1, prod(self.grid_shape)))
        for frames in map(self.frames_of, self.blocks(1)):
            self.add_light(frames, total)
        return np.tile(total[0] * self.share * weight.mean(), self.shape[1] // total.size)

    def add_light(self, frames: slice, out: Array) -> None:
        """Add the light that some frames put on each entry of the grid."""
        light = abs2(self.filters(frames, np.dtype(np.complex64))).sum(axis=0, keepdims=True)
        self.scatter(light, frames, out)

    def mixups(self) -> Iterator[Any]:
        return iter(())


def interpolated(values: Array, known: Array) -> Array:
    """Fill in values along the frames' own order, which is usually that of time."""
    index = np.arange(len(known))
    columns = [np.interp(index, index[known], c[known]) for c in values.reshape(len(known), -1).T]
    return np.transpose(columns).reshape(values.shape)
