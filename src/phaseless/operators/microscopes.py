"""Instruments whose filters act on the spectrum of x: a pupil, and propagation."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2
from phaseless.backends.pointwise import Pointwise
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.instrument import (
    Instrument,
    finite,
    frame_shape,
    frequencies,
    positive,
    ramps,
    shift_slope,
    warn_undersampled,
)
from phaseless.operators.rescaled import Fourier


def defocus_phase(grid: Sequence[Array], wavelength: float) -> Array:
    """Radians for each unit of distance, against the wave along the axis (angular spectrum)."""
    radius = grid[0] ** 2 + grid[1] ** 2
    return -2 * np.pi * radius / (np.sqrt(np.maximum(wavelength**-2 - radius, 0)) + 1 / wavelength)


class _OnSpectrum(Instrument):
    """Solvers work on a twin whose unknown is the spectrum, where AᴴA is about diagonal."""

    fourier: Fourier | None
    grid: list[Array]  # frequencies of a window, in cycles a pixel
    aperture: Array

    def transfer(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """What multiplies the pupil in each frame, before the shifts."""
        raise NotImplementedError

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
        return self.aperture * np.tensordot(gains, back * others.conj(), 1)

    def stiffness(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "shifts":
            energy = abs2(2 * np.pi * windows * self.filters(frames, windows.dtype))
            return np.column_stack([np.sum(energy * f**2, axis=(1, 2)) for f in self.grid])
        return abs2(windows * self.transfer(frames, windows.dtype)).sum(axis=0)

    def gauged(self, x: Array, names: Collection[str]) -> tuple[Instrument, Array]:
        if "pupil" not in names:
            return self, x
        pupil = self.parameters["pupil"]
        scale = np.sqrt(abs2(pupil[self.aperture]).mean())
        return self.replace(pupil=pupil / scale), x * scale


class Multiplane(_OnSpectrum):
    """A field, seen by a camera at several distances. Lengths are in any one unit.

    `shape` is that of one frame. x is the field at distance 0 on a padded grid, `input_shape`,
    and `crop(x)` is its part under the camera. `na` limits the angles that arrive.
    """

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
        self.fourier, self.grid = Fourier(padded, centred=False), frequencies(padded)
        self._camera = (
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
        return np.asarray(x)[self._camera]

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
        from scipy.fft import ifft2

        return self.crop(ifft2(waves, norm="ortho", overwrite_x=True))

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        from scipy.fft import fft2

        padded = np.zeros((*fields.shape[:-2], *self.window), fields.dtype)
        padded[self._camera] = fields
        return fft2(padded, norm="ortho", overwrite_x=True)

    def start(self, y: Array, used: Array, refined: Collection[str]) -> Array:
        """Transport of intensity: each frequency from the planes where its contrast is linear."""
        from scipy.fft import fft2, ifft2

        planes = np.flatnonzero(self.in_use)
        planes = planes[self.distances[planes].argsort()]
        contrast = np.zeros((len(planes), *self.window), np.float32)
        for frame, k in zip(self.crop(contrast), planes, strict=True):
            np.copyto(frame, y[k] / (y[k].mean(where=used[k]) or 1) - 1, where=used[k])
        drift = _drift(self.crop(contrast), self.distances[planes])

        sums: Any = [0] * 5
        for picture, distance in zip(contrast, self.distances[planes], strict=True):
            spectrum = fft2(picture) * ramps(-distance * drift[None], self.grid, np.dtype("F"))[0]
            angle = (-distance * self._phase).astype(np.float32)
            weight = np.exp(-np.minimum(angle**2, 60))
            terms = 1, angle, angle**2, spectrum, angle * spectrum
            sums = [total + weight * term for total, term in zip(sums, terms, strict=True)]
        # To first order, contrast = 2 · log |x| + 2 · angle · phase of x.
        count, first, second, level, slope = sums
        count, second = count + 0.1, second + 1e-4 * second.max() + 1e-30
        determinant = 2 * (count * second - first**2)
        logarithm = ifft2(self.aperture * (second * level - first * slope) / determinant).real
        phase = ifft2(self.aperture * (count * slope - first * level) / determinant).real
        if "shifts" not in refined:  # then only a tilted beam explains a steady drift
            phase = phase + 2 * np.pi * np.tensordot(drift * self._tilt, np.indices(self.window), 1)
        return np.exp(np.clip(logarithm, -2, 1) + 1j * phase)

    def stages(self) -> Iterator[Array]:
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


class FourierPtychography(_OnSpectrum):
    """A microscope under plane waves from several directions. Lengths are in any one unit.

    `shape` is that of one frame, and `pixel_size` its pixel at the sample. `illumination` holds
    each wave's (row, column) direction sines. x is the finely sampled object. `pupil` is centred,
    and an ideal disc if not given.
    """

    def __init__(
        self,
        shape: Shape,
        illumination: ArrayLike,
        wavelength: float,
        pixel_size: float,
        na: float,
        pupil: ArrayLike | None = None,
        defocus: float = 0,
    ) -> None:
        shape, self.illumination = (
            frame_shape(shape),
            finite(illumination, "illumination", (None, 2)).real,
        )
        positive(wavelength=wavelength, pixel_size=pixel_size, na=na)
        if abs(self.illumination).max() > 2:
            raise InputError("illumination must hold sines of angles, not degrees or positions.")
        offsets = np.rint(self.illumination / wavelength * pixel_size * shape).astype(int)
        factor = int(np.ceil(1 + 2 * (abs(offsets).max(axis=0) / shape).max()))
        fine = np.multiply(shape, factor)
        if fine.prod() > 1 << 28:
            raise InputError(
                f"x would have {fine[0]} × {fine[1]} pixels. Give wavelength and pixel_size in one "
                "unit, and the pixel size at the sample."
            )
        super().__init__(
            shape, shape, tuple(fine.tolist()), fine // 2 + offsets - np.array(shape) // 2
        )
        self.fourier, self.grid = (
            Fourier(self.input_shape, centred=True),
            frequencies(shape, centred=True),
        )
        physical = frequencies(shape, pixel_size, centred=True)
        self.na, self.aperture = na, np.hypot(*physical) <= na / wavelength
        pupil = self.aperture if pupil is None else finite(pupil, "pupil", shape)
        blur = np.exp(
            1j * finite(defocus, "defocus", ()).real * defocus_phase(physical, wavelength)
        )
        self.parameters["pupil"], self._scale = pupil * blur, 1 / factor
        if na / wavelength > 1 / (2 * pixel_size):
            warn_undersampled(f"this na needs pixels of at most {wavelength / (2 * na):.3g}")

    @staticmethod
    def led_illumination(
        leds: Shape, pitch: float, height: float, offset: ArrayLike = (0, 0), rotation: float = 0
    ) -> Array:
        """`illumination` for a grid of LEDs `height` from the sample, lit row by row.

        `offset` is the (row, column) place of the grid's centre, and `rotation` is in radians.
        """
        rows, columns = frame_shape(leds)
        positive(pitch=pitch, height=height)
        grid = np.indices((rows, columns)).reshape(2, -1).T - (np.array([rows, columns]) - 1) / 2
        turn = np.array(
            [[np.cos(rotation), np.sin(rotation)], [-np.sin(rotation), np.cos(rotation)]]
        )
        places = pitch * grid @ turn + finite(offset, "offset", (2,))
        return places / np.sqrt(np.sum(places**2, axis=1, keepdims=True) + height**2)

    def transfer(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        return np.full((frames.stop - frames.start, 1, 1), self._scale, dtype)

    def propagate(self, waves: Array, frames: slice) -> Array:
        from scipy.fft import ifft2

        return ifft2(waves, norm="ortho", overwrite_x=True)

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        from scipy.fft import fft2

        return fft2(fields, norm="ortho", overwrite_x=True)

    def stages(self) -> Iterator[Array]:
        """Bright field first: a dark field has nothing to take its phase from before that."""
        angle = np.hypot(*self.illumination.T)
        for reach in (1, 2):
            yield angle <= reach * self.na
