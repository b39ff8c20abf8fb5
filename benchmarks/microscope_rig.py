"""Simulated microscopes that share no code with the operators. The slide outsizes the frames."""

import numpy as np
from scipy import fft, ndimage

from phaseless.instruments.registration import registered

WAVELENGTH = 0.5  # lengths are in micrometres


def slide(size, grain, rng):
    """Return a flat slide on which a third is covered by grains of two kinds."""
    grains = [ndimage.gaussian_filter(rng.standard_normal((size, size)), grain) for _ in range(2)]
    thick, dyed = (ndimage.gaussian_filter(1.0 * (g > g.std()), 0.8) for g in grains)
    return np.exp(0.9j * thick - 0.1 * thick - 0.4 * dyed + 0.3j * dyed)


class Leds:
    """7 × 7 LEDs over a lens whose flaws are `flaws` radians rms. `offset` is in LED pitches."""

    def __init__(self, n=32, offset=0, degrees=0, flaws=0, flicker=0, photons=2e4, seed=0):
        rng, pixel, na, wide = np.random.default_rng(seed), 1.5, 0.11, 3 * 2 * n
        grid = (np.indices((7, 7)).reshape(2, -1).T - 3) @ [1j, 1]
        places = grid * np.exp(1j * np.radians(degrees)) + offset * np.exp(7j * rng.random())
        stated, true = (p / np.hypot(abs(p), 21) for p in (grid, places))
        whole, f = slide(wide, 4, rng), fft.fftfreq(wide, pixel / 3) * WAVELENGTH / na
        rho = f + 1j * f[:, None]
        terms = [
            2 * abs(rho) ** 2,
            (rho**2).real,
            (rho**2).imag,
            (3 * abs(rho) ** 2 - 2) * rho.real,
        ]
        phase = np.tensordot(rng.standard_normal(4), terms, 1)
        lens = (abs(rho) <= 1) * np.exp(1j * flaws * phase / phase[abs(rho) <= 1].std())
        fade = np.clip(np.minimum(np.arange(wide), np.arange(wide)[::-1]) / (0.8 * n), 0, 1)
        r, under = np.arange(wide) * pixel / 3 / WAVELENGTH, slice(3 * n // 2, -3 * n // 2)
        self.gains, frames = 1 + flicker * rng.standard_normal(49), []
        for sine, gain in zip(true, self.gains, strict=True):
            waves = (
                np.sin(np.pi / 2 * fade) ** 2 * np.exp(-2j * np.pi * s * r)
                for s in (sine.imag, sine.real)
            )
            field = fft.ifft2(lens * fft.fft2(whole * np.outer(*waves)))[under, under]
            frames.append(photons * gain * abs(field[::3, ::3]) ** 2)
        self.y, self.x = rng.poisson(frames), whole[under, under]
        self.sines = np.column_stack([true.imag, true.real])
        self.stated = (n, n), np.column_stack([stated.imag, stated.real]), WAVELENGTH, pixel, na


class Holograms:
    """The true distances are the stated ones times `stretch`, and frames `drift` in pixels."""

    def __init__(
        self, n=96, distances=(90, 120, 165, 230), stretch=1, drift=0, photons=5e3, seed=0
    ):
        rng, pixel = np.random.default_rng(seed), 1.5
        whole, f, under = slide(2 * n, 2.5, rng), fft.fftfreq(2 * n), slice(n // 2, -n // 2)
        fresnel = -np.pi * WAVELENGTH * (f**2 + f[:, None] ** 2) / pixel**2
        self.distances = np.multiply(distances, stretch)
        self.shifts = drift * rng.standard_normal((len(distances), 2))
        fields = [
            fft.ifft2(
                fft.fft2(whole) * np.exp(1j * z * fresnel - 2j * np.pi * (r * f[:, None] + c * f))
            )
            for z, (r, c) in zip(self.distances, self.shifts, strict=True)
        ]
        self.y = rng.poisson(photons * abs(np.array(fields)[:, under, under]) ** 2)
        self.x, self.stated = whole[under, under], ((n, n), distances, WAVELENGTH, pixel)


def contrast_error(found, truth):
    """Return the error away from the edges, over that of a blank. A shift and a ramp are free."""
    from scipy.signal import resample

    for axis, size in enumerate(truth.shape):
        found = resample(found, size, axis=axis)
    edge = len(truth) // 8
    inner = np.pad(np.ones(np.subtract(truth.shape, 2 * edge), bool), edge)
    miss = (registered(found, truth, inner * 1.0, ramps_too=True) - truth)[inner]
    return np.linalg.norm(miss) / np.linalg.norm(truth[inner] - truth[inner].mean())
