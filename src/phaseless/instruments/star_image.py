"""From a pupil to camera frames, and the derivatives of that map.

A pupil of N cells gives an intensity that an FFT of 2N points samples fully. One real matrix for
each axis then takes it to any pixels, with their area, a blur and a shift, and without error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.optics import unit_phasors
from phaseless.runtime.fourier import transform
from phaseless.runtime.threads import in_threads

_AT_ONCE = 1 << 16  # complex entries, which stay in a core's own cache


def _spread(waves: Array, out: Array | None = None) -> Array:
    """Return the FFT on twice as many points, in `out` if that is given."""
    size = waves.shape[-1]
    out = np.empty((*waves.shape[:-2], 2 * size, 2 * size), waves.dtype) if out is None else out
    out[..., :size, :size], out[..., size:, :size], out[..., size:] = waves, 0, 0
    out[..., :size] = transform(out[..., :size], [-2])
    return transform(out, [-1])


def _gathered(fields: Array) -> Array:
    size = fields.shape[-1] // 2
    half = transform(fields, [-1], inverse=True)[..., :size]
    return transform(half, [-2], inverse=True)[..., :size, :]


@dataclass
class StarImage:
    """The frames of one pupil. Arrays have the axes (frames, colours, ...)."""

    amplitude: Array
    """(N, N), with the aperture."""
    phases: Array
    """(frames, N, N), in radians at the central wavelength, with each frame's diversity."""
    colours: Array
    """Wavenumbers, over the central one."""
    down: Array
    across: Array
    """(frames, colours, pixels, 2N), with the gains and the spectrum."""

    @cached_property
    def phasors(self) -> Array:
        return unit_phasors(self.phases[:, None] * self.colours[:, None, None])

    @cached_property
    def fields(self) -> Array:
        return _spread(self.amplitude * self.phasors)

    @cached_property
    def frames(self) -> Array:
        return (self.down @ abs2(self.fields) @ self.across.mT).sum(axis=1)

    def add_tangents(self, of_phase: Array, of_amplitude: Array, out: Array) -> None:
        """Add to `out` (frames, maps, ...) what each map of the phase or log amplitude changes."""
        count = len(of_phase) + len(of_amplitude)
        maps = [np.concatenate([1j * colour * of_phase, of_amplitude]) for colour in self.colours]
        fields, run = self.fields, max(_AT_ONCE // self.fields[0, 0].size, 1)

        def fill(frames: Sequence[int]) -> None:
            # Fresh arrays of this size would cost more in page faults than the transforms do.
            changes = np.empty((min(run, count), *fields.shape[2:]), fields.dtype)
            lights = np.empty(changes.shape, "f4")
            for frame, colour in product(frames, range(len(maps))):
                wave, field = (
                    2 * self.amplitude * self.phasors[frame, colour],
                    fields[frame, colour].conj(),
                )
                for first in range(0, count, run):
                    waves = maps[colour][first : first + run] * wave
                    change, light = _spread(waves, changes[: len(waves)]), lights[: len(waves)]
                    change *= field
                    light[:] = change.real
                    out[frame, first : first + run] += (
                        self.down[frame, colour] @ light @ self.across[frame, colour].T
                    )

        in_threads(fill, range(len(out)))

    def distance(self, other: "StarImage") -> float:
        """Return about how far two images' fields differ, in the frame where that is most."""
        if self.amplitude.shape != other.amplitude.shape:
            return np.inf
        light, change = self.amplitude**2 / np.sum(self.amplitude**2), self.phases - other.phases
        change -= np.sum(light * change, axis=(1, 2), keepdims=True)
        squares = np.sum(light * change**2, axis=(1, 2))
        squares += np.sum((self.amplitude - other.amplitude) ** 2) / np.sum(self.amplitude**2)
        for own, theirs in (self.down, other.down), (self.across, other.across):
            own, theirs = own.sum(axis=1), theirs.sum(axis=1)
            squares += np.sum((own - theirs) ** 2, axis=(1, 2)) / np.sum(own**2, axis=(1, 2))
        return float(np.sqrt(squares.max()))

    def pullback(self, v: Array) -> Array:
        """Return each frame's gradient of Σ v · frames in the phase and the amplitude (2, ...)."""
        back = _gathered(self.fields * (self.down.mT @ (2 * v[:, None]) @ self.across))
        back = back * self.phasors.conj()
        turning = (back.imag * self.colours[:, None, None]).sum(axis=1) * self.amplitude
        return np.stack([turning, back.real.sum(axis=1)])
