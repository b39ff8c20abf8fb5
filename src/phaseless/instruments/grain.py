"""From the x of a rocking curve to the crystal in the laboratory's axes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.instruments.far_field import plane_wave
from phaseless.instruments.oversampled_fourier import mean_frequency

_SURFACE = 0.5  # of the typical density, where a blurred edge lies
_FAINT, _MARGIN = 0.1, 3  # of that density, and voxels beyond it: so far the grid reaches
_FINER = 2  # voxels of the grid for each one of x, so that interpolation loses nothing
_LARGEST = 200  # voxels along a side


@dataclass(frozen=True, eq=False, repr=False)
class Grain:
    """A crystal on a grid of cubes, whose axes are x, y and z as they are in the middle frame.

    Lengths are in the unit of the wavelength. Outside the grain, displacement and strain are NaN.
    """

    density: Array
    """1 where the crystal scatters as most of it does."""
    displacement: Array
    """Of the lattice planes along their normal, against the grain's mean lattice."""
    strain: Array
    """The relative change in their spacing, against its mean."""
    voxel_size: float
    normal: Array
    """Of those planes, as a unit vector."""

    @staticmethod
    def of(x: Array, voxel: Array, scattering_vector: Array) -> "Grain":
        """Resample x = density · exp(−2πi scattering_vector · displacement)."""
        from skimage.restoration import unwrap_phase

        x = x * plane_wave(-mean_frequency(x), [*map(np.arange, x.shape)]) / _typical(abs(x))
        field, size = _on_cubes(x, voxel)
        inside, length = abs(field) >= _SURFACE, np.linalg.norm(scattering_vector)
        normal, to_length = scattering_vector / length, -1 / (2 * np.pi * length)
        phase = unwrap_phase(np.ma.array(np.angle(field), mask=~inside), rng=0).filled(np.nan)
        slope = sum(normal[axis] * _phase_steps(field * inside, axis) for axis in range(3))
        displacement = to_length * (phase - np.nanmean(phase))
        strain = np.where(inside, to_length * slope / size, np.nan)
        return Grain(abs(field), displacement, strain, size, normal)

    @property
    def inside(self) -> Array:
        """Flags of the voxels that have at least half the typical density."""
        return self.density >= _SURFACE

    @property
    def volume(self) -> float:
        return float(np.count_nonzero(self.inside) * self.voxel_size**3)

    @property
    def size(self) -> Array:
        """From end to end, along x, y and z."""
        return (np.ptp(np.nonzero(self.inside), axis=1) + 1) * self.voxel_size

    def __repr__(self) -> str:
        size = " × ".join(f"{side:.3g}" for side in self.size)
        return f"Grain: {size}, with an rms strain of {np.nanstd(self.strain):.2g}"


def _typical(modulus: Array) -> float:
    """Return the median modulus of the brighter part of x."""
    return float(np.median(modulus[modulus > _SURFACE * np.average(modulus, weights=modulus**2)]))


def _on_cubes(x: Array, voxel: Array) -> tuple[Array, float]:
    """Return x on an orthogonal grid about its centroid, and the side of a cube."""
    from scipy.ndimage import affine_transform
    from scipy.signal import resample

    places = np.argwhere(abs(x) > _FAINT)
    middle = np.average(places, 0, abs(x[*places.T]))
    corners = abs(voxel @ np.transpose([*product((-_MARGIN, _MARGIN), repeat=3)]) / 2).max(axis=1)
    reach = abs((places - middle) @ voxel.T).max(axis=0) + corners
    size = max(abs(np.linalg.det(voxel)) ** (1 / 3) / _FINER, 2 * reach.max() / _LARGEST)
    size = float(f"{size:.2g}")
    half, x = np.ceil(reach / size).astype(int), np.pad(x, _MARGIN)
    for axis in range(3):
        x = resample(x, _FINER * x.shape[axis], axis=axis)
    matrix = _FINER * size * np.linalg.inv(voxel)
    offset = _FINER * (middle + _MARGIN) - matrix @ half
    return affine_transform(x, matrix, offset, tuple(2 * half + 1)), size


def _phase_steps(field: Array, axis: int) -> Array:
    """Return the mean step in phase to both neighbours, or to the one that is not zero."""
    ahead = np.roll(field, -1, axis) * field.conj()
    ahead /= abs(ahead) + TINY
    return np.angle(ahead + np.roll(ahead, 1, axis))
