"""A probe, scanned over an object."""

from collections.abc import Collection, Iterator
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2, conj, dtype_of
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.instrument import Instrument
from phaseless.instruments.optics import (
    defocus_phase,
    fft,
    finite,
    frame_shape,
    frequencies,
    ifft,
    is_in_fft_order,
    positive,
    ramps,
    shift_gradient,
    spread,
)
from phaseless.instruments.raster import lost_share, raster_frequencies, without_period
from phaseless.operators.functions import as_shape
from phaseless.runtime.devices import held


class Ptychography(Instrument):
    """Frame k is the diffraction of probe · x[window at positions[k]]. Lengths are in one unit.

    `shape` is that of one frame and of the probe, and `pixel_size` a pixel of x. `positions` are
    (row, column), with fractions of pixels; the least of each is at the edge of x. Without
    `distance` the camera is in the far field, with zero frequency at the (row, column) `beam`,
    by default `shape // 2`. Without a `probe`, `solve` finds one, of so many incoherent `modes`;
    several are stacked along a first axis.
    """

    has_a_rim = True
    convention = "Positions are taken as the probe's; the stage's give the turned, conjugate twin."
    advice = "Check the order, axes and unit of the positions, or give a guess as probe."

    def __init__(
        self,
        shape: Shape,
        positions: ArrayLike,
        pixel_size: float = 1,
        probe: ArrayLike | None = None,
        distance: float | None = None,
        wavelength: float | None = None,
        modes: int = 1,
        beam: ArrayLike | None = None,
    ) -> None:
        shape = frame_shape(shape)
        positive(pixel_size=pixel_size)
        places = finite(positions, "positions", (None, 2)).real / pixel_size
        places -= places.min(axis=0)
        if np.prod(places.max(axis=0) + shape) > 1 << 28 or 0 < places.max() < 0.5:
            raise InputError(
                f"The scan spans {places.max():.3g} pixels. "
                "Give positions and pixel_size in one unit."
            )
        corners = np.rint(places).astype(int)
        super().__init__(shape, shape, tuple((corners.max(axis=0) + shape).tolist()), corners)
        self._fractions, self.grid = places - corners, frequencies(shape)
        self.pixel_size, self.missing = float(pixel_size), ("probe",) * (probe is None)
        (self.states,) = as_shape(modes, "modes")
        if probe is None:
            probe = np.ones(shape if modes == 1 else (modes, *shape))
        probe = finite(probe, "probe", (None, *shape) if np.ndim(probe) == 3 else shape)
        self.parameters["probe"], self.states = probe.astype(complex), probe.size // prod(shape)
        if modes not in (1, self.states):
            raise InputError(f"modes is {modes}, but the probe has {self.states}. Leave modes out.")
        if beam is not None and distance is not None:
            raise InputError("beam places zero frequency in the far field: leave it out.")
        self.beam = finite(np.array(shape) // 2 if beam is None else beam, "beam", (2,)).real
        self._transfer = None
        if distance is not None:
            positive(wavelength=np.nan if wavelength is None else wavelength)
            phase = defocus_phase(frequencies(shape, pixel_size), float(wavelength or 0))
            self._transfer = np.exp(1j * finite(distance, "distance", ()).real * phase)
            if abs(distance) * (wavelength or 0) > 2 * min(shape) * pixel_size**2:
                warn_undersampled("the finest fringes cross the whole frame and wrap around it")
        if len(places) > 1 and np.median(_gaps(places)) > min(shape) / 2:
            warn_undersampled("most windows overlap their nearest neighbour by less than half")

    def _kept_array(self, name: str, frames: slice, dtype: np.dtype[Any], make: Any) -> Array:
        key, kept = (name, frames.start, frames.stop, dtype), self._kept_until_shifted
        if key not in kept:
            kept[key] = make()
        return kept[key]

    def _offsets(self, frames: slice) -> Array:
        return self._fractions[frames] + self.parameters["shifts"][frames]

    @property
    def places(self) -> Array:
        """The position of each window's corner in x, in pixels."""
        return self.corners + self._offsets(slice(None))

    def _ramps(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        return self._kept_array(
            "ramps", frames, dtype, lambda: ramps(self._offsets(frames), self.grid, dtype)
        )

    def _centring(self, dtype: np.dtype[Any]) -> Any:
        """In the far field, a ramp on the wave puts zero frequency at the beam."""
        if self._transfer is not None:
            return 1
        return self._kept_array(
            "centring",
            slice(0),
            dtype,
            lambda: _ramp(2 * np.pi * self.beam / self.window, self.window).astype(dtype),
        )

    def _probe(self, dtype: np.dtype[Any]) -> Array:
        return self.parameters["probe"].astype(dtype).reshape(self.states, 1, *self.window)

    def _spectra(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """The probe, not the object, moves by the fractions: that costs no FFT in a sweep."""
        return fft(self._probe(dtype)) * self._ramps(frames, dtype)

    def _back_to_camera(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """In the near field, the picture must move back by as much."""
        transfer = self._transfer
        assert transfer is not None
        return self._kept_array(
            "transfer",
            frames,
            dtype,
            lambda: transfer.astype(dtype) * self._ramps(frames, dtype).conj(),
        )

    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        moved = self._offsets(frames).any()
        probes = ifft(self._spectra(frames, dtype)) if moved else self._probe(dtype)
        probes *= self._centring(dtype)
        return probes

    def propagate(self, waves: Array, frames: slice) -> Array:
        spectra = fft(waves)
        if self._transfer is None:
            return spectra
        spectra *= held(self._back_to_camera(frames, dtype_of(waves)), waves)
        return ifft(spectra)

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        if self._transfer is not None:
            fields = fft(fields)
            fields *= conj(held(self._back_to_camera(frames, dtype_of(fields)), fields))
        return ifft(fields)

    def gradient(self, name: str, windows: Array, back: Array, frames: slice) -> Array:
        dtype = back.dtype
        in_probes = back * windows.conj()
        if ((gains := self.parameters["gains"][frames]) != 1).any():
            in_probes *= np.sqrt(gains[:, None, None]).astype(dtype)
        centring, shape = np.conj(self._centring(dtype)), self.parameters["probe"].shape
        if name == "probe" and not self._offsets(frames).any():
            return (in_probes.sum(axis=1) * centring).reshape(shape)
        in_probes *= centring
        in_spectra = fft(in_probes)
        if name == "probe":
            return ifft(np.sum(in_spectra * self._ramps(frames, dtype).conj(), axis=1)).reshape(
                shape
            )
        gradient = shift_gradient(self._spectra(frames, dtype), in_spectra, self.grid)
        if self._transfer is not None:
            gradient -= shift_gradient(
                fft(windows * self.filters(frames, dtype)), fft(back.copy()), self.grid
            )
        return gradient

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name == "probe":
            return abs2(windows).sum(axis=0)
        light = abs2(self.filters(frames, windows.dtype)).sum(axis=0)
        steps = (
            abs2(windows - np.roll(windows, 1, axis)) + 0.01 * abs2(windows) for axis in (1, 2)
        )
        return np.column_stack([np.sum(light * step, axis=(1, 2)) for step in steps])

    def misreading(self, y: Array) -> str | None:
        if self._transfer is None and is_in_fft_order(y.sum(axis=0), self.beam):
            return "the frames are in FFT order: pass beam=(0, 0)"
        return None

    def reach(self) -> Array:
        return spread(abs2(self._probe(np.dtype(complex))).sum(axis=(0, 1)))

    def guessed(self, y: Array, used: Array) -> Self:
        """The mean frame, with a flat phase, sent back to the object."""
        if not self.missing:
            return self
        mean = np.sum(y, axis=0, where=used) / np.maximum(used.sum(axis=0), 1)
        amplitude = np.sqrt(np.maximum(np.where(used.any(axis=0), mean, np.median(mean)), 0)) + 0j
        if self._transfer is None:
            middle = ramps(np.array([self.window]) // 2, self.grid, amplitude.dtype)[0]
            probe = ifft(amplitude * middle) * self._centring(amplitude.dtype).conj()
        else:
            probe = ifft(fft(amplitude) * self._transfer.conj())
        return self.replace(probe=probe if self.states == 1 else _modes_like(probe, self.states))

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """Weighted by the light that it gets, x has unit mean square and no mean phase ramp.

        It has nothing at the period of an exact raster. The modes of the probe are orthogonal, and
        the strongest comes first.
        """
        model, x = super().fix_gauge(x, names)
        if "probe" not in names:
            return model, x
        light = model.column_energy(np.ones(1)).reshape(self.input_shape)
        probe, places = self.parameters["probe"], model.places[self.in_use]
        if len(periodic := raster_frequencies(places)):
            x, probe = without_period(x, probe, light, periodic, places[0])
        scale = np.sqrt(np.sum(light * abs2(x)) / light.sum())
        if self._transfer is None:  # in the near field, the frame's edges pin the ramp
            tilt = _tilt(x, light)
            x, probe = x * _ramp(-tilt, x.shape), probe * _ramp(tilt, self.window)
        if self.states > 1:
            _, sizes, modes = np.linalg.svd(probe.reshape(self.states, -1), full_matrices=False)
            probe = (sizes[:, None] * modes).reshape(probe.shape)
        return model.replace(probe=probe * scale), x / scale

    def gauge_error(self, x: Array, names: Collection[str]) -> float:
        if "probe" not in names or not len(
            periodic := raster_frequencies(self.places[self.in_use])
        ):
            return 0
        return lost_share(x, self.column_energy(np.ones(1)).reshape(x.shape), periodic)

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        twin = super().with_fitted(parameters)
        twin.has_twins |= "probe" in parameters
        return twin

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        """A fitted probe can take over a scale, a shift and, in the far field, a phase ramp."""
        yield x
        light = self.column_energy(np.ones(1)).reshape(x.shape)
        first, second = ((a - np.average(a, weights=light)) * light for a in (abs(x), abs(near)))
        overlap = ifft(fft(second + 0j) * fft(first + 0j).conj()).real
        for shift in {(0, 0), divmod(int(overlap.argmax()), x.shape[1])}:
            moved, grid = np.roll(x, shift, (0, 1)), frequencies(x.shape)
            for _ in range(6):
                if self._transfer is None:
                    moved = moved * _ramp(-_tilt(moved * near.conj(), light), x.shape)
                moved = moved * (
                    np.vdot(moved, light * near) / (np.vdot(moved, light * moved) or 1)
                )
                yield moved
                # A Gauss–Newton step in the fractions of the shift.
                spectrum = fft(moved.copy())
                slopes = np.reshape([ifft(-2j * np.pi * f * spectrum) for f in grid], (2, -1))
                pulls = slopes.conj() * light.ravel()
                step = np.linalg.lstsq(
                    (pulls @ slopes.T).real, (pulls @ (near - moved).ravel()).real
                )[0]
                moved = ifft(spectrum * ramps(step[None], grid, np.dtype(complex))[0])


def _tilt(x: Array, weight: Array) -> Array:
    """The mean step in phase along each axis."""
    return np.angle([np.sum(weight * x * np.roll(x, 1, axis).conj()) for axis in (0, 1)])


def _ramp(tilt: Array, shape: Shape) -> Array:
    return np.exp(1j * np.tensordot(tilt, np.indices(shape), 1))


def _modes_like(probe: Array, count: int) -> Array:
    """A probe that jitters or wanders has further modes like itself times low polynomials."""
    light, places = abs2(probe) / abs2(probe).sum(), np.indices(probe.shape)
    rows, columns = places - np.sum(light * places, axis=(1, 2), keepdims=True)
    powers = [(i, order - i) for order in range(count) for i in range(order + 1)][:count]
    modes = np.linalg.qr(np.transpose([(probe * rows**i * columns**j).ravel() for i, j in powers]))[
        0
    ]
    sizes = np.linalg.norm(probe) * np.r_[1, np.full(count - 1, 0.2)]
    return (modes * sizes).T.reshape(count, *probe.shape)


def _gaps(places: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(places).query(places, k=2)[0][:, 1]
