"""A star through focus, simulated apart from `PointSpread`: by a direct sum on subpixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_erosion, gaussian_filter, map_coordinates

from phaseless.instruments.zernike import orders, zernikes
from phaseless.operators import PointSpread

WAVELENGTH = 600e-9
TERMS = 21  # up to the fifth radial order


@dataclass(frozen=True)
class Star:
    """The wavefront and the planes are in waves: rms, and of defocus at the rim."""

    rms: float = 0.2
    planes: tuple = (-2, 0, 2)
    size: int = 64
    sampling: float = 2.2
    """Pixels for each λ/D."""
    na: float = 0.1
    index: float = 1
    photons: float = 1e6
    background: float = 50
    seed: int = 0
    cells: int = 150

    # Flaws that are not stated.
    offset: tuple = (0, 0)
    wander: float = 0
    flicker: float = 0
    bandwidth: float = 0
    blur: float = 0
    """In pixels."""
    stretch: float = 1
    na_error: float = 1
    obscuration: float = 0
    spiders: float = 0
    """Their width, over the radius."""
    apodisation: float = 0
    roughness: float = 0
    """Waves rms, with a spectrum that falls as that of turbulence."""
    polarised: bool = False
    """The light of a freely turning dipole, which at a high aperture is no scalar."""
    added: tuple | None = None
    """Noll's coefficients for each frame, in waves."""

    @cached_property
    def grid(self):
        across = (np.arange(self.cells) + 0.5) * 2 / self.cells - 1
        return np.meshgrid(across, across, indexing="ij")

    @cached_property
    def aperture(self):
        v, u = self.grid
        radius, arms = np.hypot(v, u), np.minimum(abs(0.8 * u + 0.6 * v), abs(0.8 * v - 0.6 * u))
        return (radius <= 1) & (radius >= self.obscuration) & (arms >= self.spiders / 2)

    @cached_property
    def wavefront(self):
        rng = np.random.default_rng([self.seed, 1])
        radial = np.array([orders(index + 1)[0] for index in range(TERMS)])
        weights = rng.standard_normal(TERMS) * (radial > 1) / np.maximum(radial, 1) ** 2
        smooth = np.tensordot(weights / np.linalg.norm(weights), zernikes(TERMS, *self.grid), 1)
        f = np.hypot(*np.meshgrid(*[np.fft.fftfreq(self.cells, 1 / self.cells)] * 2))
        spectrum = np.fft.fft2(rng.standard_normal(f.shape)) * (f > 2) / (1 + f) ** (11 / 6)
        rough = np.fft.ifft2(spectrum).real
        return WAVELENGTH * (self.rms * smooth + self.roughness * rough / rough.std())

    @cached_property
    def zernikes(self):
        basis = zernikes(TERMS, *self.grid)[:, self.aperture]
        return np.linalg.lstsq(basis.T, self.wavefront[self.aperture])[0]

    @property
    def pixel_size(self):
        return WAVELENGTH / (2 * self.na * self.sampling)

    @property
    def distances(self):
        return (
            np.array(self.planes) * WAVELENGTH / (self.index - (self.index**2 - self.na**2) ** 0.5)
        )

    def operator(self, **stated):
        optics = self.distances, WAVELENGTH, self.pixel_size, self.na, self.index
        return PointSpread((self.size, self.size), *optics, **stated)

    def _amplitudes(self, cosine):
        v, u = self.grid
        plain = self.aperture * np.exp(-self.apodisation * (u * u + v * v))
        if not self.polarised:
            return plain[None] / np.linalg.norm(plain)
        angle, sine = np.arctan2(v, u), np.sqrt(1 - cosine**2)
        c, s = np.cos(angle), np.sin(angle)
        parts = [cosine * c * c + s * s, cosine * s * s + c * c, 2**0.5 * (cosine - 1) * s * c]
        parts = np.array([*parts, sine * c, sine * s]) * plain / np.sqrt(np.maximum(cosine, 0.1))
        return parts / np.linalg.norm(parts)

    @cached_property
    def clean(self):
        rng, (v, u), na = np.random.default_rng([self.seed, 2]), self.grid, self.na * self.na_error
        cosine = np.sqrt(np.maximum(1 - (na / self.index) ** 2 * (u * u + v * v), 0))
        fine, amplitudes = int(np.ceil(6 / self.sampling)), self._amplitudes(cosine)
        colours = 1 + self.bandwidth * np.linspace(-0.4, 0.4, 5) if self.bandwidth else [1]
        frames = np.zeros((len(self.planes), self.size, self.size))
        for k, z in enumerate(self.stretch * self.distances):
            path = self.wavefront + z * self.index * cosine
            if self.added is not None:
                path += WAVELENGTH * np.tensordot(
                    self.added[k], zernikes(len(self.added[k]), v, u), 1
                )
            centre = np.add(self.offset, rng.uniform(-self.wander, self.wander, 2)) + self.size // 2
            places = (np.arange(fine * self.size) + 0.5) / fine - 0.5 - centre[:, None]
            for colour in WAVELENGTH * np.array(colours):
                cycles = self.pixel_size * na / colour
                rows, columns = np.exp(-2j * np.pi * places[..., None] * cycles * u[0])
                fields = rows @ (amplitudes * np.exp(2j * np.pi * path / colour)) @ columns.T
                light = np.sum(abs(fields * 2 * cycles / self.cells) ** 2, axis=0) / len(colours)
                light = gaussian_filter(light, self.blur * fine)
                frames[k] += light.reshape(self.size, fine, self.size, fine).mean(axis=(1, 3))
        return self.photons * frames * rng.normal(1, self.flicker, (len(frames), 1, 1))

    @cached_property
    def frames(self):
        rng = np.random.default_rng([self.seed, 3])
        return rng.poisson(self.clean + self.background) + rng.normal(0, 2, self.clean.shape)

    def error(self, wavefront):
        """Return the rms error in waves, without piston and tilt, of a map over the same square."""
        size = len(wavefront)
        index = ((np.arange(self.cells) + 0.5) * size / self.cells - 0.5).clip(0, size - 1)
        places = np.meshgrid(index, index, indexing="ij")
        inner = binary_erosion(self.aperture, iterations=-(-2 * self.cells // size))
        misses = (map_coordinates(wavefront, places, order=1) - self.wavefront)[inner]
        plane = zernikes(3, *self.grid)[:, inner].T
        return np.std(misses - plane @ np.linalg.lstsq(plane, misses)[0]) / WAVELENGTH
