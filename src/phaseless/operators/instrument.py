"""Instruments that multiply a window of the unknown by a filter, and propagate it to a camera."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from phaseless.arrays import Array, Shape, abs2
from phaseless.backends.device_array import held
from phaseless.backends.threads import split_evenly
from phaseless.operators.base import Operator
from phaseless.operators.layout import Layout

_BLOCK = 1 << 16  # complex entries that stay in a core's own cache


class Instrument(Operator):
    """Frame k is `propagate(filter_k · window_k(z))`.

    `parameters` holds what `refine=` can fit: at least each frame's "gains" (on its intensity) and
    "shifts" (in pixels). An instrument never changes: `replace` makes another.
    """

    threaded = True
    diagonal_gram = True
    portable = True
    faint = 1e-3

    has_a_rim = False
    """Its light fades out toward the edge of x, where descent alone leaves twists in the phase."""

    def __init__(self, frame: Shape, window: Shape, grid: Shape, corners: Array) -> None:
        count = len(corners)
        self.input_shape, self.output_shape = grid, (count, *frame)
        self.dtype = np.dtype(complex)
        self.window, self.corners = window, corners
        self.parameters = {"gains": np.ones(count), "shifts": np.zeros((count, 2))}
        self.in_use = np.ones(count, bool)
        self._kept: dict[Any, Array] = {}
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

    @abstractmethod
    def slope(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        """The gradient in a parameter, given `back`, that in the waves of `filters`' shape."""

    @abstractmethod
    def stiffness(self, name: str, windows: Array, frames: slice) -> Array:
        """About how much Σ|u|² a unit change in each entry of a parameter makes in these frames."""

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        """Guesses of x from the frames y, up to a factor. The first that fits well is taken."""
        yield np.ones(self.input_shape, complex)

    def stages(self) -> Iterator[Array]:
        """Flags of the frames to fit first, each time more of them."""
        return iter(())

    def guessed(self, y: Array, used: Array) -> tuple["Instrument", Collection[str]]:
        """With a first guess of the parameters that the user did not know, and their names."""
        return self, ()

    def gauged(self, x: Array, names: Collection[str]) -> tuple["Instrument", Array]:
        """Settle what x and the fitted parameters can trade."""
        return self, x

    # What follows from that.

    def replace(self, in_use: Array | None = None, **parameters: Array) -> Self:
        twin = copy(self)
        for name in ("row_energy", "working_dtype"):
            vars(twin).pop(name, None)
        twin.in_use = self.in_use if in_use is None else in_use
        if parameters:
            twin.parameters, twin._kept = self.parameters | parameters, {}
        if "shifts" in parameters:
            twin._kept_until_shifted = {}
        return twin

    def layout(self, shape: Shape, core: Shape, name: str) -> Layout:
        """Frames may also lie along the two axes of a scan, row by row."""
        is_folded = core == self.output_shape and shape[-3:] != core
        if is_folded and len(shape) == 4 and (shape[0] * shape[1], *shape[2:]) == core:
            shape = core
        return super().layout(shape, core, name)

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        """As a solve returns it that has found these parameters."""
        return self.replace(**parameters)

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
            filters = self.make_filters(frames, dtype) * gains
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
        grid = z.reshape(-1, *self.input_shape)
        return np.stack([grid[place] for place in self._places(frames)], axis=1)

    def scatter(self, waves: Array, frames: slice, out: Array) -> None:
        grid = out.reshape(-1, *self.input_shape)
        for index, place in enumerate(self._places(frames)):
            grid[place] += waves[:, index]

    def forward_block(self, z: Array, rows: slice) -> Array:
        frames = self.frames_of(rows)
        grid, filters = z.reshape(-1, 1, *self.input_shape), held(self.filters(frames, z.dtype), z)
        waves = np.empty((len(z), *filters.shape), z.dtype, like=z)
        for index, place in enumerate(self._places(frames)):
            np.multiply(grid[place], filters[:, index], out=waves[:, :, index])
        return np.ascontiguousarray(self.propagate(waves, frames), like=z).reshape(
            len(z) * self.states, -1
        )

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        frames = self.frames_of(rows)
        fields = u.reshape(len(out), self.states, -1, *self.output_shape[1:])
        waves = self.backpropagate(fields, frames)
        waves *= held(self.filters(frames, u.dtype), u).conj()
        self.scatter(waves[:, 0] if self.states == 1 else waves.sum(axis=1), frames, out)

    @cached_property
    def row_energy(self) -> Array:
        """One value for all: the frames' noise, not their filters, should weigh them."""
        return self.in_use * (self.column_energy(np.ones(1)).sum() / self.shape[0])

    def column_energy(self, weight: Array) -> Array:
        total = np.zeros((1, self.shape[1]))
        share = np.prod(self.output_shape[1:]) / np.prod(self.window)
        for frames in map(self.frames_of, self.blocks(1)):
            light = abs2(self.filters(frames, np.dtype(np.complex64))).sum(axis=0, keepdims=True)
            self.scatter(light, frames, total)
        return total[0] * share * weight.mean()

    def mixups(self) -> Iterator[Any]:
        return iter(())
