"""y as the user gives it, checked, and served to the solver in clean chunks."""

from collections import Counter
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from phaseless.arrays import Array, is_single, numeric
from phaseless.data.clipping import find_clipping
from phaseless.data.defects import odd_frames, stuck_pixels
from phaseless.data.layout import Layout, placement
from phaseless.errors import InputError
from phaseless.runtime import memory
from phaseless.runtime.stored import StoredStack, is_stored, is_too_large
from phaseless.runtime.threads import split_evenly, thread_count

if TYPE_CHECKING:
    from phaseless.operators import Operator

_CHUNK = 1 << 20  # measurements in work at a time
_BYTES_IN_WORK = 100  # for each of them


@dataclass(frozen=True)
class Chunk:
    """Some systems' intensities, less any known background. None stands for the plain case."""

    systems: Array
    y: Array  # (systems, m), double; 0 where not used
    used: Array | None
    censored: Array | None = None
    pedestal: Array | None = None  # the background that was taken off, and still adds shot noise
    weights: Array | None = None


class Measurements:
    def __init__(
        self,
        operator: "Operator",
        y: Any,
        *,
        amplitudes: bool = False,
        mask: Any = None,
        background: Any = None,
        saturation: Any = "auto",
        weights: Any = None,
    ) -> None:
        values = y if is_too_large(y) else numeric(y, "y")
        if values.dtype.kind == "c":
            raise InputError(
                "y is complex, but must hold measured intensities: pass abs(y)**2. "
                "If the phases are known, a linear solver such as lstsq does better."
            )
        self.shape = values.shape
        self.layout = operator.layout(values.shape, operator.output_shape, "y")
        if 0 in values.shape:
            raise InputError(f"y has shape {values.shape}, so there is nothing to fit.")
        if not (saturation is None or _is(saturation, "auto") or _positive(saturation)):
            raise InputError(f"saturation is {saturation!r}: give a positive number or 'auto'.")
        self.dtype, self.single = np.dtype(values.dtype), is_single(values.dtype)
        self.amplitudes, self.saturation = amplitudes, saturation
        self.values: Any
        if is_stored(values) and self.layout.batch:
            self.values = StoredStack(values, self.layout.batch, self.layout.leading)
        else:
            self.values = self.layout.stack(np.asarray(values))
        self.systems, self.m = self.values.shape
        has_frames = len(operator.output_shape) > 1 and operator.is_camera
        self.frames = operator.output_shape[0] if has_frames else 1
        self.output_shape, self.alike = operator.output_shape, operator.frames_alike()
        self.odd_frames: set[int] = set()
        self.stuck_pixels: set[tuple[int, ...]] = set()
        self.masks = [] if mask is None else [self._spread(_flags(mask), "mask")]
        if np.ma.is_masked(y):
            self.masks.append(self._spread(~y.mask, "y"))
        self.stated_background = self.background = self._per_entry(background, "background")
        if operator.background is not None:
            own = np.broadcast_to(operator.background, self.shape)
            self.background = own if self.background is None else self.background + own
        self.weights = self._per_entry(weights, "weights")
        if self.weights is not None and np.min(weights) < 0:
            raise InputError("weights must not be negative: they are inverse variances.")
        self.dead_rows = self._dead_rows()
        self.tallies: dict[str, Array] = {}
        self.rows = self._rows_in_use()
        if self.rows is not None and not self.rows.any():
            raise InputError(
                "Nothing is left to fit: every entry of y is masked or not finite. "
                "In mask, True means use."
            )

    def parts(self) -> list[Array]:
        """The systems, in runs that are solved together."""
        size = min(_CHUNK, memory.limit.get() / (_BYTES_IN_WORK * 2 * thread_count()))
        count = -(-self.systems // max(1, int(size) // self.m))
        return [np.arange(run.start, run.stop) for run in split_evenly(self.systems, count)]

    def chunk(self, systems: Array) -> Chunk:
        y = _rows(self.values, systems).astype(float, order="C")
        used = self._chosen(systems)
        if not np.isfinite(y.sum()):
            used = self._leave_out(used, ~np.isfinite(y), systems, "NaN or infinite")
        if used is not None:
            y[~used] = 0
        if self.frames > 2 and (stuck := self._stuck(y, used)) is not None:
            used, y[stuck] = self._leave_out(used, stuck, systems, "stuck or in gaps"), 0
        used, censored = self._clipping(y, used, systems)
        if self.dead_rows is not None or self.frames > 2:
            used = self._leave_out(used, self._dead(y), systems, "in empty frames")
        if self.alike is not None:
            used = self._leave_out(used, self._odd(y, used, self.alike), systems, "in odd frames")
        if self.amplitudes:
            y *= abs(y)
        pedestal = None if self.background is None else self._pick(self.background, systems)
        if pedestal is not None:
            y -= pedestal
        if used is not None:
            y[~used] = 0
        weights = None if self.weights is None else self._pick(self.weights, systems)
        return Chunk(systems, y, used, censored, pedestal, weights)

    def contrast(self, systems: Array) -> Array:
        """A quick, robust measure of how much each system's y varies."""
        step = (self.m >> 7) | 1
        if isinstance(self.values, np.ndarray):
            sample = self.values[:, ::step][systems].astype(float)
        else:
            runs = np.array_split(systems, 1 + len(systems) * self.m // _CHUNK)
            sample = np.concatenate([self.values[run][:, ::step] for run in runs], dtype=float)
        ordered = np.sort(np.nan_to_num(sample, posinf=0, neginf=0), axis=1)
        return ordered[:, ordered.shape[1] * 9 // 10] - ordered[:, ordered.shape[1] * 4 // 10]

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """Up to 256 systems from all over the batch, and their contrast."""
        systems = np.arange(self.systems)[:: -(-self.systems // 256) | 1]
        return systems, self.contrast(systems)

    def _rows_in_use(self) -> Array | None:
        """The rows that a mask leaves to at least one system; None if that is all."""
        if not self.masks and self.weights is None and self.dtype.kind != "f":
            return None
        rows = np.zeros(self.m, bool)
        for part in self.parts():
            rows |= self._usable(part).any(axis=0)
            if rows.all():
                return None
        return rows

    def excerpt(self, systems: Array) -> "Measurements":
        """Some systems, counted from 0, to be sent away. `systems` is still the batch's."""

        def own(spread: Array | None) -> Any:
            return None if spread is None else self._pick(spread, systems)

        part = copy(self)
        part.values, part.sample, part.tallies = (
            np.array(_rows(self.values, systems)),
            self.sample,
            {},
        )
        part.layout, part.masks = Layout((len(systems),), leading=True), [*map(own, self.masks)]
        part.background, part.weights = own(self.background), own(self.weights)
        return part

    def tally(self, kind: str) -> Array:
        """For each system, how many of its entries are special in this way."""
        return self.tallies.setdefault(kind, np.zeros(self.values.shape[0], np.int32))

    def irregularities(self) -> Counter[str]:
        """How many entries were found to be special, by kind."""
        return +Counter({kind: int(counts.sum()) for kind, counts in self.tallies.items()})

    def _chosen(self, systems: Array) -> Array | None:
        flags = [self._pick(mask, systems) for mask in self.masks]
        if self.weights is not None:
            flags.append(self._pick(self.weights, systems) > 0)
        return np.logical_and.reduce(flags) if flags else None

    def _usable(self, systems: Array) -> Array:
        chosen = self._chosen(systems)
        if chosen is None and np.isfinite(self.values[systems[0] : systems[0] + 1]).all():
            return np.ones((1, 1), bool)
        return np.isfinite(_rows(self.values, systems)) & (True if chosen is None else chosen)

    def _count(self, entries: Array, systems: Array, kind: str) -> bool:
        if not entries.any():
            return False
        self.tally(kind)[systems] = entries.sum(axis=1)
        return True

    def _leave_out(
        self, used: Array | None, bad: Array | None, systems: Array, kind: str
    ) -> Array | None:
        if bad is None or not self._count(bad if used is None else bad & used, systems, kind):
            return used
        return ~bad if used is None else used & ~bad

    def _clipping(
        self, y: Array, used: Array | None, systems: Array
    ) -> tuple[Array | None, Array | None]:
        ceiling = self.saturation
        if _is(ceiling, "auto"):
            markers, ceiling = find_clipping(y, self.dtype)
            if markers is not None:
                used, y[markers] = self._leave_out(used, markers, systems, "detector markers"), 0
        if ceiling is None or not self._count(censored := y >= ceiling, systems, "clipped"):
            return used, None
        y[censored] = ceiling
        return used, censored

    def _stuck(self, y: Array, used: Array | None) -> Array | None:
        """The rows of a single picture stand in for frames, and so do its columns."""
        shape, flags = (len(y), *self.output_shape), None
        for axis in (1, 2) if len(shape) == 3 and shape[2] > 2 else (1,):
            frames = y.reshape(shape).swapaxes(1, axis)
            for k in np.flatnonzero((frames[:, 0] == frames[:, 1]).reshape(len(y), -1).any(axis=1)):
                own = None if used is None else used.reshape(shape).swapaxes(1, axis)[k]
                if (stuck := stuck_pixels(frames[k], own)) is not None:
                    flags = np.zeros(shape, bool) if flags is None else flags
                    flags.swapaxes(1, axis)[k, :, stuck] = True
                    if len(shape) > 3:
                        self.stuck_pixels.update(map(tuple, np.argwhere(stuck).tolist()))
        return None if flags is None else flags.reshape(y.shape)

    def _odd(self, y: Array, used: Array | None, alike: Array) -> Array | None:
        shape = len(y), len(alike), -1
        flags = [None] * len(y) if used is None else used.reshape(shape)
        pairs = zip(y.reshape(shape), flags, strict=True)
        odd = np.array([odd_frames(frames, own, alike) for frames, own in pairs])
        self.odd_frames.update(np.flatnonzero(odd.any(axis=0)).tolist())
        return np.repeat(odd, self.m // odd.shape[1], axis=1) if odd.any() else None

    def _dead_rows(self) -> Array | None:
        """Rows at which a batch is dark throughout, where its other rows hardly ever are."""
        if self.systems < 8 or len(self.output_shape) > 1:
            return None
        sample = self.values[:: max(1, self.systems // 64)]
        dark: Any = ~sample.any(axis=0)
        for part in self.parts() if dark.any() else ():
            dark[dark] = ~_rows(self.values, part)[:, dark].any(axis=0)
        if not dark.any() or dark.mean() > 0.5:
            return None
        lit = np.count_nonzero(sample) / (~dark).sum()
        return dark if lit >= 6 else None

    def _dead(self, y: Array) -> Array | None:
        if self.dead_rows is not None:
            return np.broadcast_to(self.dead_rows, y.shape)
        frames = y.reshape(len(y), self.frames, -1)
        dark: Any = ~frames[:, :, :64].any(axis=2)
        dark[dark] = ~frames[dark].any(axis=1)
        if not dark.any():
            return None
        # A few photons a frame may all be missing by chance.
        dark &= np.count_nonzero(y, axis=1, keepdims=True) >= 20 * self.frames
        return np.repeat(dark, frames.shape[2], axis=1)

    def _per_entry(self, value: Any, name: str) -> Array | None:
        if value is None:
            return None
        array = numeric(value, name)
        if array.dtype.kind == "c" or not np.isfinite(array).all():
            raise InputError(f"{name} must be real and finite. Leave bad entries out with mask.")
        return self._spread(array.astype(float, copy=False), name)

    def _spread(self, array: Array, name: str) -> Array:
        return np.broadcast_to(array.reshape(placement(array.shape, self.shape, name)), self.shape)

    def _pick(self, spread: Array, systems: Array) -> Array:
        """Rows of the stack of a broadcast array, without writing the whole of it out."""
        batch = self.layout.batch
        if not batch:
            return np.array(spread).reshape(1, -1)
        index = np.unravel_index(systems, batch)
        if self.layout.leading:
            return spread[index].reshape(len(systems), -1)
        return np.ascontiguousarray(np.moveaxis(spread, 0, -1)[index])


def _rows(stack: Array, systems: Array) -> Array:
    consecutive = systems[-1] - systems[0] + 1 == len(systems)
    return stack[systems[0] : systems[-1] + 1] if consecutive else stack[systems]


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _positive(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and bool(value > 0)


def _flags(mask: Any) -> Array:
    flags = numeric(mask, "mask")
    if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise InputError("mask must be boolean, with True = use; it is not a list of indices.")
    return flags.astype(bool, copy=False)
