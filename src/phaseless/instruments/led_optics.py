"""The forward model of Fourier ptychography: a pupil that each LED sees from another place."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2
from phaseless.instruments.instrument import PER_FRAME
from phaseless.instruments.microscope import Microscope
from phaseless.instruments.optics import (
    unit_phasors,
)
from phaseless.operators.coordinates import Fourier
from phaseless.operators.model import Gradients

_MARGIN = 2.5  # times wavelength / na, within which most of a point's light falls
_SLACK = 1.5  # samples by which an LED may move before its window does, which keeps a fit smooth
_SMOOTH = 1.5  # samples over which the slope of the pupil's phase is averaged


class _Sampling(NamedTuple):
    """How the pupil, which is kept on a frame's own frequencies, falls on a window."""

    nearest: Array
    """For each entry of the window, the flat index of the nearest one within the aperture."""
    beyond: Array
    """(2, *window): how far the entry lies from that one, in samples of the window."""


class _Transfer(NamedTuple):
    """What some frames multiply the pupil by. Places are from its axis, in samples of the rows."""

    inside: Array
    phasors: Array
    rows: Array
    columns: Array
    radius: Array

    @property
    def rim(self) -> Array:
        """One over the radius where the aperture's edge lies, and 0 elsewhere."""
        return ((self.inside > 0) & (self.inside < 1)) / self.radius


class LedOptics(Microscope):
    """Frame k is the picture of x under wave k, through the pupil."""

    per_frame = (*PER_FRAME, "illumination")
    is_centred = True
    na: float
    _cycles: float  # across a pixel of the camera, for a sine of 1
    surround: Array | None = None
    """x with the margin around the frame, if a solve has found that the specimen goes on."""
    beam_curvature: float | None = None
    """One over the distance from which the light seems to come. It is no part of x."""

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
        return super().setup | {"surround": self.surround, "beam_curvature": self.beam_curvature}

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
        """(3, *window): the slopes of the pupil's phase, and what they add to the nearest one."""
        from scipy.ndimage import gaussian_filter

        pupil, slopes = self.parameters["pupil"].astype(np.complex64), []
        for axis, size in enumerate(self.padded):
            steps = np.roll(pupil, -1, axis) * pupil.conj()
            turns = np.angle(gaussian_filter(steps + np.roll(steps, 1, axis), _SMOOTH))
            slopes.append(turns.ravel()[self._sampling.nearest] * pupil.shape[axis] / size)
        return np.array([*slopes, np.sum(slopes * self._sampling.beyond, axis=0)], np.float32)

    def _transfer(self, frames: slice, dtype: np.dtype[Any]) -> _Transfer:
        key, real = ("transfer", frames.start, frames.stop, dtype), np.finfo(dtype).dtype
        if key not in self._kept:
            fractions = self._fractions[frames, :, None, None].astype(real)
            rows, columns = (
                (steps.astype(real) + fractions[:, axis])
                * float(self._samples[0] / self._samples[axis])
                for axis, steps in enumerate(self._steps)
            )
            radius = np.sqrt(rows**2 + (columns**2 + 1e-12))
            if self.off_grid:
                inside = np.clip(float(self.na * self._samples[0] + 0.5) - radius, 0, 1)
                moved = fractions[:, 0] * self._slopes[0] + fractions[:, 1] * self._slopes[1]
                phasors = unit_phasors(moved + self._slopes[2])
            else:
                inside = (abs(self._sampling.beyond) < 0.5).all(axis=0).astype(real)
                phasors = np.ones((len(radius), 1, 1), dtype)
            self._kept[key] = _Transfer(inside, phasors, rows, columns, radius)
        return self._kept[key]

    def _pupil(self, dtype: np.dtype[Any]) -> Array:
        """Return the pupil on a window, scaled so that x = 1 gives a bright field of 1."""
        if (key := ("pupil", dtype)) not in self._kept:
            pupil = self.parameters["pupil"].ravel()[self._sampling.nearest]
            self._kept[key] = (pupil / self._factor).astype(dtype)
        return self._kept[key]

    def lens(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        transfer = self._transfer(frames, dtype)
        return transfer.inside * transfer.phasors * self._pupil(dtype)

    def _unfiltered(self, windows: Array, frames: slice) -> Array:
        """Return the waves without the aperture, the pupil and the gains."""
        return self.shifted(windows * self._transfer(frames, windows.dtype).phasors, frames)

    def _gathered(self, values: Array) -> Array:
        total = np.zeros(self.aperture.size, values.dtype)
        np.add.at(total, self._sampling.nearest.ravel(), values.ravel())
        return total.reshape(self.aperture.shape)

    def _add_gradients(
        self,
        names: Collection[str],
        windows: Array,
        back: Array,
        pulled: Array,
        frames: slice,
        out: Gradients,
    ) -> None:
        """The pupil and the illumination share most of their work."""
        others = {*names} - {"pupil", "illumination"}
        super()._add_gradients(others, windows, back, pulled, frames, out)
        if "pupil" not in names and "illumination" not in names:
            return
        transfer, pull = self._transfer(frames, back.dtype), self._unfiltered(windows, frames)
        roots = np.sqrt(self.parameters["gains"][frames]).astype(transfer.inside.dtype)
        pull = np.multiply(np.conj(pull, out=pull), back[0], out=pull)
        passed = (pull * transfer.inside).reshape(len(pull), -1)
        if "pupil" in names:
            out["pupil"] += self._gathered(roots @ passed) / self._factor
        if "illumination" in names:
            pupil = self._pupil(back.dtype).conj()
            turning = (passed @ (pupil * self._slopes[:2]).reshape(2, -1).T).imag
            rim = (pull * pupil).real * transfer.rim
            cutting = [
                np.sum(rim.sum(axis=2 - k) * at.reshape(len(at), -1), axis=1)
                for k, at in enumerate((transfer.rows, transfer.columns))
            ]
            moved = self._samples[0] * np.transpose(cutting) - self._samples * turning
            out["illumination"][frames] += moved * roots[:, None] * self.off_grid

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "shifts":
            return super().curvature(name, windows, frames)
        transfer = self._transfer(frames, windows.dtype)
        power = abs2(windows) * self.parameters["gains"][frames, None, None].astype(np.float32)
        if name == "pupil":
            return self._gathered(np.sum(power * transfer.inside**2, axis=0)) / self._factor**2
        power *= abs2(self._pupil(windows.dtype))
        passed = (power * transfer.inside**2).reshape(len(power), -1).astype(float)
        # A phase that all of a frame shares does not show.
        slopes = self._slopes[:2].reshape(2, -1).T
        turning = passed @ slopes**2 - (passed @ slopes) ** 2 / (
            passed.sum(axis=1)[:, None] + 1e-300
        )
        power *= transfer.rim**2
        cutting = np.transpose(
            [np.sum(power * at**2, (1, 2)) for at in (transfer.rows, transfer.columns)]
        )
        return (self._samples[0] ** 2 * cutting + self._samples**2 * turning) * self.off_grid
