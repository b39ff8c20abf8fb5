"""A microscope that gains resolution from oblique light, and what can be calibrated in it."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments import board, weak_object
from phaseless.instruments.led_optics import LedOptics
from phaseless.instruments.microscope import Freedom
from phaseless.instruments.optics import (
    defocus_phase,
    finite,
    frame_shape,
    frequencies,
    positive,
)
from phaseless.instruments.zernike import zernikes

_INSIDE = 0.8  # of the aperture: an LED within that gives a bright field, even if it is misplaced
_AT_EDGE = 0.02  # the weight of a frame that may be either, and that no model fits well
_TERMS = 21  # of Zernike's, which is up to the fifth order
_SPOT = 0.7, 2.5  # samples: the width of a beam in the pupil, and of what surrounds it
_FEWEST = 4  # bright-field frames, which are more than a weak object has unknowns
_BOWLS = np.arange(0, 10, 0.05)  # radians at the middle of an edge, which an LED's wave may add
_FLATTER, _SKETCH = 0.7, 48  # of the phase's variance, which a true bowl leaves; pixels a side
_CLEAR = 0.1  # of the bright field's misfit: what a strong object gains from false aberrations


class FourierPtychography(LedOptics):
    """A microscope under plane waves from several directions. Lengths are in any one unit.

    `shape` is that of one frame, and `pixel_size` its pixel at the sample. `illumination` holds
    the (row, column) direction sines toward each source, whose wave at the sample is thus
    exp(−2πi sines · r / wavelength). x is the finely sampled object. `pupil` is centred, and an
    ideal disc if not given.
    """

    convention = "Illumination is taken to point toward each source; the other sign conjugates x."
    advice = "Check the order of the LEDs, the aperture and the pixel size at the sample."
    tiers = (
        ("board", "aberrations", "gains", "background"),
        ("illumination", "pupil", "backgrounds"),
    )
    tilts = "board"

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
        self._cycles = pixel_size / wavelength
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

    def with_beam_of(self, x: Array) -> Self:
        """An LED's wave is spherical, which shows as a bowl in the phase of x."""
        assert self.pixel_size is not None
        phase = np.sign(self.crop(x)[:: (every := max(x.shape) // _SKETCH + 1), ::every])
        width = self.pixel_size * self._factor * max(self.output_shape[1:])
        curvatures = _BOWLS * 4 / (np.pi * width * max(self.output_shape[1:]) * self._cycles)
        uneven = 1 - abs2(np.mean(self._beam(-curvatures, every) * phase, axis=(1, 2)))
        is_clear = self.off_grid and uneven.min() < _FLATTER * uneven[0]
        return self.replace(beam_curvature=curvatures[uneven.argmin()]) if is_clear else self

    def _zernikes(self, count: int) -> Array:
        frame = frequencies(self.aperture.shape, self.na * self._cycles, centred=True)
        terms = np.zeros((count, *self.aperture.shape))
        terms[:, self.aperture] = zernikes(
            count, *(f[self.aperture] for f in np.broadcast_arrays(*frame))
        )
        return terms

    def _spots(self, sines: Array) -> Array:
        """Return for each LED the pupil where its beam passes, less the pupil around that."""
        frame = np.reshape(self.aperture.shape, (2, 1, 1))
        places = np.indices(self.aperture.shape) - frame // 2
        squares = np.sum((places + sines[:, :, None, None] * self._cycles * frame) ** 2, axis=1)
        near, around = (
            np.exp(-squares / (2 * width**2)) * self.aperture + 1e-300 for width in _SPOT
        )
        return near / near.sum((1, 2), keepdims=True) - around / around.sum((1, 2), keepdims=True)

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
        # The contrast of a bright frame ties the gains of the dark ones to x. A background of its
        # own would undo that, and so would a spot in the pupil where its beam passes.
        bright = np.hypot(*sines.T) < self.na
        spots = self._spots(sines[bright & self.in_use])
        unseen = [terms[:1], 1j * terms[:3], spots, 1j * spots]
        # Gains that fall with the angle trade with the sharpness of x, which a misfit then sets.
        angles = np.hypot(*sines.T)
        falloff = angles - angles[self.in_use].mean()
        return freedoms | {
            "gains": Freedom(
                "gains", pinned=np.array([np.ones(len(sines)), falloff]) * self.in_use
            ),
            "falloff": Freedom("gains", falloff[None]),
            "board": Freedom("illumination", moves),
            "illumination": Freedom("illumination"),
            "aberrations": Freedom("pupil", 1j * terms[3:]),
            "pupil": Freedom("pupil", pinned=np.concatenate(unseen)),
            "background": Freedom("background", np.ones((1, len(sines), 1, 1))),
            "backgrounds": Freedom("background", pinned=np.eye(len(sines))[bright, :, None, None]),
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
        if "pupil" in names and "scale" not in names:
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
