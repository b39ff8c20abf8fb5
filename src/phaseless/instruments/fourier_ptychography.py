"""A microscope that gains resolution from oblique light."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments import board, weak_object
from phaseless.instruments.instrument import PER_FRAME
from phaseless.instruments.microscope import Freedom, Microscope
from phaseless.instruments.optics import (
    defocus_phase,
    finite,
    frame_shape,
    frequencies,
    positive,
    unit_phasors,
)
from phaseless.instruments.zernike import zernikes
from phaseless.operators.coordinates import Fourier

_INSIDE = 0.8  # of the aperture: an LED within that gives a bright field, even if it is misplaced
_AT_EDGE = 0.02  # the weight of a frame that may be either, until its angle has been fitted
_MARGIN = 2.5  # times wavelength / na, within which most of a point's light falls
_SLACK = 1.5  # samples by which an LED may move before its window does, which keeps a fit smooth
_TERMS = 21  # of Zernike's, which is up to the fifth order
_SMOOTH = 1.5  # samples over which the slope of the pupil's phase is averaged
_FEWEST = 4  # bright-field frames, which are more than a weak object has unknowns
_BOWLS = np.arange(0, 10, 0.05)  # radians at the middle of an edge, which an LED's wave may add
_FLATTER, _SKETCH = 0.7, 48  # of the phase's variance, which a true bowl leaves; pixels a side
_CLEAR = 0.1  # of the bright field's misfit: what a strong object gains from false aberrations


class _Sampling(NamedTuple):
    """How the pupil, which is kept on a frame's own frequencies, falls on a window."""

    nearest: Array
    """For each entry of the window, the flat index of the nearest one within the aperture."""
    beyond: Array
    """(2, *window): how far the entry lies from that one, in samples of the window."""


class FourierPtychography(Microscope):
    """A microscope under plane waves from several directions. Lengths are in any one unit.

    `shape` is that of one frame, and `pixel_size` its pixel at the sample. `illumination` holds
    the (row, column) direction sines toward each source, whose wave at the sample is thus
    exp(−2πi sines · r / wavelength). x is the finely sampled object. `pupil` is centred, and an
    ideal disc if not given.
    """

    convention = "Illumination is taken to point toward each source; the other sign conjugates x."
    advice = "Check the order of the LEDs, the aperture and the pixel size at the sample."
    per_frame = (*PER_FRAME, "illumination")
    tiers = (
        ("board", "aberrations", "gains", "background"),
        ("illumination", "pupil", "backgrounds"),
    )
    is_centred, tilts = True, "board"
    surround: Array | None = None
    """x with the margin around the frame, if a solve has found that the specimen goes on."""
    beam_curvature: float | None = None
    """One over the distance from which the light seems to come. It is no part of x."""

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
        shape, sines = frame_shape(shape), finite(illumination, "illumination", (None, 2)).real
        positive(wavelength=wavelength, pixel_size=pixel_size, na=na)
        if abs(sines).max() > 2:
            raise InputError("illumination must hold sines of angles, not degrees or positions.")
        offsets = np.rint(sines / wavelength * pixel_size * shape).astype(int)
        factor = int(np.ceil(1 + 2 * (abs(offsets).max(axis=0) / shape).max()))
        fine = np.multiply(shape, factor)
        if fine.prod() > 1 << 28:
            raise InputError(
                f"x would have {fine[0]} × {fine[1]} pixels. Give wavelength and pixel_size in one "
                "unit, and the pixel size at the sample."
            )
        super().__init__(shape, shape, shape, offsets)
        physical = frequencies(shape, pixel_size, centred=True)
        self.na, self.aperture = na, np.hypot(*physical) <= na / wavelength
        self.pixel_size, self._factor = float(pixel_size) / factor, factor
        self._cycles = pixel_size / wavelength  # across a camera's pixel, for a sine of 1
        blur = finite(defocus, "defocus", ()).real * defocus_phase(physical, wavelength)
        pupil = 1 if pupil is None else finite(pupil, "pupil", shape)
        self.parameters |= {
            "pupil": self.aperture * pupil * np.exp(1j * blur),
            "illumination": sines,
        }
        self._lay_out(shape, off_grid=False)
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

    @property
    def illumination(self) -> Array:
        return self.parameters["illumination"]

    # The grids. As stated, x is periodic and each LED lies on the nearest sample of its spectrum.

    def _lay_out(self, padded: Shape, off_grid: bool) -> None:
        from scipy.ndimage import distance_transform_edt

        self.padded, self.off_grid, self._kept = padded, off_grid, {}
        self.input_shape = self.grid_shape = tuple(self._factor * size for size in padded)
        self.fourier = Fourier(self.input_shape, centred=True)
        self._samples = self._cycles * np.array(padded)  # of the spectrum, for a sine of 1
        reach = np.ceil(self.na * self._samples + off_grid * (_SLACK + 0.5)).astype(int)
        self.window = tuple(np.minimum(2 * reach + 1, padded).tolist())
        self._steps = np.ix_(*(np.arange(size) - size // 2 for size in self.window))
        self.grid = [steps / size for steps, size in zip(self._steps, padded, strict=True)]
        self._place_windows(slack=0)
        frame = np.reshape(self.aperture.shape, (2, 1, 1))
        places = np.array(np.broadcast_arrays(*self.grid)) * frame + frame // 2
        inward = distance_transform_edt(~self.aperture, return_distances=False, return_indices=True)
        nearest = inward[:, *np.rint(places).astype(int).clip(0, frame - 1)]
        beyond = (places - nearest) * np.reshape(padded, frame.shape) / frame
        self._sampling = _Sampling(np.ravel_multi_index(nearest, self.aperture.shape), beyond)

    def _place_windows(self, slack: float) -> None:
        whole, window = np.array(self.grid_shape), np.array(self.window)
        wanted = whole // 2 - window // 2 + (offsets := self.illumination * self._samples)
        nearest = (whole // 2 - window // 2 + np.rint(offsets).astype(int)).clip(0, whole - window)
        self.corners = np.where(abs(wanted - self.corners) < slack, self.corners, nearest)
        self._fractions = (self.corners - wanted) * self.off_grid

    def replace(self, in_use: Array | None = None, **parameters: Any) -> Self:
        twin = super().replace(in_use, **parameters)
        if "illumination" in parameters:
            twin._place_windows(_SLACK * self.off_grid)
        return twin

    @property
    def setup(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("background", "surround", "beam_curvature")}

    def widened(self) -> Self:
        from scipy.fft import next_fast_len

        frame, twin = self.output_shape[1:], self.replace(surround=None, beam_curvature=None)
        margin = min(round(_MARGIN / (self.na * self._cycles)), min(frame) // 2)
        twin._lay_out(tuple(next_fast_len(size + 2 * margin) for size in frame), off_grid=True)
        return twin

    @property
    def has_margin(self) -> bool:
        return self.off_grid

    def untilted(self, slope: Array) -> Self:
        return self.replace(illumination=self.illumination - slope * self._factor / self._cycles)

    def narrowed(self, x: Array) -> tuple[Self, Array]:
        if not self.off_grid:
            return self, x
        twin = self.replace(surround=x)
        twin._lay_out(self.output_shape[1:], off_grid=False)
        return twin, self.crop(x) * twin._beam(self.beam_curvature or 0).conj()

    def _beam(self, curvature: ArrayLike, every: int = 1) -> Array:
        """Return the spherical waves of some curvatures across the frame."""
        assert self.pixel_size is not None
        sizes = np.multiply(self.output_shape[1:], self._factor)
        squares = sum(k**2 for k in np.ix_(*(np.arange(0, n, every) - (n - 1) / 2 for n in sizes)))
        turns = self.pixel_size * self._cycles / self._factor * squares / 2
        return unit_phasors(2 * np.pi * np.multiply.outer(curvature, turns))

    def with_beam_of(self, x: Array) -> Self:
        """An LED's wave is spherical, which shows as a bowl in the phase of x."""
        assert self.pixel_size is not None
        phase = np.sign(self.crop(x)[:: (every := max(x.shape) // _SKETCH + 1), ::every])
        width = self.pixel_size * self._factor * max(self.output_shape[1:])
        curvatures = _BOWLS * 4 / (np.pi * width * max(self.output_shape[1:]) * self._cycles)
        uneven = 1 - abs2(np.mean(self._beam(-curvatures, every) * phase, axis=(1, 2)))
        is_clear = self.off_grid and uneven.min() < _FLATTER * uneven[0]
        return self.replace(beam_curvature=curvatures[uneven.argmin()]) if is_clear else self

    def forward(self, x: ArrayLike) -> Array:
        """Return the fields at the camera. If there is a `surround`, x is set into it."""
        if self.surround is None:
            return super().forward(x)
        wide, x = self.widened(), np.asarray(x)
        self.layout(x.shape, self.input_shape, "x")
        whole = np.broadcast_to(self.surround, (*x.shape[:-2], *wide.input_shape)).astype(complex)
        inner, x = wide.crop(whole), x * self._beam(self.beam_curvature or 0)
        whole *= np.sign(np.sum(inner.conj() * x, axis=(-2, -1), keepdims=True))
        inner[:] = x
        return wide.forward(whole)

    # The filters: the pupil as seen from each LED, with an edge that is one sample wide.

    @cached_property
    def _slopes(self) -> Array:
        """(2, *window): the slope of the pupil's phase, in radians for each sample of a window."""
        from scipy.ndimage import gaussian_filter

        pupil, slopes = self.parameters["pupil"].astype(np.complex64), []
        for axis, size in enumerate(self.padded):
            steps = np.roll(pupil, -1, axis) * pupil.conj()
            turns = np.angle(gaussian_filter(steps + np.roll(steps, 1, axis), _SMOOTH))
            slopes.append(turns.ravel()[self._sampling.nearest] * pupil.shape[axis] / size)
        return np.array(slopes, np.float32)

    def _places_in_pupil(self, frames: slice, real: np.dtype[Any]) -> tuple[list[Array], Array]:
        """Return the row and column of each entry, and its distance from the axis, in samples."""
        fractions, stretch = self._fractions[frames], self._samples[0] / self._samples
        places = [
            ((steps + fractions[:, axis, None, None]) * stretch[axis]).astype(real)
            for axis, steps in enumerate(self._steps)
        ]
        return places, np.sqrt(places[0] ** 2 + places[1] ** 2 + 1e-12)

    def _transfer(self, frames: slice, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """Return the aperture and the phase factor by which each frame multiplies the pupil."""
        key, real = ("transfer", frames.start, frames.stop, dtype), np.finfo(dtype).dtype
        if not self.off_grid:
            inside = (abs(self._sampling.beyond) < 0.5).all(axis=0).astype(real)
            return inside, np.full((frames.stop - frames.start, 1, 1), 1 / self._factor, dtype)
        if key not in self._kept:
            rim = float(self.na * self._samples[0] + 0.5)
            inside = np.clip(rim - self._places_in_pupil(frames, real)[1], 0, 1)
            moved = self._sampling.beyond.astype(real) + self._fractions[
                frames, :, None, None
            ].astype(real)
            angles = moved[:, 0] * self._slopes[0] + moved[:, 1] * self._slopes[1]
            self._kept[key] = inside, unit_phasors(angles) / self._factor
        return self._kept[key]

    def _pupil(self, dtype: np.dtype[Any]) -> Array:
        return self.parameters["pupil"].ravel()[self._sampling.nearest].astype(dtype)

    def lens(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        inside, phasors = self._transfer(frames, dtype)
        return inside * phasors * self._pupil(dtype)

    def _unfiltered(self, windows: Array, frames: slice) -> tuple[Array, Array]:
        """Return the aperture, and the waves without it and without the pupil."""
        inside, phasors = self._transfer(frames, windows.dtype)
        gains = np.sqrt(self.parameters["gains"][frames, None, None]).astype(inside.dtype)
        return inside, self.shifted(windows * phasors * gains, frames)

    def _gathered(self, values: Array) -> Array:
        total = np.zeros(self.aperture.size, values.dtype)
        np.add.at(total, self._sampling.nearest.ravel(), values.ravel())
        return total.reshape(self.aperture.shape)

    def _as_leds_move(self, inside: Array, frames: slice) -> Iterator[tuple[float, Array, Array]]:
        """Yield for each axis the samples in a sine of 1, and the slopes of aperture and phase."""
        places, radius = self._places_in_pupil(frames, inside.dtype)
        on_rim = ((inside > 0) & (inside < 1)) / radius
        for axis, samples in enumerate(self._samples * self.off_grid):
            yield (
                samples,
                on_rim * places[axis] * float(self._samples[0] / self._samples[axis]),
                -self._slopes[axis],
            )

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        if name == "shifts":
            return super().gradient(name, windows, back, frames)
        inside, waves = self._unfiltered(windows, frames)
        pull = back[0] * waves.conj()
        if name == "pupil":
            return self._gathered((inside * pull).sum(axis=0))
        pull *= self._pupil(back.dtype).conj()
        parts = (
            samples * (rim * pull.real + inside * turn * pull.imag).sum(axis=(1, 2))
            for samples, rim, turn in self._as_leds_move(inside, frames)
        )
        return np.column_stack([*parts])

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "shifts":
            return super().curvature(name, windows, frames)
        inside, waves = self._unfiltered(windows, frames)
        if name == "pupil":
            return self._gathered(abs2(inside * waves).sum(axis=0))
        power, parts = abs2(waves * self._pupil(waves.dtype)), []
        passed = power * inside**2 + 1e-30
        for samples, rim, turn in self._as_leds_move(inside, frames):
            common = np.sum(passed * turn, (1, 2), keepdims=True) / passed.sum(
                (1, 2), keepdims=True
            )
            parts.append(
                samples**2 * np.sum(power * rim**2 + passed * (turn - common) ** 2, (1, 2))
            )
        return np.column_stack(parts)

    # Calibration.

    def _zernikes(self, count: int) -> Array:
        frame = frequencies(self.aperture.shape, self.na * self._cycles, centred=True)
        terms = np.zeros((count, *self.aperture.shape))
        terms[:, self.aperture] = zernikes(
            count, *(f[self.aperture] for f in np.broadcast_arrays(*frame))
        )
        return terms

    def freedoms(self, free: Collection[str] = ()) -> dict[str, Freedom]:
        sines, terms, freedoms = self.illumination, self._zernikes(_TERMS), super().freedoms()
        # The board lies flat, so it moves, turns and comes nearer in the tangents of the angles.
        cosines = np.sqrt(np.maximum(1 - np.sum(sines**2, axis=1, keepdims=True), 0.01))
        moves = np.array([*(np.eye(2)[:, None] * cosines), sines, sines[:, ::-1] * [1, -1]])
        moves -= sines * np.sum(moves * sines, axis=2, keepdims=True)
        if {"pupil", "aberrations"} & {*free}:  # a defocus moves each frame by its LED's angle
            along = np.column_stack([np.ones(len(sines)), sines]).T * self.in_use
            pinned = np.concatenate([along[:, :, None] * axis for axis in np.eye(2)])
            freedoms["shifts"] = Freedom("shifts", pinned=pinned)
        return freedoms | {
            "board": Freedom("illumination", moves),
            "illumination": Freedom("illumination"),
            "aberrations": Freedom("pupil", 1j * terms[3:]),
            "pupil": Freedom("pupil", pinned=np.concatenate([terms[:1], 1j * terms[:3]])),
            "background": Freedom("background", np.ones((1, len(sines), 1, 1))),
            "backgrounds": Freedom("background"),
        }

    def trust(self) -> Array:
        """A small error in its angle turns a frame at the aperture's edge from bright to dark."""
        at_edge = abs(np.hypot(*self.illumination.T) / self.na - 1) < 1 - _INSIDE
        return np.where(at_edge, _AT_EDGE, 1)

    def first_guesses(self, y: Array, used: Array, names: Collection[str]) -> dict[str, Array]:
        bright = self.in_use & (np.hypot(*self.illumination.T) < _INSIDE * self.na)
        if np.count_nonzero(bright) < _FEWEST or not names:
            return {}
        level = y[bright].mean(axis=(1, 2), where=used[bright], keepdims=True)
        contrast = used[bright] * (y[bright] / np.where(level > 0, level, np.inf) - 1)
        grid, sources = (
            frequencies(y.shape[1:], self.na * self._cycles),
            self.illumination / self.na,
        )
        guesses = {}
        if {"board", "illumination"} & {*names} and (
            pose := board.pose(contrast, sources[bright], grid)
        ):
            moved = sources @ [1j, 1] * pose[0] + pose[1]
            sources = np.column_stack([moved.imag, moved.real])
            guesses["board"] = sources * self.na
        if {"pupil", "aberrations"} & {*names}:
            terms = self._zernikes(weak_object.LAST)[weak_object.FIRST - 1 :]
            stated = self._weights_of(terms)
            found, gain = weak_object.aberrations(contrast, sources[bright], grid, stated)
            if gain > _CLEAR:
                turn = np.exp(1j * np.tensordot(found - stated, terms, 1))
                guesses["aberrations"] = self.parameters["pupil"] * turn
        return guesses

    def _weights_of(self, terms: Array) -> Array:
        """Fit terms, and a tilt, to the steps in the pupil's phase, which need no unwrapping."""
        pupil = self.parameters["pupil"] * self.aperture
        terms = np.concatenate([terms, np.indices(pupil.shape)])
        steps = np.array([np.roll(pupil, 1, axis) * pupil.conj() for axis in (0, 1)])
        slopes = np.stack([np.roll(terms, 1, axis) - terms for axis in (1, 2)], axis=1)
        lit = steps != 0
        weight = abs(steps[lit])
        return np.linalg.lstsq((slopes[:, lit] * weight).T, np.angle(steps[lit]) * weight)[0][:-2]

    def changes_from(self, stated: Self, names: Collection[str]) -> dict[str, tuple[Any, Any]]:
        changes = super().changes_from(stated, names)
        if "pupil" in names:
            terms = self._zernikes(_TERMS)[3:]
            changes["aberrations"] = stated._weights_of(terms), self._weights_of(terms)
        if "illumination" in names:
            before, after = (scope.illumination[self.in_use] @ [1j, 1] for scope in (stated, self))
            factor, offset = np.linalg.lstsq(np.column_stack([before, before**0]), after)[0]
            changes["board_offset"] = np.zeros(2), np.array([offset.imag, offset.real])
            changes["board_rotation"] = 0.0, float(-np.degrees(np.angle(factor)))
            changes["board_scale"] = 1.0, float(abs(factor))
        if self.beam_curvature != stated.beam_curvature:
            changes["beam_curvature"] = stated.beam_curvature or 0.0, self.beam_curvature
        if self.background is not None and self.background is not stated.background:
            earlier = 0 * self.background if stated.background is None else stated.background
            changes["background"] = earlier.ravel(), self.background.ravel()
        return changes

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """The pupil has a mean square of 1."""
        model, fixed = super().fix_gauge(x, names)
        if "pupil" in names:
            scale = np.sqrt(abs2(self.parameters["pupil"][self.aperture]).mean())
            model, fixed = model.replace(pupil=self.parameters["pupil"] / scale), fixed * scale
        if self.surround is not None:
            model = model.replace(
                surround=self.surround * np.sqrt(abs2(fixed).sum() / abs2(x).sum())
            )
        return model, fixed

    def frames_alike(self) -> Array:
        """Only the bright field is, away from the edge of the aperture."""
        return super().frames_alike() & (np.hypot(*self.illumination.T) < _INSIDE * self.na)

    def first_frames(self) -> Iterator[Array]:
        """Bright field first: a dark field has nothing to take its phase from before that."""
        yield np.hypot(*self.illumination.T) <= self.na
