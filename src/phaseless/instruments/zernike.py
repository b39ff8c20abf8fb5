"""Zernike's polynomials, in Noll's order and of unit rms on the unit disc."""

from math import isqrt

import numpy as np

from phaseless.arrays import Array


def orders(index: int) -> tuple[int, int]:
    """Return the radial and azimuthal order of Noll's term `index`. A sine has a negative one."""
    radial = (isqrt(8 * index - 7) - 1) // 2
    place = index - radial * (radial + 1) // 2  # from 1, within the radial order
    azimuthal = place - (place + radial) % 2
    return radial, -azimuthal if index % 2 else azimuthal


def zernikes(count: int, rows: Array, columns: Array) -> Array:
    """Return terms 1 to `count` at some points. The angle runs from the columns toward the rows."""
    from scipy.special import eval_jacobi

    points = np.asarray(columns + 1j * rows)
    terms = np.empty((count, *points.shape))
    for index in range(count):
        radial, azimuthal = orders(index + 1)
        wave = points ** abs(azimuthal) * np.sqrt((radial + 1) * (2 if azimuthal else 1))
        profile = eval_jacobi(
            (radial - abs(azimuthal)) // 2, 0, abs(azimuthal), 2 * abs(points) ** 2 - 1
        )
        terms[index] = profile * (wave.imag if azimuthal < 0 else wave.real)
    return terms
