"""A microscope's frames in units of order one, with some tiles of each held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.data.counts import count_size, noise_floor, read_variance
from phaseless.data.measurements import Chunk
from phaseless.likelihoods import Noise

_TILE, _HELD = 6, 0.08  # pixels a side, which a neighbour's misfit does not predict; their share
_EVEN = 3  # times the brightest frame: above such a floor, all pixels weigh about the same
_FEWEST = 12  # tiles in all; with fewer, those that could be spared would show nothing


@dataclass(frozen=True)
class Frames:
    """The loss is Σ weight · (√(mean + floor) − root)², whose noise is even in any light."""

    roots: Array
    """(frames, pixels)."""
    weight: Array
    """Of each pixel in the fit."""
    held: Array
    """Of each pixel in the test."""
    censored: Array | None
    known: Array | None
    """The background that the user has stated."""
    floor: float
    unit: float
    """Of y: the mean of the brightest frame."""
    shape: Shape
    is_noisy: bool
    """They hold counts or negative values, and so are not exact."""

    @staticmethod
    def of(chunk: Chunk, shape: Shape, noise: Noise, rng: np.random.Generator) -> "Frames":
        def framed(values: Array | None, dtype: type = np.float32) -> Array | None:
            return None if values is None else values.reshape(shape[0], -1).astype(dtype)

        y = chunk.y.reshape(shape[0], -1)
        weight = np.ones(y.shape, np.float32) if chunk.used is None else framed(chunk.used)
        assert weight is not None
        unit = float(np.max(np.maximum(y, 0).sum(axis=1) / np.maximum(weight.sum(axis=1), 1)))
        if (known := chunk.pedestal) is not None:
            y = y + known.reshape(y.shape) * weight
        count, is_signed = count_size(y), bool(y.min() < 0)
        floor = max(noise_floor(y), count)
        if noise.gain == 0:
            floor = _EVEN * unit
        elif noise.gain and noise.read_noise:
            floor = max(floor, noise.read_noise**2 / noise.gain)
        # Noise lowers the mean of a root, by as much as this makes up.
        read = read_variance(y)
        lifted = y + (y > 0) * (count * (noise.gain != 0) / 4) + (floor + read / (4 * floor))
        roots = np.sqrt(np.maximum(lifted / unit, 0).astype(np.float32))
        if chunk.weights is not None:
            weight *= chunk.weights.reshape(y.shape) / chunk.weights.mean()
        held = weight * _tiles(shape, rng).reshape(y.shape)
        known = framed(None if known is None else known / unit)
        masks = weight - held, held, framed(chunk.censored, bool)
        return Frames(roots, *masks, known, floor / unit, unit, shape, count > 0 or is_signed)

    def whole(self) -> "Frames":
        """Return the frames with nothing held out."""
        return replace(self, weight=self.weight + self.held, held=np.zeros_like(self.held))

    @cached_property
    def mean(self) -> float:
        return float(np.mean(self.roots**2))

    @cached_property
    def counts(self) -> Array:
        """(2, frames): the weight in the fit, and in the test."""
        return np.array([self.weight.sum(axis=1), self.held.sum(axis=1)], float)

    @cached_property
    def spread(self) -> tuple[Array, Array]:
        """The variance of each frame's roots, and the most of it that can be white noise."""
        used = (self.weight + self.held > 0).reshape(self.shape)
        roots = self.roots.reshape(self.shape)
        varied = roots.var(axis=(1, 2), where=used | ~used.any(axis=(1, 2), keepdims=True))
        for axis in (1, 2) * 2 if min(self.shape[1:]) > 2 else ():  # leaves the finest detail
            roots = np.diff(roots, axis=axis)
            used = np.delete(used, 0, axis) & np.delete(used, -1, axis)
        squares = np.sum(roots**2, axis=(1, 2), where=used)
        return varied, squares / (36 * np.maximum(used.sum(axis=(1, 2)), 1))

    def miss(self, frames: slice, power: Array, background: Array) -> tuple[Array, Array]:
        """Return the predicted roots, and their excess. The power is overwritten."""
        power += (background[frames, None] + self.floor).astype(np.float32)
        if self.known is not None:
            power += self.known[frames]
        modulus = np.sqrt(np.maximum(power, np.float32(self.floor / 4), out=power), out=power)
        miss = modulus - self.roots[frames]
        if self.censored is not None:
            miss[self.censored[frames] & (miss > 0)] = 0
        return modulus, miss


def _tiles(shape: Shape, rng: np.random.Generator) -> Array:
    count, rows, columns = shape
    side = min(_TILE, max(min(rows, columns) // 8, 1))
    held = rng.random((count, -(-rows // side), -(-columns // side))) < _HELD
    held &= np.count_nonzero(held) >= _FEWEST
    return held.repeat(side, axis=1).repeat(side, axis=2)[:, :rows, :columns]
