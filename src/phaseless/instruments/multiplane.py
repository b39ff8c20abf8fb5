"""A field, measured in several planes along its way."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, zeros
from phaseless.errors import warn_undersampled
from phaseless.instruments.microscope import Microscope
from phaseless.instruments.optics import (
    defocus_phase,
    fft,
    finite,
    frame_shape,
    frequencies,
    ifft,
    positive,
    ramps,
)
from phaseless.operators.coordinates import Fourier


class Multiplane(Microscope):
    """A field, seen by a camera at several distances. Lengths are in any one unit.

    `shape` is that of one frame. x is the field at distance 0 on a padded grid, `input_shape`,
    and `crop(x)` is its part under the camera. `na` limits the angles that arrive.
    """

    convention = "Distances are taken along the beam; a stack in reverse order conjugates x."
    advice = "Check the order of the frames and their distances, then refine=['shifts']."

    def __init__(
        self,
        shape: Shape,
        distances: ArrayLike,
        wavelength: float,
        pixel_size: float,
        na: float | None = None,
    ) -> None:
        from scipy.fft import next_fast_len

        shape, self.distances = frame_shape(shape), finite(distances, "distances", (None,)).real
        positive(wavelength=wavelength, pixel_size=pixel_size, na=1 if na is None else na)
        padded = tuple(next_fast_len(size + 2 * -(-size // 8)) for size in shape)
        super().__init__(shape, padded, padded, np.zeros((len(self.distances), 2), int))
        self.pixel_size = float(pixel_size)
        self.fourier, self.grid = Fourier(padded, centred=False), frequencies(padded)
        self._camera: Any = (
            ...,
            *(slice((p - s) // 2, (p - s) // 2 + s) for p, s in zip(padded, shape, strict=True)),
        )
        physical = frequencies(padded, pixel_size)
        self.aperture = np.hypot(*physical) <= min(na or 1, 1) / wavelength
        self.parameters["pupil"] = self.aperture.astype(complex)
        self._phase = defocus_phase(physical, wavelength)
        self._tilt = pixel_size**2 / wavelength  # cycles a pixel, for a drift of a pixel a unit
        self._transfers: dict[Any, Array] = {}
        steepest = min(na or 1, wavelength / (2 * pixel_size))
        if abs(self.distances).max() * steepest > pixel_size * min(padded):
            warn_undersampled(
                "at the largest distance, steep rays cross the whole grid and wrap around it; "
                "give na if the optics pass less, or use larger frames"
            )

    def crop(self, x: Array) -> Array:
        return (x if hasattr(x, "shape") else np.asarray(x))[self._camera]

    def region(self) -> Array:
        inside = np.zeros(self.input_shape, bool)
        inside[self._camera] = True
        return inside.ravel()

    def transfer(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        key = frames.start, frames.stop, dtype
        if key not in self._transfers:
            turns = self.distances[frames, None, None] * (self._phase / (2 * np.pi))
            angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.finfo(dtype).dtype)
            self._transfers[key] = np.cos(angle) + 1j * np.sin(angle)
        return self._transfers[key]

    def propagate(self, waves: Array, frames: slice) -> Array:
        return self.crop(ifft(waves))

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        padded = zeros((*fields.shape[:-2], *self.window), fields)
        padded[self._camera] = fields
        return fft(padded)

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        """Transport of intensity: each frequency from the planes where its contrast is linear."""
        planes = np.flatnonzero(self.in_use)
        planes = planes[self.distances[planes].argsort()]
        contrast = np.zeros((len(planes), *self.window), np.float32)
        for frame, k in zip(self.crop(contrast), planes, strict=True):
            np.copyto(frame, y[k] / (y[k].mean(where=used[k]) or 1) - 1, where=used[k])
        drift = _drift(self.crop(contrast), self.distances[planes])
        spectra = fft(contrast.astype(np.complex64))
        back = ramps(-np.outer(self.distances[planes], drift), self.grid, spectra.dtype)
        x = self._transported(spectra * back, self.distances[planes])
        # Unless shifts are fitted, only a tilted beam explains a steady drift.
        tilt = drift * self._tilt * ("shifts" not in refined)
        yield x * np.exp(2j * np.pi * np.tensordot(tilt, np.indices(self.window), 1))
        yield self._transported(spectra, self.distances[planes])  # diffraction can pass for a drift

    def _transported(self, spectra: Array, distances: Array) -> Array:
        sums: Any = [0] * 5
        for spectrum, distance in zip(spectra, distances, strict=True):
            angle = (-distance * self._phase).astype(np.float32)
            weight = np.exp(-np.minimum(angle**2, 60))
            terms = 1, angle, angle**2, spectrum, angle * spectrum
            sums = [total + weight * term for total, term in zip(sums, terms, strict=True)]
        # To first order, contrast = 2 · log |x| + 2 · angle · phase of x.
        count, first, second, level, slope = sums
        count, second = count + 0.1, second + 1e-4 * second.max() + 1e-30
        determinant = 2 * (count * second - first**2)
        logarithm = ifft(self.aperture * (second * level - first * slope) / determinant).real
        phase = ifft(self.aperture * (count * slope - first * level) / determinant).real
        return np.exp(np.clip(logarithm, -2, 1) + 1j * phase)

    def first_frames(self) -> Iterator[Array]:
        """Outwards: a far plane fits in many ways until the near ones have set the phase."""
        reach = abs(self.distances)
        for share in (0.25, 0.5):
            yield reach <= np.quantile(reach[self.in_use], share)


def _drift(frames: Array, distances: Array) -> Array:
    """Pixels for each unit of distance by which the picture moves, from neighbouring planes."""
    normal, moment = np.zeros((2, 2)), np.zeros(2)
    if min(frames.shape[1:]) > 1:
        for before, after, gap in zip(frames, frames[1:], np.diff(distances), strict=False):
            slopes = gap * np.reshape(np.gradient((before + after) / 2), (2, -1))
            normal += slopes @ slopes.T
            moment -= slopes @ (after - before).ravel()
    return np.linalg.lstsq(normal, moment)[0]
