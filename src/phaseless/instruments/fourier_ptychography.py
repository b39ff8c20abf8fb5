"""A microscope that gains resolution from oblique light."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.microscope import Microscope
from phaseless.instruments.optics import (
    defocus_phase,
    fft,
    finite,
    frame_shape,
    frequencies,
    ifft,
    positive,
)
from phaseless.operators.coordinates import Fourier

_INSIDE = 0.8  # of the aperture: an LED within that gives a bright field, even if it is misplaced


class FourierPtychography(Microscope):
    """A microscope under plane waves from several directions. Lengths are in any one unit.

    `shape` is that of one frame, and `pixel_size` its pixel at the sample. `illumination` holds
    each wave's (row, column) direction sines. x is the finely sampled object. `pupil` is centred,
    and an ideal disc if not given.
    """

    convention = "Illumination is taken to point toward each source; the other sign conjugates x."
    advice = "Check the order of the LEDs and the pixel size at the sample, then refine=['pupil']."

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
        self.pixel_size = float(pixel_size) / factor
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
        return ifft(waves)

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        return fft(fields)

    def frames_alike(self) -> Array:
        """Only the bright field is, away from the edge of the aperture."""
        return super().frames_alike() & (np.hypot(*self.illumination.T) < _INSIDE * self.na)

    def first_frames(self) -> Iterator[Array]:
        """Bright field first: a dark field has nothing to take its phase from before that."""
        yield np.hypot(*self.illumination.T) <= self.na
