"""A fibre calibrated with m = 8n patterns of 0 and 1, at 1,000 photons a pixel, on 32 × 32 pixels.

A grain is the full width at half maximum of the intensity's correlation. The share counts the
pixels that have the commoner conjugation. A focus with mirrors is a multiple of that pixel's mean
intensity, and the best one is made from the true matrix.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from phaseless import TransmissionMatrix, relative_error, solve

COLUMNS = ("speckle", "converged", "share one conjugation", "said to", "focus", "best focus")


def rows(options):
    for inputs in (16, 64):
        for grain in (1, 1.5, 2, 4):
            yield f"{inputs} inputs, grains of {grain} pixels", partial(calibrated, inputs, grain)


def speckles(inputs, side, grain, rng):
    """Return a matrix (side, side, inputs): a round pupil's far field, cut from a wider one."""
    fine = 2
    size = 2 * fine * side
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size, 1 / fine)] * 2))
    pupil = rng.standard_normal((inputs, size, size, 2)) @ [1, 1j] * (frequency < 0.514 / grain)
    fields = np.fft.fft2(pupil)[:, : fine * side : fine, : fine * side : fine]
    return np.moveaxis(fields, 0, -1) / fields.std()


def agreeing(found, true):
    """Return the share of the pixels that have the commoner conjugation."""
    plain, other = (relative_error(rows, true, axis=-1) for rows in (found, found.conj()))
    return max(np.mean(plain < other), np.mean(other < plain))


def calibrated(inputs, grain):
    rng = np.random.default_rng(0)
    true, patterns = speckles(inputs, 32, grain, rng), rng.random((8 * inputs, inputs)) < 0.5
    true *= np.sqrt(2000 / inputs)
    found = TransmissionMatrix.of(solve(patterns, rng.poisson(abs(np.inner(patterns, true)) ** 2)))
    exact = replace(found, matrix=true)
    pixels = [(k, k) for k in range(32) if found.usable[k, k]]
    gains = (
        [abs(true[p] @ T.focus(p)) ** 2 / np.sum(abs(true[p]) ** 2 / 2) for p in pixels]
        for T in (found, exact)
    )
    shares = found.usable.mean(), agreeing(found.matrix, true), np.mean(found.groups == 0)
    return *(f"{share:.1%}" for share in shares), *(f"{np.mean(gain):.1f}" for gain in gains)
