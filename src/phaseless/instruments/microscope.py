"""Instruments whose filters act on the spectrum of x: a pupil, and propagation."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2, zeros
from phaseless.data.alignment import phase_of
from phaseless.instruments.instrument import Instrument
from phaseless.instruments.optics import ramps, shift_gradient
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import Fourier
from phaseless.operators.model import Gradients, Pullback
from phaseless.runtime.fourier import transform
from phaseless.runtime.pointwise import Pointwise

_COARSE = 1 / 24  # of the picture's side: the blur that leaves its lowest few frequencies
_FILLED = 0.25  # of the largest modulus, which most pixels of a specimen exceed


class Freedom(NamedTuple):
    """A way in which one parameter may change. Gains and pupils change in their logarithm."""

    parameter: str
    terms: Array | None = None
    """(count, *shape): the change is a real mix of these. By default each entry is free."""
    pinned: Array | None = None
    """(count, *shape): x could take these changes over, so there is none along them."""


class Microscope(Instrument):
    """Solvers work on a twin whose unknown is the spectrum, where AᴴA is about diagonal."""

    blockwise = False
    fourier: Fourier | None
    grid: list[Array]  # frequencies of a window, in cycles a pixel
    padded: Shape  # the field at the camera, with the frame in its middle
    aperture: Array
    is_centred = False
    _factor = 1  # pixels of x along one of the camera
    tilts: str
    tiers: tuple[tuple[str, ...], ...] = ()
    """The `freedoms` that the default tries, those of few numbers first."""

    @abstractmethod
    def lens(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """Return the filters of some frames, without their gains and shifts."""

    def freedoms(self, free: Collection[str] = ()) -> dict[str, Freedom]:
        """Return what `refine=` can name, each pinned against x and the others that are `free`."""
        used = self.in_use * 1.0
        return {
            "gains": Freedom("gains", pinned=used[None]),
            "shifts": Freedom("shifts", pinned=np.eye(2)[:, None] * used[:, None]),
        }

    @property
    def refinable(self) -> Collection[str]:
        return {*self.parameters, *self.freedoms()}

    @property
    def has_margin(self) -> bool:
        """Whether x goes on beyond the frames, so that `widened` would add nothing."""
        return True

    def widened(self) -> Self:
        """Return the microscope for a specimen that goes on beyond its frames."""
        return self

    def narrowed(self, x: Array) -> tuple[Self, Array]:
        """Undo `widened`, for the microscope and for its x."""
        return self, x

    def extended(self, x: Array) -> Array:
        """Carry x on over the margin, if it has none."""
        spare = np.subtract(self.input_shape, x.shape) // self._factor
        margins = self._factor * np.column_stack([spare // 2, spare - spare // 2])
        return np.pad(x, margins, "symmetric")

    def crop(self, x: Array) -> Array:
        """Return the part of x that lies under the camera."""
        x = x if hasattr(x, "shape") else np.asarray(x)
        own = (self._along(axis, self.output_shape[axis])[1] for axis in (-2, -1))
        rows, columns = (slice(self._factor * s.start, self._factor * s.stop) for s in own)
        return x[..., rows, columns]

    def region(self) -> Array | None:
        inside = np.zeros(self.input_shape, bool)
        self.crop(inside)[:] = True
        return inside.ravel() if self.has_margin else None

    def ramp_of(self, x: Array) -> Array:
        """Return the turns of phase across the frame, down and right, that most of x shares."""
        seen = self.crop(x)
        if (
            not self.has_margin
            or min(seen.shape) < 2
            or np.median(abs(seen)) < _FILLED * abs(seen).max()
        ):
            return np.zeros(2)  # a narrow beam has no flat slide to go by
        steps = seen[1:] * seen[:-1].conj(), seen[:, 1:] * seen[:, :-1].conj()
        return np.array([np.median(np.angle(step)) for step in steps]) * seen.shape / (2 * np.pi)

    def levelled(self, x: Array, turns: Array) -> tuple[Self, Array]:
        """Take a ramp out of x, and put it into the calibration. The frames stay the same."""
        sides, phases = self.crop(x).shape, []
        for turn, side, size in zip(turns, sides, x.shape, strict=True):
            # In the margin it bends to a whole number of turns, since the grid wraps around.
            ends = np.array([-size, -side, side, size]) / 2
            values = np.array([-1, 0, 0, 1]) * round(turn * size / side) + [0, -turn, turn, 0]
            phases.append(np.pi * np.interp(np.arange(size) - size / 2, ends, values))
        ramp = np.outer(*(np.exp(-1j * phase) for phase in phases))
        x = x * ramp.astype(x.dtype)
        if abs(turns).max() > 1 / 2:  # the margin may have been wound in any way
            x = self.extended(self.crop(x))
        return self.untilted(turns / sides), x

    def with_beam_of(self, x: Array) -> Self:
        """Return the microscope that accounts for what x owes to the illumination."""
        return self

    @abstractmethod
    def untilted(self, slope: Array) -> Self:
        """Return the microscope that gives the same frames once x has lost a phase ramp.

        `slope` is in cycles for each pixel of x, and the freedom `tilts` is the one that changes.
        """

    def first_guesses(self, y: Array, used: Array, names: Collection[str]) -> dict[str, Array]:
        """Return, by freedom, the values that the frames show to be other than stated."""
        return {}

    def rival_starts(self, y: Array, used: Array) -> Iterator[Array]:
        """Yield the guesses of x that must be tried, however well the first of `starts` fits."""
        return iter(())

    def refocused(self, x: Array) -> tuple[Self, Array] | None:
        """Return a microscope and a far sharper x that give the same frames, if there are any."""
        return None

    def trust(self) -> Array:
        """Return the weight of each frame while the calibration is still in doubt."""
        return np.ones(len(self.in_use))

    def light_at(self, rows: Array, columns: Array) -> Array:
        """Return the filters (frames, ...) at some frequencies of x, in whole samples."""
        centre = np.array(self.grid_shape) // 2 * self.is_centred
        places = [
            (c + k - self.corners[:, axis].reshape(-1, *[1] * rows.ndim)) % size
            for axis, (c, k, size) in enumerate(
                zip(centre, (rows, columns), self.grid_shape, strict=True)
            )
        ]
        inside = (places[0] < self.window[0]) & (places[1] < self.window[1])
        values = np.zeros(inside.shape, np.complex64)
        for frames in map(self.frames_of, self.blocks(1)):
            filters = self.filters(frames, values.dtype)[0]
            own = (
                np.minimum(p[frames], size - 1) for p, size in zip(places, self.window, strict=True)
            )
            values[frames] = filters[np.arange(len(filters)).reshape(-1, *[1] * rows.ndim), *own]
        return values * inside

    # The field at the camera.

    @property
    def share(self) -> float:  # type: ignore[override]
        return prod(self.output_shape[1:]) / prod(self.padded) if self.faint else 1

    def for_projection(self) -> Self:
        twin = self.replace()
        twin.faint = 0
        return twin

    def _along(self, axis: int, size: int, centred: bool = False) -> Any:
        """Index the middle of the padded field, or of its centred spectrum, along one axis."""
        whole = self.padded[axis]
        start = whole // 2 - size // 2 if centred else (whole - size) // 2
        return ..., slice(start, start + size), *[slice(None)] * (-1 - axis)

    def _padded(self, values: Array, axis: int, centred: bool = False) -> Array:
        if values.shape[axis] == self.padded[axis]:
            return values
        shape = list(values.shape)
        shape[axis] = self.padded[axis]
        whole = zeros(tuple(shape), values)
        whole[self._along(axis, values.shape[axis], centred)] = values
        return whole

    def propagate(self, waves: Array, frames: slice) -> Array:
        """Transform one axis at a time, which skips the rows of zeros and those that are cut."""
        for axis in (-2, -1):
            waves = transform(self._padded(waves, axis, centred=True), (axis,), inverse=True)
            waves = waves[self._along(axis, self.output_shape[axis])]
        return waves

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        for axis in (-1, -2):
            fields = transform(self._padded(fields, axis), (axis,))
            fields = fields[self._along(axis, self.window[axis], centred=True)]
        return fields

    def intensity(self, x: ArrayLike, reference: ArrayLike = 0) -> Array:
        return super().intensity(x, reference) + (0 if self.background is None else self.background)

    @property
    def setup(self) -> dict[str, Any]:
        return {"background": self.background}

    def replace(self, in_use: Array | None = None, **parameters: Any) -> Self:
        setup = {name: parameters.pop(name) for name in self.setup if name in parameters}
        twin = super().replace(in_use, **parameters)
        vars(twin).update(setup)
        return twin

    # The same on x, for the solvers that need its pixels.

    def in_own_basis(self) -> tuple[Operator, Fourier | None]:
        twin = self.replace()
        twin.fourier, twin.blockwise = None, True
        return twin, self.fourier

    def apply(self, z: Array) -> Array:
        if self.fourier is None:
            return super().apply(z)
        return self.in_own_basis()[0].apply(self.fourier.forward(z))

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        if self.fourier is None:
            return super().backproject(u, stage)
        g, sums = self.in_own_basis()[0].backproject(u, stage)
        return self.fourier.inverse(g), sums

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if self.fourier is None:
            return super().sweep(z, stage)
        return self.backproject(self.apply(z), stage)

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        if (fourier := self.fourier) is None:
            return super().linearize(z, rows, names)
        u, in_spectrum = self.in_own_basis()[0].linearize(fourier.forward(z), rows, names)

        def pullback(v: Array, out: Gradients) -> None:
            in_spectrum(v, out | {"x": (g := np.zeros_like(z))})
            out["x"] += fourier.inverse(g)

        return u, pullback

    def hessian_diagonal(self, name: str, z: Array) -> Array | None:
        return super().hessian_diagonal(
            name, z if self.fourier is None else self.fourier.forward(z)
        )

    def column_energy(self, weight: Array) -> Array:
        """Each pixel of x holds all frequencies alike."""
        energy = super().column_energy(weight)
        return energy if self.fourier is None else np.full_like(energy, energy.mean())

    # The parameters.

    def shifted(self, filters: Array, frames: slice) -> Array:
        shifts = self.parameters["shifts"][frames]
        return filters * ramps(shifts, self.grid, filters.dtype) if shifts.any() else filters

    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        return self.shifted(self.lens(frames, dtype), frames)

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        if name != "shifts":
            return super().gradient(name, windows, back, frames)
        return shift_gradient(windows * self.filters(frames, back.dtype), back, self.grid)

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        energy = abs2(2 * np.pi * windows * self.filters(frames, windows.dtype)[0])
        return np.column_stack([np.sum(energy * f**2, axis=(1, 2)) for f in self.grid])

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        """A microscope barely senses the coarsest phase, so try x with that phase made flat."""
        from scipy.ndimage import gaussian_filter

        yield x * phase_of(gaussian_filter(x, np.multiply(x.shape, _COARSE))).conj()
