"""A simulated scan of 100 frames, written apart from the operator."""

import numpy as np
from scipy.ndimage import gaussian_filter

N, WAVELENGTH = 32, 0.5
ROWS, COLUMNS = np.meshgrid(*[np.fft.fftfreq(N)] * 2, indexing="ij")
RADIUS = np.hypot(ROWS, COLUMNS)


def focused(defocus=60, tilt=0):
    spectrum = np.exp(-((RADIUS / 0.22) ** 6) - 1j * np.pi * WAVELENGTH * defocus * RADIUS**2)
    return np.fft.fftshift(np.fft.ifft2(spectrum * (ROWS if tilt else 1)))


def turned(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, s], [-s, c]])


class Rig:
    def __init__(self, probes=None, jitter=0, phase=0.5, loss=0.2, slices=1, way=None, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.planned = 3 * (np.indices((10, 10)).reshape(2, -1).T + rng.random((100, 2)) / 2)
        places = self.planned + jitter * rng.standard_normal((100, 2))
        self.places = places - places.min(axis=0)
        shape = tuple(np.rint(np.ptp(self.planned, axis=0)).astype(int) + N)
        relief = gaussian_filter(rng.standard_normal((slices, *np.add(shape, 8))), (0, 1.5, 1.5))
        wide = np.exp((1j - loss) * phase * (relief - relief.min()) / relief.std())
        self.x = wide[:, : shape[0], : shape[1]].squeeze()
        self.probes, self.way = probes or (lambda time: [focused()]), way
        self.clean = np.array([self.frame(wide, k) for k in range(100)])

    def frame(self, wide, k):
        top, left = np.rint(self.places[k])
        rest = self.places[k] - (top, left)
        move = np.exp(-2j * np.pi * (rest[0] * ROWS + rest[1] * COLUMNS))
        waves = np.fft.ifft2(np.fft.fft2(self.probes(k / 49.5 - 1)) * move)
        for depth, layer in enumerate(wide[:, int(top) :, int(left) :][:, :N, :N]):
            waves = layer * (propagated(waves, 60) if depth else waves)
        if self.way:
            return np.sum(
                abs(np.fft.ifft2(np.fft.fft2(propagated(waves, self.way)) / move)) ** 2, 0
            )
        return np.fft.fftshift(np.sum(abs(np.fft.fft2(waves)) ** 2, axis=0))

    def counts(self, photons=1e6, gains=1, glow=0):
        scale = photons / self.clean[0].sum()
        return self.rng.poisson(scale * self.clean * gains + glow)


def propagated(waves, way):
    axial = np.sqrt(WAVELENGTH**-2 - RADIUS**2) - 1 / WAVELENGTH
    return np.fft.ifft2(np.fft.fft2(waves) * np.exp(2j * np.pi * way * axial))


def error(result, x):
    """After a rotation, x may be a pixel larger or smaller than the truth."""
    truth = np.pad(x, (0, 4), mode="edge")[: result.x.shape[0], : result.x.shape[1]]
    return result.error(truth)


def two_modes(time):
    return [focused(), 4 * focused(tilt=True)]
