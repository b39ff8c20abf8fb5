"""Fourier ring correlation of two pictures, and the resolution that it gives."""

import numpy as np

from phaseless.arrays import TINY, Array, Shape, abs2

_FEATHER = 1 / 24  # of a side: a sharper edge of the lit area would correlate at all frequencies


class Resolution(float):
    """The finest period that the data support, in the unit of the pixel size or else in pixels."""

    frequencies: Array
    """Of each ring, in cycles for each unit of length."""
    correlation: Array
    """Of two independent halves of the data, in each ring."""
    threshold: Array
    """The correlation at which a ring holds half a bit (van Heel and Schatz 2005)."""

    @property
    def period(self) -> float:
        return float(self)


def ring_numbers(shape: Shape, voxel: Array) -> Array:
    """Return the ring of each frequency. Ring k lies at k cycles across the shortest side."""
    grid = np.ix_(*(np.fft.fftfreq(size) for size in shape))
    parts = (sum(map(np.multiply, row, grid)) for row in np.linalg.inv(voxel).T)
    return np.rint(_side(shape, voxel) * np.sqrt(sum(f**2 for f in parts))).astype(int)


def _side(shape: Shape, voxel: Array) -> float:
    return float(np.min((np.linalg.norm(voxel, axis=0) * shape)[np.greater(shape, 1)]))


def resolution_of(pair: Array, seen: Array, passed: Array, voxel: Array) -> Resolution:
    """Compare two pictures where they are `seen`, at the frequencies that are `passed`.

    The columns of `voxel` are the steps in space along the pictures' axes.
    """
    from scipy.ndimage import gaussian_filter

    blurred = gaussian_filter(seen * 1.0, np.multiply(seen.shape, _FEATHER), mode="constant")
    window = np.maximum(2 * blurred / blurred.max() - 1, 0) ** 2
    first, second = (np.fft.fftn(window * (x - np.average(x, weights=window))) for x in pair)
    rings, side = ring_numbers(seen.shape, voxel).ravel(), _side(seen.shape, voxel)
    whole = int(side / np.linalg.norm(voxel, axis=0).max() / 2 + 1e-9)  # rings within the spectrum

    def in_rings(values: Array) -> Array:
        return np.bincount(rings, values.ravel(), whole + 1)[1 : whole + 1]

    shared = (first * second.conj() * np.sign(np.vdot(pair[0] * window, pair[1]))).real
    correlation = in_rings(shared) / np.sqrt(in_rings(abs2(first)) * in_rings(abs2(second)) + TINY)
    counts = in_rings(np.ones(rings.shape))
    correlation *= in_rings(passed * 1.0) > counts / 2
    root = np.sqrt(np.maximum(counts * window.mean(), 1))
    threshold = (0.2071 + 1.9102 / root) / (1.2071 + 0.9102 / root)
    # Single rings may dip, and the coarsest are often the worst known.
    lead = np.cumsum(np.sign(correlation - threshold))
    frequencies = np.arange(1, len(lead) + 1) / side
    last = len(lead) - 1 - lead[::-1].argmax()
    resolution = Resolution(1 / frequencies[last] if lead[last] > 0 else np.inf)
    resolution.frequencies, resolution.correlation = frequencies, correlation
    resolution.threshold = threshold
    return resolution
