"""One diffraction pattern as the search sees it: in single precision, and with a mean of 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, Shape, abs2
from phaseless.data.counts import read_variance
from phaseless.data.measurements import Chunk
from phaseless.instruments.far_field import far_field, near_field, partly_coherent
from phaseless.instruments.oversampled_fourier import OversampledFourier
from phaseless.problems.counters import Counters

_DIM = 0.1  # the quantile of the positive values that stands for one count
_FLOORS = 0.2, 3, 1e-6  # of a count, of the read noise and of the mean: the largest is the floor
_SPIKE = 10, 30  # times four neighbours together, and counts beyond that: no speckle is so narrow
_WILD = 10  # times the prediction: a brighter value counts as no greater a miss


class Estimate(NamedTuple):
    x: Array
    """In the shape of the model's box."""
    variance: Array
    """Of the blur along each axis, in square pixels."""
    background: float = 0


class Misfit(NamedTuple):
    dispersion: float
    """The variance of y for each unit of intensity."""
    shared: float
    """The part of the relative residual that neighbouring pixels share, as noise does not."""


class OutOfSteps(Exception):
    """The user's limit on the steps is reached, or the callback has ended the solve."""


@dataclass
class Pattern:
    """It also serves the callbacks and checkpoints, as a `Problem` does."""

    model: OversampledFourier
    y: Array
    """With the `floor` added."""
    weight: Array
    """0 where y is not used."""
    floor: Array
    """Light that is there whatever x is: a known background, and a little for the read noise."""
    censored: Array | None
    spikes: Array
    """Flags of hot pixels and cosmic rays, which are not used."""
    unit: float
    real: bool
    counters: Counters
    latest: Estimate | None = None
    has_estimate = True

    @staticmethod
    def of(model: OversampledFourier, chunk: Chunk, real: bool, counters: Counters) -> "Pattern":
        def shaped(values: Array | None, default: Any) -> Any:
            return default if values is None else values.reshape(model.output_shape)

        y, known = shaped(chunk.y, None), shaped(chunk.pedestal, 0)
        used, seen = shaped(chunk.used, np.ones(y.shape, bool)), y + known
        count = np.quantile(seen[seen > 0], _DIM)
        spikes = _spikes(np.where(used, seen, np.inf), count) & used
        used = used & ~spikes
        unit = float(np.mean(np.maximum(y, 0) * used)) or 1
        least = max(np.multiply(_FLOORS, (count, np.sqrt(read_variance(seen)), unit)))
        floor = np.asarray((np.maximum(known, 0) + least) / unit, np.float32)
        y = np.maximum(y * used / unit + floor, least / unit / 100).astype(np.float32)
        weight = used * shaped(chunk.weights, 1.0)
        weight = (weight / weight.max()).astype(np.float32)
        censored = shaped(chunk.censored, None)
        return Pattern(model, y, weight, floor, censored, spikes, unit, real, counters)

    @property
    def m(self) -> int:
        return self.y.size

    @cached_property
    def signal(self) -> Array:
        """The intensities that x has to explain."""
        return np.maximum(self.y - self.floor, 0)

    @cached_property
    def centroid(self) -> Array:
        """How far the middle of the light lies from zero frequency, in pixels along each axis."""
        shape, axes = np.array(self.y.shape), set(range(self.y.ndim))
        first = [np.fft.ifft(self.signal.sum(tuple(axes - {axis})))[1] for axis in sorted(axes)]
        turned = first * np.exp(-2j * np.pi * self.model.origin / shape)
        return np.angle(turned) * shape / (2 * np.pi)

    @cached_property
    def _ramp(self) -> Array:
        return self.model.carrier(self.model.origin).astype(np.complex64)

    def forward(self, x: Array) -> Array:
        """Return the field of x, or of a smaller part of its box that holds all of it."""
        return far_field(x * self._ramp[*map(slice, x.shape)], self.y.shape)

    def adjoint(self, field: Array, box: Shape) -> Array:
        """Return the adjoint of `forward`, in the domain of x. May overwrite the field."""
        return self.in_domain(near_field(field, box) * self._ramp[*map(slice, box)].conj())

    def in_domain(self, x: Array) -> Array:
        return (x.real if self.real else x).astype(np.complex64, copy=False)

    def linearize(
        self, at: Estimate, blurs: bool = False
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """Return what y should be, and the pullback to x and, if it `blurs`, to the variance."""
        if blurs or at.variance.any():
            mean, pullback = partly_coherent(at.x, self.y.shape, self.model.origin, at.variance)
        else:
            mean = abs2(field := self.forward(at.x))

            def pullback(slope: Array) -> tuple[Array, Array]:
                return 2 * self.adjoint(field * slope, at.x.shape), 0 * at.variance

        mean += self.floor + np.float32(at.background)
        return mean, pullback

    def predicted(self, at: Estimate) -> Array:
        self.counters.passes += 0.5
        return self.linearize(at._replace(x=at.x[around(at.x != 0)]))[0]

    def target(self, mean: Array) -> Array:
        """Return y, in which a clipped value rises to any higher prediction."""
        return self.y if self.censored is None else np.maximum(self.y, mean * self.censored)

    def deviance(self, mean: Array, weight: Array) -> tuple[float, Array]:
        """Return half of Poisson's deviance, and its gradient in the mean."""
        y = self.target(mean)
        ratio = y / mean
        terms = np.log(ratio)
        terms *= y
        terms += mean - y
        terms *= weight
        np.subtract(1, ratio, out=ratio)
        ratio *= weight
        return float(terms.sum(dtype=float)), ratio

    def misfit(self, mean: Array) -> Misfit:
        y, used = self.target(mean), self.weight > 0
        miss = used * (y - mean) / np.sqrt(np.maximum(mean, y / _WILD))
        shared = max(np.vdot(miss, np.roll(miss, 1, axis)) for axis in range(miss.ndim))
        lit = np.sum(used * (1 - self.floor.min() / mean))
        dispersion = np.vdot(miss, miss) / (lit + TINY)
        return Misfit(float(dispersion), float(np.sqrt(max(shared, 0) / (4 * self.m))))

    def took_a_pass(self, at: Estimate, squared_residual: float) -> None:
        """Count a pass, and show it to whoever watches."""
        budget, self.latest = self.counters.budget, at
        self.counters.passes += 1
        self.counters.iterations += 1
        budget.iterations_left -= 1
        if budget.watch is not None:
            state = SimpleNamespace(z=at.x, rss=np.array([max(squared_residual, 0) * self.m]))
            budget.watch(replace(self), state)
        if budget.iterations_left <= 0:
            raise OutOfSteps

    def to_x(self, z: Array) -> Array:
        x = z.astype(complex).reshape(1, -1) * self.unit**0.5
        return x.real if self.real else x

    def parameters_at(self, z: Array) -> dict[str, Array]:
        """Return nothing: the blur counts as found only once it has predicted held-out pixels."""
        return {}


def around(flags: Array, margin: int = 0) -> tuple[slice, ...]:
    """Return the smallest box that holds all the flags, and a margin."""
    others = (tuple(set(range(flags.ndim)) - {axis}) for axis in range(flags.ndim))
    places = (np.flatnonzero(flags.any(axes) | ~flags.any()) for axes in others)
    return tuple(slice(max(at[0] - margin, 0), at[-1] + 1 + margin) for at in places)


def _spikes(y: Array, count: float) -> Array:
    """Flag the values that stand far above their neighbours along the camera's two axes."""
    axes = range(y.ndim)[-2:]
    beside = sum(np.roll(np.maximum(y, 0), step, axis) for axis in axes for step in (-1, 1))
    return y > _SPIKE[0] * beside + _SPIKE[1] * count
