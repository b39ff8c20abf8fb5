"""Pixels of a batch on which no light fell."""

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.data.measurements import Chunk


def _moments(chunk: Chunk, systems: Array | slice) -> tuple[Array, Array, Array, Array]:
    """The count, the mean, the deviations from it and their mean square."""
    y = chunk.y[systems]
    used = None if chunk.used is None else chunk.used[systems]
    count = np.full(len(y), y.shape[1]) if used is None else np.maximum(used.sum(axis=1), 1)
    mean = y.sum(axis=1) / count
    deviation = y - mean[:, None] if used is None else (y - mean[:, None]) * used
    return count, mean, deviation, np.vecdot(deviation, deviation) / count


def is_empty(chunk: Chunk, is_batch: bool) -> Array:
    """Nothing above zero; or, in a batch, counts that vary no more than a steady rate would."""
    empty = ~(chunk.y.max(axis=1) > 0)
    head = chunk.y[:, :64]
    if is_batch and chunk.pedestal is None and (head == np.rint(head)).all():
        count, mean, _, variance = _moments(chunk, slice(None))
        steady = abs(variance - mean) < 4 * np.sqrt(2 / count) * mean
        empty |= steady & (count >= 200) & (chunk.y == np.rint(chunk.y)).all(axis=1)
    return empty


def looks_like_noise(chunk: Chunk, systems: Array) -> Array:
    """Speckle is skewed toward bright. Read noise is not, and dark counts are mostly zero."""
    count, _, deviation, variance = _moments(chunk, systems)
    unit = deviation / np.sqrt(variance + TINY)[:, None]
    skew = np.vecdot(unit * unit, unit) / count
    return (skew < 0.7) | (np.count_nonzero(chunk.y[systems], axis=1) < 0.3 * count)
