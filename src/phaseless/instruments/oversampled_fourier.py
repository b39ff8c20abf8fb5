"""The far field of an isolated object: coherent diffraction imaging."""

from collections.abc import Collection, Iterator
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, abs2, cast, conj, dtype_of, namespace, numeric
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.far_field import far_field, near_field, partly_coherent, plane_wave
from phaseless.instruments.half_spectrum import HalfSpectrum
from phaseless.instruments.optics import finite, is_in_fft_order
from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import centring_ramp
from phaseless.operators.functions import as_shape
from phaseless.runtime.devices import held

_NOISE_FROM = 0.8  # of the longest lag: in that corner, an autocorrelation holds only noise
_SHIFT_STEPS = 4  # of Newton's method, from the nearest whole pixel


class OversampledFourier(Operator):
    """The unitary Fourier transform of x, padded with zeros to `shape`, in 1 to 3 dimensions.

    `shape` is that of the pattern, and `object_shape` that of x: by default half as large along
    each axis. With `centered`, zero frequency lies mid-pattern, where `fftshift` puts it. `offset`
    moves it from there by so many pixels along each axis. `blur` is the standard deviation, in
    pixels, of the Gaussian by which partial coherence blurs the `intensity`.
    """

    diagonal_gram = True
    rugged = True
    has_twins = True
    portable = True
    advice = "Give a tighter support, or domain='nonnegative' if x is a density."

    def __init__(
        self,
        shape: int | Shape,
        object_shape: int | Shape | None = None,
        centered: bool = True,
        offset: ArrayLike = 0,
        blur: ArrayLike = 0,
    ) -> None:
        self.output_shape = shape = as_shape(shape, "shape")
        half = tuple((size + 1) // 2 for size in shape)
        self.input_shape = half if object_shape is None else as_shape(object_shape, "object_shape")
        if not len(self.input_shape) == len(shape) <= 3 or np.less(shape, self.input_shape).any():
            raise InputError(
                f"An object of shape {self.input_shape} does not lie within a pattern of shape "
                f"{shape}. Both need the same 1, 2 or 3 axes."
            )
        self.dtype, self.centered = np.dtype(complex), centered
        self._box = tuple(slice(size) for size in self.input_shape)
        self.offset, self.blur = (
            self._on_each_axis(offset, "offset"),
            self._on_each_axis(blur, "blur"),
        )
        if self.blur.min() < 0:
            raise InputError(f"blur is {self.blur.tolist()}, but must be 0 or more.")
        self._axes = tuple(range(-len(shape), 0))
        # An object as large as the pattern leaves it to a support to do the oversampling.
        if self.input_shape != shape and self.shape[0] < 2 * self.shape[1] - 1:
            warn_undersampled("the pattern has fewer than two pixels for each of the object")

    def _on_each_axis(self, value: ArrayLike, name: str) -> Array:
        count, values = len(self.output_shape), numeric(value, name)
        return finite(values if values.ndim else np.full(count, values), name, (count,)).real

    @property
    def setup(self) -> dict[str, Any]:
        return {"offset": self.offset, "blur": self.blur}

    def replace(self, **found: Any) -> Self:
        twin = super().replace()
        vars(twin).update({name: self._on_each_axis(v, name) for name, v in found.items()})
        return twin

    def changes_from(self, stated: Self, names: Collection[str]) -> dict[str, tuple[Any, Any]]:
        pairs = {name: (stated.setup[name], value) for name, value in self.setup.items()}
        return {name: pair for name, pair in pairs.items() if not np.array_equal(*pair)}

    @property
    def origin(self) -> Array:
        """Where zero frequency lies in the pattern, in pixels."""
        return np.array(self.output_shape) // 2 * self.centered + self.offset

    @property
    def voxel(self) -> Array:
        """The step in space that each axis of x takes, as the columns of a matrix."""
        return np.eye(len(self.input_shape)) * (self.pixel_size or 1)

    @cached_property
    def _ramp(self) -> Array:
        ramp = centring_ramp(self.output_shape)[self._box] if self.centered else np.ones(1, complex)
        return ramp * self.carrier(self.offset) if self.offset.any() else ramp

    def carrier(self, offset: Array) -> Array:
        """Return the phase ramp on x that moves its pattern by so many pixels."""
        return plane_wave(offset / self.output_shape, [*map(np.arange, self.input_shape)])

    def intensity(self, x: ArrayLike, reference: ArrayLike = 0) -> Array:
        if not self.blur.any():
            return super().intensity(x, reference)
        x = numeric(x, "x")
        layout = self.layout(x.shape, self.input_shape, "x")
        waves = layout.stack(x).reshape(-1, *self.input_shape).astype(complex)
        y = partly_coherent(waves, self.output_shape, self.origin, self.blur**2)[0]
        return layout.unstack(y.reshape(len(y), -1), self.output_shape)

    def forward_block(self, z: Array, rows: slice) -> Array:
        xp = namespace(z)
        waves = xp.reshape(z, (-1, *self.input_shape)) * cast(held(self._ramp, z), dtype_of(z))
        return xp.reshape(far_field(waves, self.output_shape), (z.shape[0], -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        xp = namespace(u)
        waves = near_field(xp.reshape(u, (-1, *self.output_shape)), self.input_shape)
        out += xp.reshape(waves * conj(cast(held(self._ramp, u), dtype_of(u))), out.shape)

    @cached_property
    def row_energy(self) -> Array:
        return np.array([self.shape[1] / self.shape[0]])

    def column_energy(self, weight: Array) -> Array:
        return np.full(self.shape[1], weight.mean())

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        twin = copy(self)
        twin.dtype = twin.working_dtype = np.dtype(np.complex64)
        twin._ramp = self._ramp.astype(np.complex64)
        return twin, np.ones(1)

    def restricted(self, rows: Array) -> Self:
        return self

    def on_pattern(self, real: bool) -> tuple[Operator | None, Shape | None]:
        real = real and not self.offset.any()
        half = HalfSpectrum(self.output_shape, self.input_shape, self.centered) if real else None
        return half, (half or self).output_shape

    def is_unique(self) -> bool:
        """In one dimension, each zero of the z-transform can be mirrored without a trace."""
        return sum(size > 1 for size in self.input_shape) > 1

    def misreading(self, y: Array) -> str | None:
        if not is_in_fft_order(y, self.origin):
            return None
        place = "corner" if self.centered else "middle"
        return f"zero frequency is in the {place} of the pattern: pass centered={not self.centered}"

    def conjugated(self, y: Array) -> Array | None:
        if self.offset.any():
            return None
        offsets = [1 - size % 2 if self.centered else 1 for size in self.output_shape]
        return np.roll(np.flip(y, self._axes), offsets, self._axes)

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        from scipy.fft import fftn, ifftn

        for twin in (x, np.flip(x).conj()):
            overlap = abs(ifftn(fftn(near) * fftn(twin).conj()))
            yield (twin := np.roll(twin, np.unravel_index(overlap.argmax(), x.shape), self._axes))
            if x.dtype.kind == "c":
                yield _nudged(twin, near)

    def autocorrelation(self, y: Array) -> Array:
        """The autocorrelation, which holds a copy of the object, about the middle of the box."""
        from scipy.fft import ifftn

        middle = [size // 2 for size in self.input_shape]
        return np.roll(abs(ifftn(y)), middle, self._axes)[self._box]


def extent_of(y: Array, share: float) -> Array:
    """Return about how many pixels x spans along each axis.

    That is the lag beyond which its autocorrelation has only a share of its power.
    """
    from scipy.fft import fftn

    power = abs2(fftn(y.astype(np.float32) / y.max()))
    lags = [abs(np.fft.fftfreq(size, 1 / size)).round().astype(int) for size in y.shape]
    power -= power[np.ix_(*(lag >= _NOISE_FROM * lag.max() for lag in lags))].mean()
    extents = []
    for axis, lag in enumerate(lags):
        profile = np.moveaxis(power, axis, 0).reshape(len(lag), -1).sum(axis=1, dtype=float)
        beyond = np.bincount(lag, profile)[::-1].cumsum()[::-1]
        extents.append(np.append(beyond < share * beyond[0], True).argmax())
    return np.maximum(extents, 1)


def mean_frequency(x: Array) -> Array:
    """Return the mean step in the phase of x along each axis, in turns."""
    lines = (np.moveaxis(x, axis, 0) for axis in range(x.ndim))
    return np.angle([np.vdot(line[:-1], line[1:]) for line in lines]) / (2 * np.pi)


def _nudged(x: Array, near: Array) -> Array:
    """Shift x by the fraction of a pixel that brings it closest to another."""
    from scipy.fft import fftn, ifftn

    spectrum, target, grid = fftn(x), fftn(near), [*map(np.fft.fftfreq, x.shape)]
    if not (weight := abs(spectrum * target).ravel()).sum() > 0:
        return x
    slopes = 2 * np.pi * np.reshape(np.meshgrid(*grid, indexing="ij"), (x.ndim, -1))
    slopes -= np.average(slopes, 1, weight, keepdims=True)
    inverse = np.linalg.pinv(slopes * weight @ slopes.T)
    for _ in range(_SHIFT_STEPS):
        cross = (target * spectrum.conj()).ravel()
        lag = (cross * np.sign(cross.sum()).conj()).imag
        spectrum = spectrum * plane_wave(inverse @ (slopes @ lag), grid, spectrum.dtype)
    return ifftn(spectrum)
