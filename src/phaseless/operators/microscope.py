"""Instruments whose filters act on the spectrum of x: a pupil, and propagation."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.backends.pointwise import Pointwise
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import Fourier
from phaseless.operators.instrument import Instrument
from phaseless.operators.optics import (
    ramps,
    shift_slope,
)


class Microscope(Instrument):
    """Solvers work on a twin whose unknown is the spectrum, where AᴴA is about diagonal."""

    blockwise = False
    fourier: Fourier | None
    grid: list[Array]  # frequencies of a window, in cycles a pixel
    aperture: Array

    @abstractmethod
    def transfer(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """What multiplies the pupil in each frame, before the shifts."""

    def in_own_basis(self) -> tuple[Operator, Fourier | None]:
        twin = self.replace()
        twin.fourier = None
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

    def _beside_pupil(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        shifts, transfer = self.parameters["shifts"][frames], self.transfer(frames, dtype)
        return transfer * ramps(shifts, self.grid, dtype) if shifts.any() else transfer

    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        return self._beside_pupil(frames, dtype) * self.parameters["pupil"].astype(dtype)

    def slope(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        if name == "shifts":
            return shift_slope(windows * self.filters(frames, back.dtype), back, self.grid)
        gains = np.sqrt(self.parameters["gains"][frames]).astype(back.dtype)
        others = windows * self._beside_pupil(frames, back.dtype)
        return self.aperture * np.tensordot(gains, back[0] * others.conj(), 1)

    def stiffness(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "shifts":
            energy = abs2(2 * np.pi * windows * self.filters(frames, windows.dtype)[0])
            return np.column_stack([np.sum(energy * f**2, axis=(1, 2)) for f in self.grid])
        return abs2(windows * self.transfer(frames, windows.dtype)).sum(axis=0)

    def gauged(self, x: Array, names: Collection[str]) -> tuple[Instrument, Array]:
        if "pupil" not in names:
            return self, x
        pupil = self.parameters["pupil"]
        scale = np.sqrt(abs2(pupil[self.aperture]).mean())
        return self.replace(pupil=pupil / scale), x * scale
