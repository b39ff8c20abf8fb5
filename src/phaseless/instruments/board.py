"""The pose of an LED board, from the circles in its bright-field frames (Eckert et al. 2018).

The spectrum of such a frame fills two discs, whose centres are the LED's frequency and its mirror.
"""

from itertools import product

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.optics import fft, ifft
from phaseless.instruments.weak_object import spectra_of

_RIM = 0.06  # of the radius, or one sample: the width on each side of a circle that is compared
_OFFSET, _TURN, _SCALE = 0.35, np.radians(10), 0.12  # the most that is searched; in radii, first
_STEPS, _ZOOMS = 4, 3  # to each side in each of four numbers; and grids, each a third as wide
_SURE = 5  # standard errors, by which the circles must be sharper than where they were stated


def pose(contrast: Array, sources: Array, grid: list[Array]) -> tuple[complex, complex] | None:
    """Return the factor and the offset that take the stated LEDs, as column + i · row, to the true.

    `sources` and the uncentred frequencies `grid` are in pupil radii. None means as stated.
    """
    from scipy.ndimage import map_coordinates

    power = np.log(abs2(spectra_of(contrast)) + 1e-20)
    steps = [abs(f.ravel()[1]) for f in grid]
    beyond = (np.hypot(*grid) - 1) / max(_RIM, *steps)
    rim = -beyond * np.exp(-(beyond**2) / 2)
    rim -= abs(rim) * rim.sum() / abs(rim).sum()
    edges = ifft(fft(power - power.mean(axis=0) + 0j) * fft(rim + 0j)).real
    edges /= edges.std() + 1e-30

    def sharpness(poses: Array) -> Array:
        offset, factor = poses[:, 0] + 1j * poses[:, 1], np.exp(poses[:, 2] + 1j * poses[:, 3])
        places = np.outer(sources @ [1j, 1], factor) + offset
        centres = np.stack([places.imag / steps[0], places.real / steps[1]], axis=1)
        both = zip(edges, centres, strict=True)
        return np.sum([map_coordinates(e, at, order=1, mode="grid-wrap") for e, at in both], axis=0)

    best, reach = np.zeros(4), np.array([_OFFSET, _OFFSET, _SCALE, _TURN])
    cube = np.array([*product(np.linspace(-1, 1, 2 * _STEPS + 1), repeat=4)])
    for zoom in range(_ZOOMS):
        poses = best + cube * reach / 3**zoom
        best = poses[sharpness(poses).argmax()]
    stated, found = sharpness(np.array([np.zeros(4), best])) / len(sources) ** 0.5
    if found - max(stated, 0) < max(_SURE / 2, found / 5) or found < _SURE:
        return None
    return np.exp(best[2] + 1j * best[3]), best[0] + 1j * best[1]
