"""Instruments whose filters act on the spectrum of x: a pupil, and propagation."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.data.alignment import phase_of
from phaseless.instruments.instrument import Instrument
from phaseless.instruments.optics import (
    ramps,
    shift_gradient,
)
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import Fourier
from phaseless.operators.model import Gradients, Pullback
from phaseless.runtime.pointwise import Pointwise

_COARSE = 1 / 24  # of the picture's side: the blur that leaves its lowest few frequencies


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

    def _beside_pupil(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        shifts, transfer = self.parameters["shifts"][frames], self.transfer(frames, dtype)
        return transfer * ramps(shifts, self.grid, dtype) if shifts.any() else transfer

    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        return self._beside_pupil(frames, dtype) * self.parameters["pupil"].astype(dtype)

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        if name == "shifts":
            return shift_gradient(windows * self.filters(frames, back.dtype), back, self.grid)
        gains = np.sqrt(self.parameters["gains"][frames]).astype(back.dtype)
        others = windows * self._beside_pupil(frames, back.dtype)
        return self.aperture * np.tensordot(gains, back[0] * others.conj(), 1)

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "shifts":
            energy = abs2(2 * np.pi * windows * self.filters(frames, windows.dtype)[0])
            return np.column_stack([np.sum(energy * f**2, axis=(1, 2)) for f in self.grid])
        return abs2(windows * self.transfer(frames, windows.dtype)).sum(axis=0)

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        """A microscope barely senses the coarsest phase, so try x with that phase made flat."""
        from scipy.ndimage import gaussian_filter

        yield x * phase_of(gaussian_filter(x, np.multiply(x.shape, _COARSE))).conj()

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """The pupil has a mean square of 1."""
        model, x = super().fix_gauge(x, names)
        if "pupil" not in names:
            return model, x
        pupil = self.parameters["pupil"]
        scale = np.sqrt(abs2(pupil[self.aperture]).mean())
        return model.replace(pupil=pupil / scale), x * scale
