"""Maps over the square around a pupil's disc: its cells, its aperture and its unwrapped phase."""

from functools import lru_cache

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.instruments.zernike import zernikes

_DARK = 0.2  # of the typical amplitude: the phase of a dimmer cell is mostly noise
_ROUNDS = 3  # of fitting slopes, each of which mends some that were steeper than π a cell
_SMOOTH_TERMS = 45  # these carry the phase across a spider, and take its steepest slopes off


def cells(size: int) -> Array:
    """Return the centres of so many cells between −1 and 1."""
    return (2 * np.arange(size) + 1) / size - 1


def quick_size(least: float) -> int:
    """Return a number of cells whose FFT is quick."""
    from scipy.fft import next_fast_len

    return int(8 * next_fast_len(int(np.ceil(least / 8)), real=True))


def radii(size: int) -> Array:
    return np.hypot(*np.ix_(cells(size), cells(size)))


def disc(size: int, radius: float = 1) -> Array:
    """Return about the share of each cell that a centred disc covers."""
    in_cells = radius * size / 2
    return np.clip(in_cells - radii(size) * size / 2 + 0.5, 0, 1) * min(in_cells, 1)


@lru_cache(maxsize=8)
def terms(count: int, size: int) -> Array:
    """Return Noll's terms 1 to `count` on the cells that touch the disc, and zero beyond."""
    inside, maps = disc(size) > 0, np.zeros((count, size, size), np.float32)
    maps[:, inside] = zernikes(count, *(cells(size)[index] for index in np.nonzero(inside)))
    maps.flags.writeable = False
    return maps


def averaged(picture: Array, size: int) -> Array:
    """Return the mean of a picture of any resolution over each cell."""

    def overlaps(count: int) -> Array:
        edges = np.linspace(0, count, size + 1)[:, None] - np.arange(count)
        return np.diff(np.clip(edges, 0, 1), axis=0) * size / count

    return overlaps(picture.shape[0]) @ picture @ overlaps(picture.shape[1]).T


def interpolated(picture: Array, size: int) -> Array:
    """Return a smooth map at the centre of each cell. Its values outside the disc do not count."""
    from scipy.ndimage import distance_transform_edt, map_coordinates

    outside = np.hypot(*np.ix_(*map(cells, picture.shape))) > 1
    nearest = distance_transform_edt(outside, return_distances=False, return_indices=True)
    places = [(cells(size) + 1) * count / 2 - 0.5 for count in picture.shape]
    grid = np.meshgrid(*places, indexing="ij")
    return map_coordinates(picture[*nearest], grid, order=1, mode="nearest")


def lit_area(x: Array, aperture: Array) -> Array:
    """Return the share of each cell that has light enough for a phase."""
    light = abs(x * aperture)
    typical = np.sum(light * abs(x)) / (light.sum() + TINY)
    return aperture * (abs(x) > _DARK * typical)


def projection(area: Array, count: int) -> Array:
    """Return the matrix that takes a flat map to its least-squares Zernike terms on an area."""
    basis = terms(count, len(area)).reshape(count, -1).astype(float)
    weighted = basis * area.ravel()
    return np.linalg.pinv(weighted @ basis.T, hermitian=True) @ weighted


def unwrapped(x: Array, area: Array) -> Array:
    """Return the phase of x on an area, without jumps of 2π, also where that falls into parts."""
    from scipy.ndimage import label
    from skimage.restoration import unwrap_phase

    if not area.any():
        return np.zeros(x.shape)
    smooth, rest = np.zeros(x.shape), x * (area > 0)
    for _ in range(_ROUNDS):
        smooth += _from_slopes(rest)
        rest = x * (area > 0) * np.exp(-1j * smooth)
        if all((steps.real >= 0).all() for steps in _steps(rest)):
            break
    piston = np.angle(np.sum(rest * area))
    wrapped = np.ma.array(np.angle(rest * np.exp(-1j * piston)), mask=area == 0)
    phase, (parts, count) = np.ma.filled(unwrap_phase(wrapped, rng=0), 0), label(area > 0)
    for part in range(1, count + 1):
        phase[parts == part] -= 2 * np.pi * np.rint(np.median(phase[parts == part]) / (2 * np.pi))
    return (smooth + piston + phase) * (area > 0)


def _steps(x: Array) -> tuple[Array, Array]:
    return x[1:] * x[:-1].conj(), x[:, 1:] * x[:, :-1].conj()


def _from_slopes(x: Array) -> Array:
    """Return the sum of low Zernike terms whose slopes are nearest to those of x's phase."""
    basis = terms(_SMOOTH_TERMS, len(x))[1:]
    matrix, vector = np.zeros((len(basis), len(basis))), np.zeros(len(basis))
    for axis, steps in enumerate(_steps(x)):
        slopes = np.diff(basis, axis=axis + 1).reshape(len(basis), -1).astype(float)
        tilt = np.angle(steps.sum())  # a steep one wraps
        steps = steps * np.exp(-1j * tilt)
        weighted = (
            slopes * ((abs(steps) + steps.real) ** 2).ravel()
        )  # steps near π may have wrapped
        matrix += weighted @ slopes.T
        vector += weighted @ (tilt + np.angle(steps)).ravel()
    return np.tensordot(np.linalg.lstsq(matrix, vector)[0], basis, 1)
