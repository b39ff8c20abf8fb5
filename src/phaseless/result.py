"""The answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, numeric
from phaseless.data.alignment import align, mix_modes, relative_error
from phaseless.data.layout import Layout
from phaseless.data.measurements import Measurements
from phaseless.diagnostics.bounds import fitted_error_bars
from phaseless.diagnostics.message import compose
from phaseless.diagnostics.rings import Resolution
from phaseless.errors import InputError
from phaseless.instruments.grain import Grain
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Refinement, Solutions
from phaseless.operators import Operator
from phaseless.runtime.devices import Device
from phaseless.runtime.threads import cores

NO_DATA = "A result that was read from a file holds neither A nor y, which this needs."


@dataclass(frozen=True, eq=False)
class FittedNoise:
    """The parameters of `Noise` as the data showed them, in the units of y; 0 where absent."""

    gain: Any
    read_noise: Any
    relative: Any
    background: Any
    outliers: Any
    """How many measurements were left out as outliers."""
    reference: Any
    drift: Array | None
    """The gain of each row, for the whole batch."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """In a batch, `status` to `passes` are arrays with one entry for each system."""

    x: Array
    status: Any
    converged: Any
    residual: Any
    """‖√predicted − √y‖ / ‖√y‖ over the measurements used."""
    error_estimate: Any
    """The expected `relative_error` of x, found without the truth."""
    iterations: Any
    passes: Any
    """Pairs of A and Aᴴ, with the start, retries and checks."""
    seen: Array
    """Which entries of one x the measurements reach; in a scan, those that are well lit."""
    noise: FittedNoise
    message: str
    history: Array
    """The residual of the running method after each step."""
    operator: Operator
    up_to_conjugation: bool
    settings: dict[str, Any]
    """The options of the solve, as plain values."""
    _solutions: Solutions
    _layout: Layout
    _data: Measurements | None = None
    _home: Device | None = None
    _options: dict[str, Any] | None = None  # what a solve of like data would be told

    @staticmethod
    def of(job: Job, solutions: Solutions, home: Device | None) -> "Result":
        if home is not None and ((job.device and job.device.single) or not home.has_double):
            home = home.in_single
        result = Result.assembled(
            solutions,
            job.measurements.layout,
            solutions.operator or job.operator,
            solutions.hypothesis.conjugates(job),
            compose(job, solutions),
            np.array(job.monitor.history),
            job.settings,
            job.measurements,
        )
        return result if home is None else replace(result, x=home.upload(result.x), _home=home)

    @staticmethod
    def assembled(
        solutions: Solutions,
        layout: Layout,
        operator: Operator,
        up_to_conjugation: bool,
        message: str,
        history: Array,
        settings: dict[str, Any],
        data: Measurements | None = None,
    ) -> "Result":
        def per_system(values: Array) -> Any:
            return values.reshape(layout.batch) if layout.batch else values.item()

        noise = (solutions.gain, solutions.read_noise, solutions.relative, solutions.background)
        noise += (solutions.outliers.astype(int), solutions.reference)  # type: ignore[assignment]
        return Result(
            x=layout.unstack(solutions.x, operator.input_shape),
            status=per_system(solutions.status),
            converged=per_system(np.array([status.converged for status in solutions.status])),
            residual=per_system(solutions.residual),
            error_estimate=per_system(solutions.error),
            iterations=per_system(solutions.iterations.astype(int)),
            passes=per_system(np.ceil(solutions.passes).astype(int)),
            seen=solutions.seen.reshape(operator.input_shape).copy(),
            noise=FittedNoise(*map(per_system, noise), drift=solutions.hypothesis.drift),  # type: ignore[misc]
            message=message,
            history=history,
            operator=operator,
            up_to_conjugation=up_to_conjugation,
            settings=settings,
            _solutions=solutions,
            _layout=layout,
            _data=data,
        )

    @property
    def calibration(self) -> dict[str, Refinement]:
        """What was found of the instrument, by name."""
        return self._solutions.calibration

    @property
    def _measurements(self) -> Measurements:
        if self._data is None:
            raise InputError(NO_DATA)
        return self._data

    @property
    def _on_host(self) -> "Result":
        """With x as a NumPy array."""
        x = self._layout.unstack(self._solutions.x, self.operator.input_shape)
        return self if self._home is None else replace(self, x=x, _home=None)

    def _like_y(self, stack: Array) -> Array:
        shape = self._measurements.shape
        return self._layout.unstack(stack, self.operator.output_shape).reshape(shape)

    def _at_home(self, array: Array) -> Array:
        return array if self._home is None else self._home.upload(array)

    def save(self, path: str | Path, overwrite: bool = False, unwrap: bool = False) -> None:
        """Write it whole as .npz, .h5 or .mat, or only x as .npy, .tiff or .csv.

        `load_result` reads the first two. A .cxi file holds x, and a scan's probe and positions.
        With `unwrap`, all but .npy and .csv hold the `unwrapped_phase` too.
        """
        from phaseless.io.destinations import check_destination
        from phaseless.io.write import WRITERS, save

        check_destination(Path(path), WRITERS, overwrite)
        save(self, Path(path), overwrite, unwrap)

    def plot(self, unit: str | None = None) -> Any:
        """A Matplotlib figure of x and of the fit. `unit` names the instrument's unit of length."""
        from phaseless.plots.result import plot_result

        return plot_result(self._on_host, unit)

    def _repr_html_(self) -> str:
        from phaseless.plots.summary import verdict_html

        return verdict_html(self._on_host)

    @cached_property
    def measured(self) -> Array:
        """y as intensities."""
        data = self._measurements
        y = self._like_y(data.values[:])
        return y * abs(y.astype(float)) if data.amplitudes else y

    @cached_property
    def predicted(self) -> Array:
        """The model's intensities in the shape of y, masked entries too."""
        layout, noise = self._layout, self.noise
        reference = layout.unstack(
            self._solutions.reference[:, None], (1,) * len(self.operator.output_shape)
        )
        x = self._on_host.x
        modes = np.moveaxis(x, -1, 0) if self._solutions.hypothesis.rank else [x]
        y: Any = sum(self.operator.intensity(x, reference if reference.any() else 0) for x in modes)
        y = layout.stack(y) * (1 if noise.drift is None else noise.drift)
        y = self._like_y(y + np.reshape(noise.background, (-1, 1)))
        known = self._measurements.stated_background
        return self._at_home(y if known is None else y + known)

    @cached_property
    def used(self) -> Array:
        """Which entries of y were fitted as they stand: not masked, clipped or outliers."""
        used = np.ones(self._measurements.values.shape, bool)
        for part in self._measurements.parts():
            chunk = self._measurements.chunk(part)
            if chunk.used is not None:
                used[part] = chunk.used
            if chunk.censored is not None:
                used[part] &= ~chunk.censored
        for entries in self._solutions.outlier_places:
            used[entries] = False
        return self._like_y(used)

    @cached_property
    def resolution(self) -> Resolution:
        """For a picture, the finest period that the data support. It may take two more solves."""
        from phaseless.studies.halves import find_resolution

        if self._solutions.resolution is not None and not self._layout.batch:
            return self._solutions.resolution
        known = self._measurements.stated_background
        options = (self._options or {}) | ({} if known is None else {"background": known})
        return find_resolution(self._on_host, options)

    @cached_property
    def grain(self) -> Grain:
        """For a rocking curve, the crystal's density, displacement and strain on a cubic grid."""
        if not self._has_grain:
            raise InputError("Only the x of one RockingCurve, which is not zero, has a grain.")
        geometry = self.operator.setup or self.operator.parameters  # as a file keeps it
        return Grain.of(self._on_host.x, geometry["voxel"], geometry["scattering_vector"])

    @property
    def _has_grain(self) -> bool:
        known = "scattering_vector" in (self.operator.setup or self.operator.parameters)
        return known and not self._layout.batch and bool(self._solutions.x.any())

    def unwrapped_phase(self) -> Array:
        """Return the phase of a picture in radians, without jumps of 2π. It is 0 where not seen."""
        from skimage.restoration import unwrap_phase

        x = self._on_host.x
        if self.seen.ndim < 2 or x.shape[-2:] != self.seen.shape[-2:]:
            raise InputError(
                "Only a picture has a phase to unwrap. For a signal, use numpy.unwrap."
            )
        wrapped = np.ma.array(np.angle(x), mask=np.broadcast_to(~self.seen, x.shape))
        planes = [unwrap_phase(plane, rng=0) for plane in wrapped.reshape(-1, *x.shape[-2:])]
        turns = [np.rint(np.median(plane.compressed()) / (2 * np.pi)) for plane in planes]
        centred = [np.ma.filled(p - 2 * np.pi * k, 0) for p, k in zip(planes, turns, strict=True)]
        return np.reshape(centred, x.shape)

    def error_bars(self) -> Array:
        """The standard deviation of each entry of x, from the Fisher information.

        For a complex x, the real and imaginary parts hold those of x's own two parts, at the
        global phase of `x`. Entries that are not seen get infinity.
        """
        if not self._solutions.free:
            raise InputError(
                "Error bars hold for a linear A without a prior or a rank only: use error_estimate."
            )
        used = self._layout.stack(self.used)
        with cores(self.operator.threaded):
            bars = fitted_error_bars(self.operator, self._measurements, self._solutions, used)
        return self._layout.unstack(bars, self.operator.input_shape)

    def aligned(self, truth: ArrayLike) -> Array:
        """x, turned by this problem's symmetries to lie closest to `truth`."""
        turned = self._turned(self._seen_part(truth), 1)
        return self._at_home(self._layout.unstack(turned, self.operator.input_shape))

    def error(self, truth: ArrayLike) -> Any:
        """The relative error of `aligned` on the seen entries; in a batch, of each system."""
        truth = self._seen_part(truth)
        turned = self._turned(truth, self.seen.ravel())
        if (band := self._solutions.passband) is not None:  # a prior may have reached beyond it
            turned = band.expand(band.reduce(self._turned(truth, 1))) * self.seen.ravel()
        error = np.asarray(relative_error(turned, truth, axis=tuple(range(1, truth.ndim))))
        return error.reshape(self._layout.batch) if self._layout.batch else error.item()

    def _turned(self, truth: Array, kept: Array | int) -> Array:
        x = self._solutions.x
        if x.ndim == 3:
            return mix_modes(x * kept, truth)
        if self.operator.has_twins:
            x = np.array([self.operator.nearest_twin(*pair) for pair in zip(x, truth, strict=True)])
        return align(x * kept, truth, axis=1, conjugate=self.up_to_conjugation)

    def _seen_part(self, truth: ArrayLike) -> Array:
        """As a stack, with at least as many modes as x has."""
        truth, rank = numeric(truth, "The truth"), self._solutions.hypothesis.rank
        shape = tuple(self.x.shape)
        if rank and truth.shape == shape[:-1]:
            truth = truth[..., None]
        if truth.shape[: -1 if rank else None] != shape[: -1 if rank else None]:
            raise InputError(f"The truth has shape {truth.shape}, but x has {shape}.")
        if rank:
            truth = self._layout.stack_modes(truth)
            truth = np.pad(truth, ((0, 0), (0, max(rank - truth.shape[1], 0)), (0, 0)))
        else:
            truth = self._layout.stack(truth)
        band = self._solutions.passband
        return (truth if band is None else band.expand(band.reduce(truth))) * self.seen.ravel()

    def __repr__(self) -> str:
        status = f"median of {self._layout.systems}" if self._layout.batch else self.status.name
        return (
            f"Result: x {tuple(self.x.shape)} {self.x.dtype}, {status}: "
            f"residual {np.median(self.residual):.2g}, "
            f"error about {np.median(self.error_estimate):.2g}, "
            f"{np.median(self.passes):.0f} passes\n{self.message}"
        )
