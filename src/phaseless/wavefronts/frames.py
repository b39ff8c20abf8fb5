"""The frames as a fit sees them: cut to the light, at some resolution, and with even noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy import ndimage

from phaseless.arrays import TINY, Array
from phaseless.instruments.point_spread import PointSpread
from phaseless.likelihoods import Noise

_MAD = 1.4826  # standard deviations for each median deviation of a Gaussian
_SPIKE = 4  # times its brightest neighbour, which no diffracted light is at one pixel for each λ/D
_SIGNIFICANT = 5  # standard deviations
# Light sets the window from so many times the background's range, within these shares of the peak.
_UNEVEN, _FAINT, _BRIGHT = 3, 0.04, 0.25
_WIDER, _RIM = 1.25, 6  # the window about the light: a factor, and then λ/D on each side
_NYQUIST = 0.5  # λ/D for each pixel, up to which binning loses almost nothing
_FEWEST = 16  # pixels a side that binning leaves
_COARSE_FLOOR = 0.02  # of the typical light: a start must not dwell on fainter parts
_FLOORS = 1e-3, 1e3  # of the typical light: from shot noise alone, to read noise alone


@dataclass(frozen=True)
class View:
    """Frames in which the noise is even, as √(|light| + floor) makes it."""

    y: Array
    weight: Array
    floor: float
    mixes: tuple[Array, Array]
    """The matrices that take a camera's rows and columns to these."""
    bounds: Array
    """Their first and last row and column (2, 2), in λ/D from the axis."""
    step: float
    """λ/D for each pixel."""
    about: Array | None = None
    """A prediction about which the root is linearised, since the root of few counts is biased."""

    def root(self, light: Array) -> Array:
        return light / (np.sqrt(abs(light) + self.floor) + self.floor**0.5)

    def slope(self, light: Array) -> Array:
        return self.weight * (0.5 / np.sqrt(abs(light) + self.floor))

    @cached_property
    def target(self) -> Array:
        if self.about is None:
            return self.weight * self.root(self.y)
        return self.weight * self.root(self.about) + self.slope(self.about) * (self.y - self.about)

    @cached_property
    def energy(self) -> float:
        return float(np.square(self.target).sum(dtype=float)) + TINY

    def residuals(self, light: Array) -> Array:
        return self.target - self.weight * self.root(light)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.weight))


class Frames:
    """One stack, less each frame's darkest level, and in units of its typical light."""

    def __init__(
        self, model: PointSpread, y: Array, used: Array, clipped: Array, weights: Array | None
    ) -> None:
        self.model, self.used, self.weights = model, used & ~clipped, weights
        self.binning = max(min(int(_NYQUIST / model.step), min(y.shape[1:]) // _FEWEST), 1)
        filled = _without_spikes(_filled(y, used), model.step)
        width = max(3, min(round(2 / model.step), min(y.shape[1:]) // 6) | 1)
        smooth = ndimage.uniform_filter(filled, (1, width, width))
        noise = np.array([_MAD * np.median(abs(roughness(frame))) for frame in filled]) / width
        lowest, tenth, half = np.quantile(smooth.reshape(len(y), -1), [0.02, 0.1, 0.5], axis=1)
        self.dark = tenth + 1.3 * noise  # a tenth of all pixels lie so far below their level
        smooth -= self.dark[:, None, None]
        peaks = smooth.max(axis=(1, 2))
        least = np.clip(_UNEVEN * (half - lowest), _FAINT * peaks, _BRIGHT * peaks)
        least = np.maximum(least, _SIGNIFICANT * noise)
        lit = ndimage.binary_opening(smooth > least[:, None, None], np.ones((1, 2, 2), bool))
        light = smooth * lit
        self.has_light = bool(lit.any())
        if not self.has_light:
            return
        self.unit = float(np.sum(light**2, axis=(1, 2)).min(initial=np.inf, where=lit.any((1, 2))))
        self.unit /= float(light.sum(axis=(1, 2)).max())
        self.y, self.filled = ((a - self.dark[:, None, None]) / self.unit for a in (y, filled))
        self.noise = float(np.median(noise)) * width / self.unit
        self.centres, self.radius = _moments(light)
        self.window = [
            _window(lit.any(axis=(0, other)), ceil(_RIM / model.step)) for other in (2, 1)
        ]
        totals = np.maximum(
            self.filled[:, *self.window].sum(axis=(1, 2)), light.sum((1, 2)) / self.unit
        )
        self.totals = np.maximum(totals, 1e-3 * totals.max())
        ends = np.array([(part.start, part.stop) for part in self.window])
        self.bounds = (ends - np.array(y.shape[1:])[:, None] // 2) * model.step

    def _mixed(self, kernel: Callable[[Array], Array], stride: float) -> tuple[Array, Array]:
        mixes = []
        for part, size in zip(self.window, self.y.shape[1:], strict=True):
            count = max(int((part.stop - part.start) / stride), 1)
            centres = part.start - 0.5 + stride * (np.arange(count) + 0.5)
            mix = 1.0 * kernel((np.arange(size) - centres[:, None]) / stride)
            mix[mix < 1e-6] = 0  # subnormal numbers are slow
            mixes.append((mix / mix.sum(axis=1, keepdims=True)).astype("f4"))
        return mixes[0], mixes[1]

    def blurred(self, width: float) -> View:
        """Return the frames under a Gaussian of so many pixels, all about equally bright."""
        stride = max(1.5 * width, 1)
        down, across = self._mixed(lambda t: np.exp(-0.5 * (t * stride / width) ** 2), stride)
        y = (down @ self.filled @ across.T).astype("f4")
        covered = down @ self.used @ across.T
        weight = covered * np.sqrt(np.median(self.totals) / self.totals).clip(0, 3)[:, None, None]
        noise = self.noise * np.sqrt(np.sum(down**2, 1).mean() * np.sum(across**2, 1).mean())
        floor = max(_COARSE_FLOOR, _SIGNIFICANT * float(noise))
        return View(
            y, weight.astype("f4"), floor, (down, across), self.bounds, stride * self.model.step
        )

    def sharp(self) -> View:
        """Return the frames as measured, but binned if they are finer than the optics."""
        stride = self.binning
        down, across = self._mixed(lambda t: abs(t) < 0.5, stride)
        used = self.used
        weight = 1.0 * (down @ ~used @ across.T == 0)
        if self.weights is not None:
            weight /= np.sqrt(down @ (used / (self.weights + TINY)) @ across.T + TINY)
        y = (down @ (self.y * used) @ across.T).astype("f4")
        return View(
            y, weight.astype("f4"), 0.1, (down, across), self.bounds, stride * self.model.step
        )

    def gain_of(self, noise: Noise) -> float | None:
        """Return the gain that the user has stated, in the units of the sharp view."""
        return None if noise.gain is None else noise.gain / (self.unit * self.binning**2)


def roughness(frames: Array) -> Array:
    """Return the finest detail, which has the variance of white noise but little of the optics."""
    if min(frames.shape[-2:]) < 3:
        return frames
    return np.diff(np.diff(frames, 2, axis=-1), 2, axis=-2) / 6


def with_noise_law(view: View, light: Array, gain: float | None) -> tuple[View, Array]:
    """Return the view with the noise that is left about a prediction, and that noise's two terms.

    The variance is the first term plus the second times the light. A `gain` fixes the second.
    """
    misses = (view.y - light) * view.weight
    whole = ndimage.minimum_filter(view.weight, (1, 3, 3))[:, 1:-1, 1:-1] > 0
    squares = roughness(misses)[whole].astype(float) ** 2
    level = np.maximum(light, 0)
    for axis in (1, 2):
        level = ndimage.correlate1d(level, np.array([1, 4, 1]) / 6, axis)
    terms = np.stack([np.ones(len(squares)), level[:, 1:-1, 1:-1][whole]])
    law = np.full(2, np.median(squares) / 0.455 + 1e-12)
    for _ in range(5):
        variance = law @ terms
        weighted = terms / variance**2
        capped = np.minimum(squares, 4**2 * variance)  # outliers are no noise
        law = np.linalg.lstsq(weighted @ terms.T, weighted @ capped)[0]
        law[1] = law[1] if gain is None else gain
        law = np.maximum(law, [_FLOORS[0] * law[1], law[0] / _FLOORS[1]]) + 1e-14
    return replace(view, floor=float(law[0] / law[1]), about=light), law


def outliers(view: View, light: Array) -> Array:
    """Flag the single pixels that miss a prediction by far more than their neighbours do."""
    misses = abs(replace(view, about=None).residuals(light))
    around = (9 * ndimage.uniform_filter(misses, (1, 3, 3)) - misses) / 8
    typical = np.sqrt(np.mean(np.minimum(misses, 3 * misses.std()) ** 2))
    return misses > np.maximum(_SPIKE * around, (_SIGNIFICANT + 1) * typical)


def _filled(y: Array, used: Array) -> Array:
    """Give each pixel that is not in use the value of the nearest one that is."""
    filled = y.copy()
    for frame, flags in zip(filled, used, strict=True):
        if not flags.all():
            nearest = ndimage.distance_transform_edt(
                ~flags, return_distances=False, return_indices=True
            )
            frame[:] = frame[*nearest]
    return filled


def _without_spikes(y: Array, step: float) -> Array:
    """Cut hot pixels and cosmic rays down to what the optics could make."""
    ring = np.ones((1, 3, 3), bool)
    ring[0, 1, 1] = False
    level = np.median(y, axis=(1, 2), keepdims=True)
    around = ndimage.maximum_filter(y - level, footprint=ring, mode="mirror")
    return np.minimum(y, level + _SPIKE * max(step, 1) ** 4 * np.maximum(around, 0))


def _moments(light: Array) -> tuple[Array, float]:
    """Return each frame's centroid from the axis, and the largest rms radius, in pixels."""
    totals, centres, variances = light.sum(axis=(1, 2)) + TINY, [], 0
    for axis in (2, 1):
        profiles = light.sum(axis=axis) / totals[:, None]
        places = np.arange(profiles.shape[1]) - profiles.shape[1] // 2
        centres.append(profiles @ places)
        variances += profiles @ places**2 - centres[-1] ** 2
    seen = light.any(axis=(1, 2))
    both = np.transpose(centres)
    both[~seen] = both[seen].mean(axis=0)
    return both, float(np.sqrt(np.max(variances)))


def _window(lit: Array, rim: int) -> slice:
    first, last = np.flatnonzero(lit)[[0, -1]]
    more = int((_WIDER - 1) * (last - first) / 2) + rim
    return slice(max(first - more, 0), min(last + 1 + more, len(lit)))
