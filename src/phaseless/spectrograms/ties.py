"""How firmly a close fit ties the phases of a spectrogram's parts to each other."""

import numpy as np

from phaseless.arrays import Array, abs2

_LEVELS = 10.0 ** -np.arange(1, 13)  # of a bin's misfit over its amplitude, which bounds its twist
_OPEN = 2**0.5  # the error of a part that may have any phase


def looseness(amplitudes: Array, miss: Array) -> float:
    """Return the relative error that a real x may owe to parts which only quiet bins hold in place.

    A part is as sure as the worst bin on the best path to the main part, and from there to an end
    of the band, where a real signal cannot turn. So a lone tone may have any phase.
    """
    from scipy import ndimage

    energy, miss = abs2(amplitudes.astype(float)), ndimage.maximum_filter(abs(miss), 3)
    error = 0.0
    for level in _LEVELS:
        labels, count = ndimage.label(miss < level * amplitudes, np.ones((3, 3)))
        anchored = np.setdiff1d(labels[:, [0, -1]], 0)
        sizes = np.bincount(labels.ravel(), energy.ravel(), count + 1)
        main = anchored[sizes[anchored].argmax()] if len(anchored) else -1
        loose = np.sqrt(energy[labels != main].sum() / energy.sum())
        error = max(error, loose * (_OPEN if level == _LEVELS[0] else level))
    return error
