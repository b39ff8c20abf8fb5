"""A field, measured in several planes along its way."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2
from phaseless.errors import warn_undersampled
from phaseless.instruments.instrument import PER_FRAME, interpolated
from phaseless.instruments.microscope import Freedom, Microscope
from phaseless.instruments.optics import (
    defocus_phase,
    fft,
    finite,
    frame_shape,
    frequencies,
    ifft,
    positive,
    ramps,
    unit_phasors,
)
from phaseless.operators.coordinates import Fourier

_HOLES, _DARK = (1 / 9, 1 / 3), 0.4  # of the frame: what surrounds a hole; of the light around it
_REFOCUS, _WAYS, _ZOOMS = 0.9, 9, 4  # of the least distance, searched in steps that then halve
_SHARPER = 0.96  # of the roughness, which a true focus leaves at most
_FEWEST = 3  # planes that say more of the phase than a start does
_SHADED, _MOST_SHADES = 0.6, 8  # of that light too: more such spots are the grains of a specimen
_DEEP = 0.03  # of the brightest light: the dark outskirts of a beam are no hole
_CHARGES = 1, -1, 2, -2, 3, -3


class Multiplane(Microscope):
    """A field, seen by a camera at several distances. Lengths are in any one unit.

    `shape` is that of one frame. x is the field at distance 0 on a padded grid, `input_shape`,
    and `crop(x)` is its part under the camera. `na` limits the angles that arrive.
    """

    convention = "Distances are taken along the beam; a stack in reverse order conjugates x."
    advice = "Check the order of the frames, their distances and the pixel size at the sample."
    per_frame = (*PER_FRAME, "distances")
    tiers = (("gains", "shifts", "distances"),)
    tilts = "shifts"

    def __init__(
        self,
        shape: Shape,
        distances: ArrayLike,
        wavelength: float,
        pixel_size: float,
        na: float | None = None,
    ) -> None:
        from scipy.fft import next_fast_len

        shape, distances = frame_shape(shape), finite(distances, "distances", (None,)).real
        positive(wavelength=wavelength, pixel_size=pixel_size, na=1 if na is None else na)
        padded = tuple(next_fast_len(size + 2 * -(-size // 8)) for size in shape)
        super().__init__(shape, padded, padded, np.zeros((len(distances), 2), int))
        self.pixel_size = float(pixel_size)
        self.fourier, self.grid = Fourier(padded, centred=False), frequencies(padded)
        self.padded, self.parameters["distances"] = padded, distances
        physical = frequencies(padded, pixel_size)
        self.aperture = np.hypot(*physical) <= min(na or 1, 1) / wavelength
        self.parameters["pupil"] = self.aperture.astype(complex)
        self._phase = defocus_phase(physical, wavelength)
        self._tilt = pixel_size**2 / wavelength  # cycles a pixel, for a drift of a pixel a unit
        self._stated = distances
        self._transfers: dict[Any, Array] = {}
        steepest = min(na or 1, wavelength / (2 * pixel_size))
        if abs(self.distances).max() * steepest > pixel_size * min(padded):
            warn_undersampled(
                "at the largest distance, steep rays cross the whole grid and wrap around it; "
                "give na if the optics pass less, or use larger frames"
            )

    @property
    def distances(self) -> Array:
        return self.parameters["distances"]

    def untilted(self, slope: Array) -> Self:
        drift = np.outer(self.distances - self.distances[self.in_use].mean(), slope / self._tilt)
        return self.replace(shifts=self.parameters["shifts"] + drift)

    def lens(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        real, key = np.finfo(dtype).dtype, (frames.start, frames.stop, dtype)
        if key not in self._transfers:  # whole turns are taken off in double precision
            turns = self._stated[frames, None, None] * (self._phase / (2 * np.pi))
            self._transfers[key] = unit_phasors((2 * np.pi * (turns - np.rint(turns))).astype(real))
        filters = self._transfers[key] * self.parameters["pupil"].astype(dtype)
        if (further := (self.distances - self._stated)[frames, None, None]).any():
            filters *= unit_phasors(further.astype(real) * self._phase.astype(real))
        return filters

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        if name == "pupil":
            clear = self.replace(pupil=self.aperture).filters(frames, back.dtype)[0]
            return np.sum(back[0] * (windows * clear).conj(), axis=0)
        if name != "distances":
            return super().gradient(name, windows, back, frames)
        turning = ((windows * self.filters(frames, back.dtype)[0]).conj() * back[0]).imag
        return turning.reshape(len(turning), -1) @ self._phase.astype(turning.dtype).ravel()

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "pupil":
            return abs2(windows).sum(axis=0)
        if name != "distances":
            return super().curvature(name, windows, frames)
        return np.tensordot(abs2(windows * self.filters(frames, windows.dtype)[0]), self._phase**2)

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        model, x = super().fix_gauge(x, names)
        if "distances" not in names:
            return model, x
        change = interpolated(self.distances - self._stated, self.in_use)
        return model.replace(distances=self._stated + change), x

    def freedoms(self, free: Collection[str] = ()) -> dict[str, Freedom]:
        """x takes over all that a pupil could do, and a change that the distances share."""
        doubt = abs(self._stated) + np.ptp(self._stated) / len(self._stated) + 1e-300
        pinned = self.in_use * (doubt.min() / doubt) ** 2
        return super().freedoms() | {"distances": Freedom("distances", pinned=pinned[None])}

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        """Yield a flat field, and then the solutions by transport of intensity."""
        yield np.ones(self.window, complex)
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

    def rival_starts(self, y: Array, used: Array) -> Iterator[Array]:
        """A vortex leaves a hole in the light that no distance fills."""
        from scipy.ndimage import gaussian_filter, label, uniform_filter

        y, used, distances = (
            values[self.in_use] for values in (np.maximum(y, 0), used, self.distances)
        )
        y = np.where(used, y, y.mean(axis=0, where=used | ~used.any(axis=0)))
        # At distance 0, a phase plate shows no hole yet.
        mean = gaussian_filter(y[(distances != 0) | ~distances.any()].max(axis=0), 1)
        around = [uniform_filter(mean, int(min(mean.shape) * share) | 1) for share in _HOLES]
        depth = np.max([_DARK * light - mean for light in around], axis=0)
        shaded = np.max([_SHADED * light - mean for light in around], axis=0) > _DEEP * mean.max()
        if depth.max() <= _DEEP * mean.max() or label(shaded)[1] > _MOST_SHADES:
            return
        hole = np.unravel_index(depth.argmax(), depth.shape)
        under = (self.crop(places)[hole] for places in np.indices(self.window))
        rows, columns = (np.arange(n) - at for n, at in zip(self.window, under, strict=True))
        nearest, angle = abs(distances).argmin(), np.arctan2(rows[:, None], columns)
        back = np.exp(-1j * distances[nearest] * self._phase)
        for charge in _CHARGES:
            field = self.extended(np.sqrt(y[nearest])) * np.exp(1j * charge * angle)
            yield ifft(fft(field) * back)

    def _transported(self, spectra: Array, distances: Array) -> Array:
        """Transport of intensity: each frequency from the planes where its contrast is linear."""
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

    def refocused(self, x: Array) -> tuple[Self, Array] | None:
        """An error that all the distances share shows only in the focus of the specimen."""
        distances = self.distances[self.in_use]
        if distances.min() * distances.max() <= 0 or min(self.output_shape[1:]) < 2:
            return None  # a stack through focus defines its own zero
        spectrum, phase = fft(x.copy()), self._phase.astype(np.float32)

        def moved(way: float) -> Array:
            return ifft(spectrum * unit_phasors(np.float32(way) * phase))

        @cache
        def cost(way: float) -> float:
            """Few large steps from pixel to pixel cost less than many small ones."""
            steps = sum(abs2(step) for step in np.gradient(self.crop(moved(way))))
            return float(np.log1p(steps / np.mean(steps)).mean())

        step = _REFOCUS * abs(distances).min() / _WAYS
        best = min(step * np.arange(-_WAYS, _WAYS + 1), key=cost)
        if abs(best) == step * _WAYS or not best:
            return None
        for _ in range(_ZOOMS):
            best = min(best + (step := step / 2) * np.arange(-1, 2), key=cost)
        if cost(best) > _SHARPER * cost(0.0):
            return None
        return self.replace(distances=self.distances - best), moved(best)

    def first_frames(self) -> Iterator[Array]:
        """Outwards: a far plane fits in many ways until the near ones have set the phase."""
        reach = abs(self.distances)
        for share in (0.25, 0.5):
            if share * np.count_nonzero(self.in_use) >= _FEWEST:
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
