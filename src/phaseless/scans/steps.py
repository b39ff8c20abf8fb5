"""Preconditioned steps on a few frames at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import Array, abs2, power_of
from phaseless.instruments.instrument import PER_FRAME
from phaseless.instruments.optics import fft, ifft
from phaseless.instruments.ptychography import Ptychography
from phaseless.runtime.threads import in_threads, split, thread_count

SHARED = "probe", "probe_drift", "distance"
_BLOCK, _THREADED = 1 << 16, 1 << 15  # entries that stay in a core's cache, and that repay a thread
_FEW = 8  # frames in a step, or as many as cover x once, since they then hardly overlap
_LONGEST_SHIFT = 0.4  # pixels in a step, within which the misfit is about linear
_MOST_BOOST = 3  # of a weak mode's step, beyond which it would not be stable
_SMOOTH, _STANDS_OUT = 1.5, 5  # pixels over which a background varies; standard errors of a hot one
_SCATTERED, _SOFTEST = 0.05, 50  # of the light: an object that scatters less earns longer steps
_ABOVE_MISFIT, _FAINT = 10, 0.1  # of the most light: x shows in so many misfits, or else in this
_RIM = 3  # pixels, over which x is carried on
_BRIGHTEST = 1.5  # times the lit area's largest modulus: a brighter spot in the rim is false
_HARDEST = 2  # times the amplitudes' pull: a count where none is expected pulls no harder


class Damping(NamedTuple):
    """Shares of the most light, which shorten the steps where little falls (Maiden et al. 2017)."""

    x: float
    probe: float
    probe_pace: float


_USUAL = Damping(0.2, 0.2, 0.5)  # x and the probe both step to remove the same misfit


@dataclass(frozen=True)
class Frames:
    """The data of a scan, in the order of the steps. The frames that are held out come last."""

    y: Array
    """(frames, pixels), with any known background."""
    roots: Array
    used: Array | None
    censored: Array | None
    known: Any
    """The background that the user has stated."""
    floor: float
    """The intensity below which the noise no longer falls."""
    training: int

    @cached_property
    def softness(self) -> float:
        """How many times less the frames sense the phase of the beam than its amplitude."""
        varied = self.roots.var(
            axis=0, where=True if self.used is None else self.used | ~self.used.any(axis=0)
        )
        return float(np.clip(_SCATTERED * np.mean(self.roots**2) / varied.mean(), 1, _SOFTEST))

    def batches(self, model: Ptychography) -> list[slice]:
        size = max(min(_FEW, self.training // _FEW), prod(model.grid_shape) // self.y.shape[1], 1)
        return split(self.training, self.training // size) + self.held_batches

    @property
    def held_batches(self) -> list[slice]:
        count = len(self.y) - self.training
        return split(len(self.y), count // _FEW, self.training) if count else []

    def pull(self, frames: slice, mean: Array, counted: bool) -> tuple[Array, Array]:
        """Return the factor on the fields that gives the gradient, and the amplitudes' misfit."""
        modulus = np.sqrt(mean + np.float32(1e-20))
        miss = modulus - self.roots[frames]
        if self.censored is not None:
            miss[self.censored[frames] & (miss > 0)] = 0
        if self.used is not None:
            miss *= self.used[frames]
        if not counted:
            return miss / modulus, miss
        factor = (mean - self.y[frames]) / (2 * (mean + np.float32(self.floor))) * (miss != 0)
        return np.maximum(factor, -_HARDEST * abs(miss) / modulus), miss

    def deviance(self, frames: slice, mean: Array, miss: Array) -> Array:
        """Return each frame's Poisson deviance, scaled to match Σ misfit² in bright light."""
        y, mean = np.maximum(self.y[frames] + self.floor, 1e-3 * self.floor), mean + self.floor
        gap = (y - mean).astype(float)
        return np.vecdot(y * np.log1p(gap / mean) - gap, miss != 0) / 2


class Estimate(NamedTuple):
    model: Ptychography
    x: Array
    """(1, entries), in single precision."""
    losses: Array = np.zeros(0)
    """Σ misfit² of each frame, as the last pass met it; of held-out frames, their deviance."""
    glow: Any = None
    """For each pixel, the gradient of the last pass in a background, and its curvature."""
    light: Any = None
    """What the last pass put on each pixel of x."""
    size: float = 1
    """The factor on the user's probe."""


def with_backgrounds(power: Array, model: Ptychography, data: Frames, frames: slice) -> Array:
    mean = power if model.background is None else power + model.background.ravel()
    return mean if data.known is None else mean + data.known[frames]


class _Sums(NamedTuple):
    """What some frames give."""

    gradients: dict[str, Array]
    curvatures: dict[str, Array]
    losses: Array
    glow: Array

    def add(self, other: "_Sums") -> "_Sums":
        for own, more in zip(self[:2], other[:2], strict=True):
            for name, value in own.items():
                value += more[name]
        return self._replace(losses=self.losses + other.losses, glow=self.glow + other.glow)


def _sums(
    model: Ptychography,
    x: Array,
    data: Frames,
    names: list[str],
    counted: bool,
    run: Sequence[slice],
) -> _Sums:
    """Take blocks of frames one by one, while each is in cache."""
    size, fitted = data.y.shape[1], [name for name in names if name not in ("x", "gains", "glow")]
    blank = {name: np.zeros_like(model.parameters[name]) for name in (*fitted, "gains")}
    bends = {name: np.zeros(value.shape[-2:]) for name, value in blank.items()}
    bends["x"] = np.zeros((1, prod(model.grid_shape)), np.float32)
    sums = _Sums(blank | {"x": np.zeros_like(x)}, bends, np.zeros(len(data.y)), np.zeros((2, size)))
    for frames in run:
        u, pullback = model.linearize(x, slice(frames.start * size, frames.stop * size), fitted)
        power = power_of(u[None]).reshape(-1, size)
        mean = with_backgrounds(power, model, data, frames)
        factor, miss = data.pull(frames, mean, counted)
        trains = frames.start < data.training
        sums.losses[frames] = np.vecdot(miss, miss) if trains else data.deviance(frames, mean, miss)
        if "gains" in names:
            sums.gradients["gains"][frames] = np.vecdot(power, factor) / (power.sum(axis=1) + 1e-30)
        if "glow" in names:
            sums.glow[0] += factor.sum(axis=0)
            sums.glow[1] += np.sum((miss != 0) / (2 * (mean + data.floor)), axis=0)
        if "x" in names:
            model.add_light(frames, bends["x"])
        if fitted or "x" in names:
            u *= factor.ravel()
            pullback(u, sums.gradients)
        windows: Any = reduce(np.multiply, model.windows(x, frames)) if fitted else None
        for name in fitted:
            bends[name][frames if name in PER_FRAME else ...] += model.curvature(
                name, windows, frames
            )
    return sums


def sweep(
    at: Estimate,
    data: Frames,
    free: Collection[str],
    batches: list[slice],
    pace: float = 1,
    counted: bool = False,
    damping: Damping = _USUAL,
) -> Estimate:
    """Step after each batch. Held-out frames move nothing but their own position and gain.

    With `counted`, the loss is the Poisson likelihood, and otherwise that of the amplitudes.
    """
    model, x, size = at.model, at.x.copy(), data.y.shape[1]
    own = {name: model.parameters[name].copy() for name in PER_FRAME if name in free}
    shared = ["x", *["glow"] * counted, *(name for name in SHARED if name in free)]
    losses, glow, distance = np.zeros(len(data.y)), np.zeros((2, size)), np.zeros(2)
    light: Any = np.float32(0)
    most = _most_damping(at, data) if damping is _USUAL else np.inf
    for frames in batches:
        names = shared * (frames.start < data.training) + [*own]
        work = (frames.stop - frames.start) * model.states * size
        count = max(work // _BLOCK, thread_count() * (work >= _THREADED))
        blocks = split(frames.stop, count, frames.start)
        shares = in_threads(partial(_sums, model, x, data, names, counted), blocks)
        g, bends, more_losses, more_glow = reduce(_Sums.add, shares)
        losses, glow = losses + more_losses, glow + more_glow
        if "gains" in own:
            own["gains"][frames] *= (1 - pace * g["gains"][frames]).clip(0.5, 2) ** 2
        if "shifts" in own:
            step = 2 * pace * g["shifts"][frames] / (bends["shifts"][frames] + 1e-30)
            own["shifts"][frames] -= step.clip(-_LONGEST_SHIFT, _LONGEST_SHIFT)
        if "x" not in names:
            continue
        slices = x.reshape(-1, bends["x"].size)
        inverse = _inverse(bends["x"], pace / len(slices), damping.x, most)
        slices -= g["x"].reshape(slices.shape) * inverse
        light = light + bends["x"]
        if "distance" in names:
            distance += g["distance"], bends["distance"]
        probes = (name for name in names if "probe" in name)
        steps = {
            k: g[k] * _inverse(bends[k], damping.probe_pace * pace, damping.probe) for k in probes
        }
        if "probe" in steps and damping is _USUAL:
            steps["probe"] = _boosted(model, steps["probe"], data.softness)
        model = model.replace(**{name: model.parameters[name] - s for name, s in steps.items()})
    if "probe_drift" in free:
        own["probe_drift"] = _own_drift(model)
    if light.ndim and damping is _USUAL:
        moduli = abs(slices := x.reshape(-1, light.size))
        brightest = moduli.max(where=light > _FAINT * light.max(), initial=1e-30)
        slices /= np.maximum(moduli / (_BRIGHTEST * brightest), 1)
    if distance[1]:
        own["distance"] = model.parameters["distance"] - 2 * pace * distance[0] / distance[1]
    glow, light = glow.reshape(2, *model.window), light if light.ndim else at.light
    at = Estimate(model.replace(**own), x, losses, glow, light, at.size)
    return with_background(at, data, pace) if counted and "background" in free else at


def _inverse(light: Array, pace: float, even: float, most: Any = np.inf) -> Array:
    return np.float32(pace) / ((1 - even) * light + np.minimum(even * light.max(), most) + 1e-30)


def _own_drift(model: Ptychography) -> Array:
    """Return the drift without a change in the probe's size, tilt or place, which x could take."""
    probe, drift = (
        model.parameters["probe"].reshape(-1, *model.window)[0],
        model.parameters["probe_drift"],
    )
    trades = np.reshape([probe, *(probe * np.indices(probe.shape)), *np.gradient(probe)], (5, -1)).T
    return drift - (trades @ np.linalg.lstsq(trades, drift.ravel())[0]).reshape(drift.shape)


def _misfit(at: Estimate, data: Frames) -> np.float32:
    return np.float32(at.losses[: data.training].mean() / data.y.shape[1])


def _most_damping(at: Estimate, data: Frames) -> Any:
    """Let the dim rim follow, as far out as its light stands above the misfit."""
    if at.light is None:
        return np.inf
    return at.light + _ABOVE_MISFIT * _misfit(at, data) * at.light.max()


def with_even_rim(at: Estimate, data: Frames) -> Estimate:
    """Carry x on into the light that is too dim to show it, where it would else form vortices."""
    from scipy.ndimage import gaussian_filter

    if at.light is None:
        return at
    light = at.light.reshape(at.model.grid_shape) / at.light.max()
    faint = np.clip(_ABOVE_MISFIT * _misfit(at, data), 1e-12, _FAINT)
    weight, slices = np.minimum(light, _FAINT) + 1e-20, at.x.reshape(-1, *light.shape)
    around = gaussian_filter(slices * weight, _RIM, axes=(1, 2)) / gaussian_filter(weight, _RIM)
    return at._replace(x=(slices + (around - slices) / (1 + (light / faint) ** 2)).reshape(1, -1))


def _boosted(model: Ptychography, step: Array, softness: float) -> Array:
    """Lengthen the probe's step where the intensities change little.

    They do in weak modes, and in the beam's phase at the camera, which only scattered light shows.
    """
    probe = model.parameters["probe"]
    if softness > 1:
        way = model.transfer() if model.is_near else None
        beam, change = (
            fft(v.copy()) if way is None else ifft(fft(v.copy()) * way) for v in (probe, step)
        )
        light = abs2(beam).reshape(-1, *model.window).sum(axis=0)
        turn = 1j * beam * (beam.conj() * change).imag / (light + 0.1 * light.mean())
        step = step + (softness - 1) * ifft(turn if way is None else fft(turn) * way.conj())
    if model.states == 1:
        return step
    energies = abs2(probe).sum(axis=(1, 2), keepdims=True)
    return step * np.minimum(np.sqrt(energies.max() / (energies + 1e-30)), _MOST_BOOST)


def with_background(at: Estimate, data: Frames, pace: float = 1) -> Estimate:
    """Step in the background, which is smooth but for the pixels that clearly stand out."""
    from scipy.ndimage import gaussian_filter

    gradient, weight = at.glow
    earlier = 0 if at.model.background is None else at.model.background
    wanted = earlier - pace * gradient / (weight + 1e-30)
    total, share = (gaussian_filter(v, _SMOOTH, mode="wrap") for v in (wanted * weight, weight))
    smooth = total / (share + 1e-30)
    variance = 2 * at.losses[: data.training].mean() / weight.size / (weight + 1e-30)
    own = (wanted - smooth) ** 2 > _STANDS_OUT**2 * variance
    background = np.maximum(np.where(own, wanted, smooth), 0).astype(np.float32)
    return at._replace(model=at.model.replace(background=background))


def ahead(now: Estimate, before: Estimate, momentum: float, free: Collection[str]) -> Estimate:
    """Go on along the last pass's change, which speeds up what the data barely sense."""
    new, old = now.model.parameters, before.model.parameters
    moved = {k: new[k] + momentum * (new[k] - old[k]) for k in new if k in free and k != "gains"}
    return now._replace(model=now.model.replace(**moved), x=now.x + momentum * (now.x - before.x))
