"""A pupil's aberrations from the bright-field frames alone.

The contrast of a weak object is linear in its spectrum at f and at −f. Those two numbers are
eliminated for each frequency, which leaves a misfit that depends on a few Zernike terms alone.
"""

from itertools import product

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.optics import fft, unit_phasors
from phaseless.instruments.zernike import zernikes

FIRST, LAST = 4, 11  # Noll's terms, from defocus to spherical aberration
_REACHES = 0.35, 0.7, 1.3  # pupil radii: a wrong term turns the phase least at low frequencies
_MOST_FRAMES, _MOST_FREQUENCIES = 25, 400  # which fix eight numbers well
_DEFOCUS, _ASTIGMATISM = np.arange(-6, 6.1), (-2, 0, 2)  # radians rms, to start from
_STARTS, _STEPS = 3, 12
_RIDGE = 0.05  # of a frame: where hardly any sees a frequency, it explains nothing


def spectra_of(contrast: Array) -> Array:
    """Return the spectra of some frames, which are tapered since they do not wrap around."""
    taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in contrast.shape[1:]))
    return fft((contrast * taper).astype(np.complex64))


class _Misfit:
    """The share of the contrast, out to some frequency, that no weak object explains."""

    def __init__(self, spectra: Array, places: Array, sources: Array, reach: float) -> None:
        radius = np.hypot(*places)
        wanted = np.flatnonzero((radius < reach) & (places[0] > 0))
        wanted = wanted[np.argsort(radius[wanted])[:: len(wanted) // _MOST_FREQUENCIES + 1]]
        power = abs2(spectra[:, wanted]).mean(axis=0)
        self.spectra = spectra[:, wanted] / np.sqrt(power + np.quantile(power, 0.2) + 1e-30)
        self.spectra /= np.linalg.norm(self.spectra) + 1e-30
        centres, signs = -sources.T[:, None, :, None], np.array([1, -1])[:, None, None]
        sides = centres + signs * places[:, None, None, wanted]
        turns = signs * (zernikes(LAST, *sides) - zernikes(LAST, *centres))[FIRST - 1 :]
        self.inside = np.hypot(*sides) < 1
        self.turns = (turns * self.inside).reshape(len(turns), -1).astype(np.float32)

    def __call__(self, weights: Array) -> tuple[float, Array]:
        angles = (weights.astype(np.float32) @ self.turns).reshape(self.inside.shape)
        sides = self.inside * unit_phasors(angles)
        own, shared = self.inside.sum(axis=1) + _RIDGE, np.sum(sides[0].conj() * sides[1], axis=0)
        seen = np.sum(sides.conj() * self.spectra, axis=1)
        parts = own[::-1] * seen - np.array([shared, shared.conj()]) * seen[::-1]
        parts = (parts / (own[0] * own[1] - abs2(shared))).astype(np.complex64)
        sides *= parts[:, None]
        left = self.spectra - sides.sum(axis=0)
        gradient = 2 * self.turns @ (left.conj() * sides).imag.ravel()
        return 1 - float(np.vdot(parts, seen).real), gradient.astype(float)


def aberrations(
    contrast: Array, sources: Array, grid: list[Array], stated: Array
) -> tuple[Array, float]:
    """Return the weights of terms `FIRST` to `LAST`, and the share of the misfit that they remove.

    `sources` are the frames' LEDs and `grid` their uncentred frequencies, both in pupil radii.
    That share is set against the `stated` weights.
    """
    from scipy.optimize import minimize

    every = slice(None, None, len(sources) // _MOST_FRAMES + 1)
    spectra = spectra_of(contrast[every]).reshape(len(sources[every]), -1)
    places = np.reshape(np.broadcast_arrays(*grid), (2, -1))
    rough = np.array([*product(_DEFOCUS, _ASTIGMATISM, _ASTIGMATISM)])
    starts = [stated, *np.pad(rough, ((0, 0), (0, len(stated) - 3)))]
    for reach, kept in zip(_REACHES, (_STARTS, _STARTS, 1), strict=True):
        if not (np.hypot(*places)[places[0] > 0] < reach).any():
            continue
        misfit = _Misfit(spectra, places, sources[every], reach)
        best = sorted(starts, key=lambda weights: misfit(weights)[0])[:kept]
        options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": _STEPS}}
        starts = [stated, *(minimize(misfit, weights, **options).x for weights in best)]
        found = min(starts, key=lambda weights: misfit(weights)[0])
        gain = 1 - misfit(found)[0] / misfit(stated)[0]
    return (found, gain) if len(starts) <= _STARTS + 1 else (stated, 0)
