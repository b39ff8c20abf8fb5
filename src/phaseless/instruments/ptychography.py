"""A probe, scanned over an object."""

from collections.abc import Collection, Iterator
from functools import reduce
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
from phaseless.instruments.registration import ramp, registered, tilt
from phaseless.operators.functions import as_shape
from phaseless.operators.model import Gradients
from phaseless.operators.probing import well_lit
from phaseless.runtime.devices import held

_STRETCH = 2e-3  # of the scan, as far as it trades with the probe's astigmatism in simulations
_WITH_PHASE = 2  # times a smooth error in the amplitude: under a curved probe, the phase follows
_WEAK_MODE = 0.15  # of the amplitude: a new mode must be seen by the first steps, but do no harm


class Ptychography(Instrument):
    """Frame k is the diffraction of probe · x[window at positions[k]]. Lengths are in one unit.

    `shape` is that of one frame and of the probe, and `pixel_size` a pixel of x. `positions` are
    (row, column), with fractions of pixels; the least of each is at the edge of x. Without
    `distance` the camera is in the far field, with zero frequency at the (row, column) `beam`,
    which is found if it is not given. Without a `probe`, `solve` finds one, of so many incoherent
    `modes`; several are stacked along a first axis. `defocus`, the way from the focus on to the
    object, is searched unless it is given. `slices` lists the depths of a thick object, which
    become a first axis of x. `semi_angle`, in radians, bounds the probe's first guess. These three
    need the `wavelength`.
    """

    depths: Array = np.zeros(1)
    steps_by_frames = True
    has_a_rim = True
    convention = "Positions are taken as the probe's; the stage's give the turned, conjugate twin."
    advice = "Check the order, axes and unit of the positions, or give a guess as probe."

    def __new__(cls, *geometry: Any, slices: ArrayLike | None = None, **optics: Any) -> Self:
        from phaseless.instruments.multislice import Multislice

        return super().__new__(cls if slices is None else Multislice)  # type: ignore[return-value]

    def __init__(
        self,
        shape: Shape,
        positions: ArrayLike,
        pixel_size: float = 1,
        probe: ArrayLike | None = None,
        distance: float | None = None,
        wavelength: float | None = None,
        modes: int | str = "auto",
        beam: ArrayLike | None = None,
        defocus: float | None = None,
        *,
        semi_angle: float | None = None,
        slices: ArrayLike | None = None,
    ) -> None:
        shape = frame_shape(shape)
        positive(pixel_size=pixel_size)
        places = finite(positions, "positions", (None, 2)).real / pixel_size
        self._stated = places = places - places.min(axis=0)
        if np.prod(places.max(axis=0) + shape) > 1 << 28 or 0 < places.max() < 0.5:
            raise InputError(
                f"The scan spans {places.max():.3g} pixels. "
                "Give positions and pixel_size in one unit."
            )
        super().__init__(shape, shape, shape, np.zeros(places.shape, int))
        self._lay_out(places)
        self.grid, self.scan_map = frequencies(shape), np.eye(2)
        self.times = np.linspace(-1, 1, len(places))
        self.pixel_size: float = float(pixel_size)
        if wavelength is not None or distance is not None or defocus is not None or semi_angle:
            positive(wavelength=np.nan if wavelength is None else wavelength)
        self.wavelength = wavelength and float(wavelength)
        self.defocus = None if defocus is None else float(finite(defocus, "defocus", ()).real)
        self.aperture: Any = 1
        if semi_angle is not None:
            positive(semi_angle=semi_angle)
            beyond = np.hypot(*self.grid) - semi_angle * pixel_size / (wavelength or 1)
            self.aperture = np.clip(1 - beyond * min(shape), 0, 1)
        self._take_probe(probe, modes)
        if beam is not None and distance is not None:
            raise InputError("beam places zero frequency in the far field: leave it out.")
        self.finds_beam, self.is_near = beam is None, distance is not None
        self.beam = finite(np.array(shape) // 2 if beam is None else beam, "beam", (2,)).real
        if distance is not None:
            self.parameters["distance"] = finite(distance, "distance", ()).real
            self._phase = defocus_phase(frequencies(shape, pixel_size), self.wavelength or 0)
            if abs(distance) * (wavelength or 0) > 2 * min(shape) * pixel_size**2:
                warn_undersampled("the finest fringes cross the whole frame and wrap around it")
        self.step = float(np.median(_gaps(places))) if len(places) > 1 else 0
        if self.step > min(shape) / 2:
            warn_undersampled("most windows overlap their nearest neighbour by less than half")

    def _take_probe(self, probe: ArrayLike | None, modes: int | str) -> None:
        self.missing, self.finds_modes = ("probe",) * (probe is None), modes == "auto"
        (count,) = (1,) if self.finds_modes else as_shape(modes, "modes")  # type: ignore[arg-type]
        stacked = np.ndim(probe) == 3  # type: ignore[arg-type]
        given = np.ones(self.window) if probe is None else probe
        given = finite(given, "probe", (None, *self.window) if stacked else self.window) + 0j
        if not self.finds_modes and stacked and len(given) > count > 1:
            raise InputError(f"modes is {modes}, but the probe has {len(given)}. Leave modes out.")
        if count > (len(given) if stacked else 1):
            given, self.guessed_parts = with_modes(given, count), ("probe",)
        self.parameters |= {"probe": given, "probe_drift": np.zeros(self.window, complex)}
        self.states = given.size // prod(self.window)

    def _lay_out(self, places: Array) -> None:
        """Make x begin at the least of these places."""
        places = places - places.min(axis=0)
        self.corners = np.rint(places).astype(int)
        self._fractions = places - self.corners
        self.input_shape = self.grid_shape = tuple(
            (self.corners.max(axis=0) + self.window).tolist()
        )

    def replace(self, in_use: Array | None = None, **values: Any) -> Self:
        """Return the scan with other parameters, or another `beam`, `background` or `scan_map`."""
        setup = {name: values.pop(name) for name in self.setup if name in values}
        twin = super().replace(in_use, **values)
        vars(twin).update(setup)
        twin.states = np.size(twin.parameters["probe"]) // prod(self.window)
        if setup.keys() - {"background"} or "distance" in values:
            twin._kept, twin._kept_until_shifted = {}, {}
        if "scan_map" in setup:
            twin._lay_out(self._stated @ twin.scan_map)
        return twin

    @property
    def setup(self) -> dict[str, Any]:
        return {"scan_map": self.scan_map, "beam": self.beam, "background": self.background}

    def blur_of(self, way: Any) -> Any:
        """Return by how many pixels a way along the beam moves a ray of one cycle a pixel."""
        return -way * (self.wavelength or 0) / self.pixel_size**2

    def open_to_calibration(self) -> list[str]:
        """Return what `refine="auto"` may free, in the order in which it is tried."""
        names = ["shifts", "gains", "background", "probe"] + ["modes"] * self.finds_modes
        return names + ["distance"] * self.is_near + ["probe_drift"]

    @property
    def refinable(self) -> Collection[str]:
        return {*self.parameters, "background"}

    def changes_from(self, stated: Self, names: Collection[str]) -> dict[str, tuple[Any, Any]]:
        changes = super().changes_from(stated, {*names} - {"shifts"})
        if self.states != stated.states:
            changes["modes"] = stated.states, self.states
        if self.background is not stated.background:
            before = np.zeros(self.window) if stated.background is None else stated.background
            changes["background"] = before, self.background
        if (self.beam != stated.beam).any():
            changes["beam"] = stated.beam, self.beam
        if "shifts" in names or (self.scan_map != stated.scan_map).any():
            before, after = (scan.places[self.in_use] for scan in (stated, self))
            matrix = np.linalg.lstsq(*(p - p.mean(axis=0) for p in (before, after)))[0]
            mirrored = bool(np.linalg.det(matrix) < 0)
            (a, b), (c, d) = matrix * [[1], [1 - 2 * mirrored]]
            changes["positions"] = stated.places * self.pixel_size, self.places * self.pixel_size
            changes["scan_map"] = np.eye(2), matrix
            changes["rotation"] = 0.0, float(np.degrees(np.arctan2(b - c, a + d)))
            changes |= {"mirrored": (False, True)} if mirrored else {}
        return changes

    def intensity(self, x: ArrayLike, reference: ArrayLike = 0) -> Array:
        return super().intensity(x, reference) + (0 if self.background is None else self.background)

    def reordered(self, frames: Array) -> Self:
        """Return the scan of these frames, on the same x."""
        own = {name: self.parameters[name][frames] for name in ("gains", "shifts")}
        twin = self.replace(self.in_use[frames], **own)
        for name in ("corners", "_fractions", "_stated", "times"):
            setattr(twin, name, getattr(self, name)[frames])
        twin.output_shape = len(frames), *self.window
        return twin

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
        if self.is_near:
            return 1
        return self._kept_array(
            "centring",
            slice(0),
            dtype,
            lambda: ramp(2 * np.pi * self.beam / self.window, self.window).astype(dtype),
        )

    def _probe(self, dtype: np.dtype[Any]) -> Array:
        return self.parameters["probe"].astype(dtype).reshape(self.states, 1, *self.window)

    def _spectra(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """The probe, not the object, moves by the fractions: that costs no FFT in a sweep."""
        moves, drift = self._ramps(frames, dtype), self.parameters["probe_drift"]
        if (key := ("spectrum", dtype)) not in self._kept:
            self._kept[key] = fft(self._probe(dtype))
        spectra = self._kept[key] * moves
        if drift.any():
            spectra[0] += self.times[frames, None, None] * fft(drift.astype(dtype)) * moves
        return spectra

    def transfer(self) -> Array:
        """Return what the way to the camera does to a spectrum, in the near field."""
        return np.exp(1j * self.parameters["distance"] * self._phase)

    def _back_to_camera(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        """In the near field, the picture must move back by as much as the probe was moved."""
        return self._kept_array(
            "transfer",
            frames,
            dtype,
            lambda: self.transfer().astype(dtype) * self._ramps(frames, dtype).conj(),
        )

    def _is_still(self, frames: slice) -> bool:
        return not (self._offsets(frames).any() or self.parameters["probe_drift"].any())

    def make_filters(self, frames: slice, dtype: np.dtype[Any]) -> Array:
        probes = (
            self._probe(dtype) if self._is_still(frames) else ifft(self._spectra(frames, dtype))
        )
        probes *= self._centring(dtype)
        return probes

    def propagate(self, waves: Array, frames: slice) -> Array:
        spectra = fft(waves)
        if not self.is_near:
            return spectra
        spectra *= held(self._back_to_camera(frames, dtype_of(waves)), waves)
        return ifft(spectra)

    def backpropagate(self, fields: Array, frames: slice) -> Array:
        if self.is_near:
            fields = fft(fields)
            fields *= conj(held(self._back_to_camera(frames, dtype_of(fields)), fields))
        return ifft(fields)

    def _add_gradients(
        self,
        names: Collection[str],
        windows: Array,
        back: Array,
        pulled: Array,
        frames: slice,
        out: Gradients,
    ) -> None:
        """The probe, its drift and the shifts share one transform."""
        dtype = back.dtype
        super()._add_gradients({"gains"} & {*names}, windows, back, pulled, frames, out)
        if self.is_linear:
            self._add_near_field(
                names, lambda: windows * self.filters(frames, dtype), back, frames, out
            )
        if not {"probe", "probe_drift", "shifts"} & {*names}:
            return
        factors = windows.conj()
        factors *= np.conj(self._centring(dtype))
        if ((gains := self.parameters["gains"][frames]) != 1).any():
            factors *= np.sqrt(gains[:, None, None]).astype(dtype)
        in_probes, shape = back * factors, self.parameters["probe"].shape
        if self._is_still(frames) and not {"probe_drift", "shifts"} & {*names}:
            out["probe"] += in_probes.sum(axis=1).reshape(shape)
            return
        in_spectra = fft(in_probes)
        if "shifts" in names:
            spectra = self._spectra(frames, dtype)
            out["shifts"][frames] += shift_gradient(spectra, in_spectra, self.grid)
        in_spectra *= self._ramps(frames, dtype).conj()
        if "probe" in names:
            out["probe"] += ifft(reduce(np.add, in_spectra.swapaxes(0, 1)).copy()).reshape(shape)
        if "probe_drift" in names:
            out["probe_drift"] += ifft(np.tensordot(self.times[frames], in_spectra[0], 1))

    def _add_near_field(
        self, names: Collection[str], waves: Any, back: Array, frames: slice, out: Gradients
    ) -> None:
        """Add what the way to the camera gives, for a function that returns the exit waves."""
        if not (self.is_near and {"shifts", "distance"} & {*names}):
            return
        spectra, in_spectra = fft(waves()), fft(back.copy())
        if "shifts" in names:
            out["shifts"][frames] -= shift_gradient(spectra, in_spectra, self.grid)
        if "distance" in names:
            out["distance"] -= np.sum((spectra * in_spectra.conj()).imag * self._phase)

    def curvature(self, name: str, windows: Array, frames: slice) -> Array:
        if name in ("probe", "probe_drift"):
            shares = self.parameters["gains"][frames] * (name == "probe" or self.times[frames] ** 2)
            return np.tensordot(shares.astype(np.float32), abs2(windows), 1)
        filters = self.filters(frames, windows.dtype)
        if name == "distance":
            return np.sum(abs2(fft(windows * filters)) * self._phase**2)
        light = abs2(filters).sum(axis=0)
        steps = (
            abs2(windows - np.roll(windows, 1, axis)) + 1e-3 * abs2(windows) for axis in (1, 2)
        )
        return np.column_stack([np.sum(light * step, axis=(1, 2)) for step in steps])

    def reach(self) -> Array:
        return spread(abs2(self._probe(np.dtype(complex))).sum(axis=(0, 1)))

    def misreading(self, y: Array) -> str | None:
        if not self.is_near and is_in_fft_order(y.sum(axis=0), self.beam):
            return "the frames are in FFT order: pass beam=(0, 0)"
        return None

    def guessed(self, y: Array, used: Array) -> Self:
        return (
            self.with_probe_for(mean_frame(y, used), self.blur_of(self.defocus or 0))
            if self.missing
            else self
        )

    def with_probe_for(self, mean: Array, blur: float) -> Self:
        """Return the scan whose probe gives this mean frame, at a defocus of `blur` pixels²."""
        amplitude = np.sqrt(np.maximum(mean, 0)) + 0j
        if self.is_near:
            probe = ifft(fft(amplitude) * self.transfer().conj())
        else:
            spectrum = np.roll(amplitude, -np.rint(self.beam).astype(int), (0, 1))
            spectrum *= self.aperture * np.exp(
                1j * np.pi * blur * (self.grid[0] ** 2 + self.grid[1] ** 2)
            )
            probe = np.fft.fftshift(ifft(spectrum))
        return self.replace(probe=probe if self.states == 1 else with_modes(probe, self.states))

    def projected(self, x: Array) -> Array:
        """Return the thin object that acts most nearly as x does."""
        return x.reshape(self.grid_shape)

    def light(self) -> Array:
        """Return the light that each pixel of a thin object gets."""
        return self.column_energy(np.ones(1))[: prod(self.grid_shape)].reshape(self.grid_shape)

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """Weighted by the light that it gets, x has unit mean square and no mean phase ramp.

        It has nothing at the period of an exact raster. The modes of the probe are orthogonal, and
        the strongest comes first.
        """
        model, x = super().fix_gauge(x, names)
        if "probe" not in names:
            return model, x
        light, places = model.light(), model.places[self.in_use]
        slices, factor = x.reshape(-1, *self.grid_shape).astype(complex), np.ones(self.window)
        if len(periodic := raster_frequencies(places)):
            slices[0], factor = without_period(slices[0], factor, light, periodic, places[0])
        for picture in slices:
            scale = 1 if "scale" in names else np.sqrt(np.average(abs2(picture), weights=light))
            # In the near field, the frame's edges pin the ramp; and free space does between slices.
            slope = (
                np.zeros(2)
                if self.is_near or len(slices) > 1 or "ramp" in names
                else tilt(picture, light)
            )
            picture *= ramp(-slope, picture.shape) / scale
            factor = factor * ramp(slope, self.window) * scale
        probe, drift = (self.parameters[name] * factor for name in ("probe", "probe_drift"))
        if self.states > 1 and not drift.any():
            _, sizes, modes = np.linalg.svd(probe.reshape(self.states, -1), full_matrices=False)
            probe = (sizes[:, None] * modes).reshape(probe.shape)
        return model.replace(probe=probe, probe_drift=drift), slices.reshape(x.shape)

    def gauge_errors(self, x: Array, names: Collection[str]) -> dict[str, float]:
        errors, x, light = {}, self.projected(x), self.light()
        if "probe" in names and len(periodic := raster_frequencies(self.places[self.in_use])):
            errors["raster"] = lost_share(x, light, periodic)
        if {"probe", "shifts"} <= {*names}:
            lit, reach = well_lit(light), min(np.hypot(*self.places.std(axis=0)), min(self.window))
            slope = np.sqrt(
                np.mean(abs2(np.array(np.gradient(x))).sum(axis=0)[lit]) / np.mean(abs2(x[lit]))
            )
            errors["stretch"] = _STRETCH * reach * slope
        if {"probe", "gains"} <= {*names}:  # x can take over gains that vary smoothly with place
            places, sizes = self.places[self.in_use], self.parameters["gains"][self.in_use] ** 0.5
            rows, columns = (places - places.mean(axis=0)).T
            smooth = np.polynomial.polynomial.polyvander2d(rows, columns, (2, 2))
            traded = np.std(smooth @ np.linalg.lstsq(smooth, sizes)[0]) / sizes.mean()
            errors["gains"] = float(_WITH_PHASE * traded)
        return errors

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        twin = super().with_fitted(parameters)
        twin.has_twins |= "probe" in parameters
        return twin

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        """A fitted probe can take over a scale, a shift and, in the far field, a phase ramp."""
        yield x
        yield self._nearest_picture(x, near)

    def _nearest_picture(self, x: Array, near: Array) -> Array:
        return registered(x, near, self.light() * (near != 0), ramps_too=not self.is_near)


def mean_frame(y: Array, used: Array) -> Array:
    """Return the mean of the frames. A pixel that is never used gets that of those around it."""
    from scipy.ndimage import gaussian_filter

    counts: Any = used.sum(axis=0)
    mean: Array = np.sum(y, axis=0, where=used) / np.maximum(counts, 1)
    for width in () if counts.all() else (1, 4, 16):
        around, share = (gaussian_filter(v, width, mode="wrap") for v in (mean, (counts > 0) * 1.0))
        gaps = (counts == 0) & (share > 1e-3)
        mean[gaps], counts[gaps] = around[gaps] / share[gaps], 1
    return mean


def with_modes(probe: Array, count: int) -> Array:
    """Add weak modes: those of a probe that jitters or wanders are like it times polynomials."""
    known = probe.reshape(-1, *probe.shape[-2:])
    light, places = abs2(known[0]) / abs2(known[0]).sum(), np.indices(known.shape[1:])
    rows, columns = places - np.sum(light * places, axis=(1, 2), keepdims=True)
    powers = [(i, order - i) for order in range(count) for i in range(order + 1)][
        len(known) : count
    ]
    guesses = np.array([*known, *(known[0] * rows**i * columns**j for i, j in powers)])
    modes = np.linalg.qr(guesses.reshape(count, -1).T)[0].T.reshape(guesses.shape)[len(known) :]
    share = _WEAK_MODE / np.sqrt(len(known))
    grown = np.concatenate([known, share * np.linalg.norm(known) * modes])
    return grown * (np.linalg.norm(known) / np.linalg.norm(grown))


def _gaps(places: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(places).query(places, k=2)[0][:, 1]
