"""Laying one picture onto another, by a shift, a phase ramp and a factor."""

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.instruments.optics import fft, frequencies, ifft, ramps
from phaseless.operators.probing import well_lit

_MARGIN, _FADE = 3, 5  # pixels around the lit area that are kept, and over which the rest fades
_STEPS = 6  # of Gauss–Newton, from the nearest whole pixel


def tilt(x: Array, weight: Array) -> Array:
    """Return the mean step in phase along each axis."""
    return np.angle([np.sum(weight * x * np.roll(x, 1, axis).conj()) for axis in (0, 1)])


def ramp(slope: Array, shape: Shape) -> Array:
    return np.outer(*(np.exp(1j * s * np.arange(n)) for s, n in zip(slope, shape, strict=True)))


def registered(x: Array, near: Array, weight: Array, ramps_too: bool) -> Array:
    """Return x, moved and scaled to lie closest to `near` where the weight is."""
    # What lies in dim light may be wild.
    x = x / np.maximum(abs(x) / (5 * np.average(abs(x), weights=weight) + 1e-300), 1) + 0j
    overlap = np.zeros(x.shape)
    for axis in (0, 1):  # steps from pixel to pixel survive a ramp
        steps = [a * np.roll(a, 1, axis).conj() for a in (x, near + 0j)]
        own, other = (fft(weight * (s / (np.average(s, weights=weight) or 1) - 1)) for s in steps)
        overlap += ifft(other * own.conj()).real
    shifts = {(0, 0), divmod(int(overlap.argmax()), x.shape[1])}
    twins = (_fitted(np.roll(x, shift, (0, 1)), near, weight, ramps_too) for shift in shifts)
    return min(twins, key=lambda twin: np.sum(weight * abs(twin - near) ** 2))


def _fitted(x: Array, near: Array, weight: Array, ramps_too: bool) -> Array:
    grid, places = frequencies(x.shape), np.indices(x.shape)
    root = np.sqrt(weight).ravel()
    if ramps_too:
        x = x * ramp(-tilt(x * near.conj(), weight), x.shape)
    x = _faded(x, weight)
    for _ in range(_STEPS):
        x = x * (np.vdot(x, weight * near) / (np.vdot(x, weight * x) or 1))
        spectrum = fft(x.copy())
        changes = [ifft(-2j * np.pi * f * spectrum) for f in grid] + [x, 1j * x]
        columns = np.reshape([*changes, *(1j * x * places)[: 2 * ramps_too]], (-1, x.size)) * root
        target = (columns.conj() @ (root * (near - x).ravel())).real
        step = np.linalg.lstsq((columns.conj() @ columns.T).real, target, rcond=1e-12)[0]
        x = ifft(spectrum * ramps(step[None, :2], grid, np.dtype(complex))[0])
        x = x * ramp(step[4:], x.shape) if ramps_too else x
    return x * (np.vdot(x, weight * near) / (np.vdot(x, weight * x) or 1))


def _faded(x: Array, weight: Array) -> Array:
    """Blend the dim rim into a constant, since a shift by a fraction would make it ring."""
    from scipy.ndimage import distance_transform_edt

    beyond = np.clip((distance_transform_edt(~well_lit(weight)) - _MARGIN) / _FADE, 0, 1)
    return x + (np.average(x, weights=weight) - x) * np.sin(np.pi / 2 * beyond) ** 2
