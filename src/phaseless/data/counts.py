"""Whether y holds whole counts, in whatever unit."""

import numpy as np

from phaseless.arrays import Array

_SAMPLE = 1 << 14
_NEAR = 30  # steps; across longer gaps, the rounding of the step itself adds up
_OFF_LATTICE = 0.02  # of a step, which is more than single precision adds to 100,000 counts
_FEWEST_GAPS = 6  # which match a lattice by chance once in ten million times
_FLOORS = 0.3, 3, 1e-4  # of a count, of the read noise and of the mean: the largest is the floor


def count_size(y: Array) -> float:
    """Return the step of the lattice on which the values lie, or 0 if they lie on none."""
    values = np.unique(sample := y.ravel()[:: y.size // _SAMPLE | 1])
    gaps = np.diff(values)
    gaps = gaps[gaps > 1e-10 * abs(values).max()]  # the rest is rounding
    if not len(gaps):
        return 0
    steps = gaps[gaps < _NEAR * gaps.min()] / gaps.min()
    enough = len(steps) >= _FEWEST_GAPS or len(sample) > 10 * len(values)
    return float(gaps.min()) if enough and (abs(steps - np.rint(steps)) < _OFF_LATTICE).all() else 0


def read_variance(y: Array) -> float:
    """Return the variance of the read noise, which only values below zero show alone."""
    return np.mean(y[y < 0] ** 2) if y.min() < 0 else 0


def noise_floor(y: Array) -> float:
    """Return the intensity below which the noise of some frames no longer falls."""
    read_noise = np.sqrt(read_variance(y))
    return float(max(np.multiply(_FLOORS, (count_size(y), read_noise, np.maximum(y, 0).mean()))))
