"""Simulated grains, written apart from the operators that are fitted to them."""

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation


def grain(size, axes=3, strain=1.5, rng=0):
    """Return a faceted grain in the middle of a pattern's cell. Its phase spans `strain` rad."""
    rng, shape = np.random.default_rng(rng), (size,) * axes
    places = np.moveaxis(np.indices(shape) - size // 2, 0, -1) / size
    facets = np.vstack([np.eye(axes), -np.eye(axes), rng.standard_normal((3 * axes, axes))])
    facets /= np.linalg.norm(facets, axis=1, keepdims=True) * rng.uniform(
        0.12, 0.19, (len(facets), 1)
    )
    inside = (places @ facets.T).max(axis=-1) < 1
    phase = ndimage.gaussian_filter(rng.standard_normal(shape), size / 10)
    phase -= places @ [slope[inside].mean() for slope in np.gradient(phase, 1 / size)]
    x = ndimage.gaussian_filter(inside * 1.0, 0.5) * np.exp(
        1j * strain * phase / np.ptp(phase[inside])
    )
    return x * (abs(x) > 1e-3)


def counted(x, photons, blur=0, rng=0):
    """Return the counts of a centred pattern, and x at their scale in a box half as large."""
    y = abs(fft.fftshift(fft.fftn(x, norm="ortho"))) ** 2
    scale = photons / y.sum()
    y = np.random.default_rng(rng).poisson(scale * ndimage.gaussian_filter(y, blur, mode="wrap"))
    return y, scale**0.5 * x[*(slice(size // 4, size // 4 + size // 2) for size in x.shape)]


class Step:
    """A crystal of two tilted blocks, which is stretched in its middle and squeezed at its ends.

    Lengths are in nanometres. Each pixel of each frame has its own exact scattering vector.
    """

    BLOCKS = ((-200, 200), (-120, 20), (-150, 150)), ((-200, 40), (20, 130), (-150, 60))
    AXES = Rotation.from_rotvec([0.2, 0.5, -0.1]).as_matrix()
    BULGE = 0.05

    def __init__(self, **stated):
        self.stated = {
            "wavelength": 0.138,
            "camera_pixel": 110e-6,
            "camera_distance": 1.0,
            "horizontal_angle": np.radians(30),
            "vertical_angle": np.radians(14),
            "rocking_step": np.radians(0.012),
            "rocking_axis": "y+",
            "camera_axes": ("y-", "x+"),
        } | stated
        self.peak = self._scattering_vectors(np.zeros(1), np.zeros(1))[0, 0]
        self.normal = self.peak / np.linalg.norm(self.peak)
        self.long = abs(self.normal @ self.AXES).argmax()  # the axis along which it bulges
        self.wave = 2 * np.pi / np.ptp(np.array(self.BLOCKS)[:, self.long])

    def _scattering_vectors(self, rows, columns):
        given, (row, column) = self.stated, map(_direction, self.stated["camera_axes"])
        pixels = given["camera_pixel"] * (rows[:, None, None] * row + columns[:, None] * column)
        x, y, z = np.moveaxis(pixels + given["camera_distance"] * np.eye(3)[2], -1, 0)
        up, across = given["vertical_angle"], given["horizontal_angle"]
        y, z = y * np.cos(up) + z * np.sin(up), z * np.cos(up) - y * np.sin(up)
        x, z = x * np.cos(across) + z * np.sin(across), z * np.cos(across) - x * np.sin(across)
        rays = np.stack([x, y, z], -1) / np.sqrt(x**2 + y**2 + z**2)[..., None]
        return (rays - np.eye(3)[2]) / given["wavelength"]

    def frames(self, shape, centre, photons, rng=0):
        frames, rows, columns = (np.arange(n) - c for n, c in zip(shape, centre, strict=True))
        q, axis = self._scattering_vectors(rows, columns), _direction(self.stated["rocking_axis"])
        turns = Rotation.from_rotvec(np.outer(frames * self.stated["rocking_step"], axis))
        q = (np.einsum("rci,fij->frcj", q, turns.as_matrix()) - self.peak) @ self.AXES
        table, field = np.linspace(-1, 1, 1000) * abs(q).max(), 0
        for block in self.BLOCKS:
            product = 1
            for k, (low, high) in enumerate(block):
                r = np.arange(low, high, 2) + 1
                moved = (
                    np.linalg.norm(self.peak)
                    * self.BULGE
                    * np.sin(self.wave * r)
                    * (k == self.long)
                )
                line = np.exp(-2j * np.pi * (np.outer(table, r) + moved)).sum(axis=1)
                product = product * np.interp(q[..., k], table, line)
            field = field + product
        return np.random.default_rng(rng).poisson(
            photons * abs(field) ** 2 / np.sum(abs(field) ** 2)
        )

    def compared(self, found):
        """Return a `Grain`'s overlap with the truth, and its displacement and strain beside it."""
        volumes = [np.ptp(block, axis=1).prod() for block in self.BLOCKS]
        middle = np.average(np.mean(self.BLOCKS, axis=2), 0, volumes)
        places = np.moveaxis(np.indices(found.density.shape), 0, -1) * found.voxel_size
        places, fits = places - places[found.inside].mean(axis=0), []
        for twin in (1, -1):
            r = twin * places @ self.AXES + middle
            depth = np.max(
                [
                    np.min([r - low, high - r], (0, -1))
                    for low, high in np.swapaxes(self.BLOCKS, 1, 2)
                ],
                0,
            )
            overlap = np.sum((depth >= 0) & found.inside) / np.sum((depth >= 0) | found.inside)
            core, along = (depth > 25) & found.inside, self.wave * r[..., self.long]
            strain = (
                self.BULGE * self.wave * np.cos(along) * (self.normal @ self.AXES[:, self.long])
            )
            pairs = (found.displacement, twin * self.BULGE * np.sin(along)), (found.strain, strain)
            plane = np.column_stack([r[core], np.ones(core.sum())])
            pairs = [np.column_stack([part[core] for part in pair]) for pair in pairs]
            pairs[0] -= plane @ np.linalg.lstsq(plane, pairs[0])[0]
            fits.append((overlap, pairs[0].T, (pairs[1] - pairs[1].mean(axis=0)).T))
        return max(fits, key=lambda fit: fit[0])


def _direction(name):
    return np.eye(3)["xyz".index(name[0])] * (1 if name[1] == "+" else -1)
