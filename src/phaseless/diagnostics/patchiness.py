"""Whether a misfit lies in a few places, as that of a local minimum does and noise does not."""

import numpy as np

from phaseless.arrays import Array

_PEAKED = 0.2  # a median of this share of the root mean square; Gaussian noise has 0.67


def is_peaked(sizes: Array) -> bool:
    """Tell whether a few of some moduli hold their energy."""
    return bool(np.median(sizes) < _PEAKED * np.sqrt(np.mean(sizes**2)))


def is_patchy(miss: Array, root: Array) -> bool:
    """Tell whether the misfit of some bright amplitudes lies in a few of them."""
    # Noise is even, and an imperfect model misses in proportion to the signal.
    return is_peaked(abs(miss)) and is_peaked(abs(miss) / root)
