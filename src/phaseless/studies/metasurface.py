"""Microwave imaging from intensities, after Fromenteze, Liu, Boyarsky, Gollub and Smith (2016)."""

import numpy as np

from phaseless import simulate
from phaseless.arrays import Array
from phaseless.data.alignment import relative_error
from phaseless.diagnostics.bounds import cramer_rao
from phaseless.operators import Metasurface
from phaseless.solve import solve
from phaseless.studies.evidence import Evidence, Scale

SNR = 30  # dB, of the intensities


def rig(rng: np.random.Generator) -> tuple[Metasurface, Array]:
    """A 50 cm aperture in the K band, and a ring, a cross and a bar at three depths before it."""
    across, depths = np.linspace(-0.06, 0.06, 9), (0.45, 0.5, 0.55)
    A = Metasurface.random(np.linspace(18e9, 26e9, 101), (across, across, depths), 0.5, 4, rng)
    rows, columns = np.mgrid[-4:5, -4:5]
    ring = abs(np.hypot(rows, columns) - 3) < 0.6
    scene = np.stack([ring, rows * columns == 0, abs(rows - columns) < 2], axis=-1)
    return A, scene * np.exp(2j * np.pi * rng.random(scene.shape))


def metasurface(scale: Scale, rng: np.random.Generator) -> Evidence:
    """A 3-D scene through a frequency-diverse aperture, from intensities at 30 dB"""
    A, x = rig(rng)
    field, inverse = A @ x, np.linalg.pinv(A.to_matrix())
    spread = np.sqrt(np.mean(abs(field) ** 4)) * 10 ** (-SNR / 20)
    errors = []
    for _ in range(scale.signals):
        y = simulate.measure(A, x, read_noise=spread, rng=rng)
        found = solve(A, y, progress=False).x
        told = (inverse @ (np.sqrt(np.maximum(y, 0)) * np.sign(field)).ravel()).reshape(x.shape)
        errors.append((relative_error(found, x), relative_error(told, x)))
    ours, linear = 10 * np.log10(np.mean(np.array(errors) ** 2, axis=0))
    bound = 20 * np.log10(cramer_rao(A, x, read_noise=spread).relative_error)
    rows = [
        ("relative MSE from intensities (dB)", "", ours),
        ("its Cramér–Rao bound (dB)", "", bound),
        ("least squares with the phases known (dB)", "", linear),
    ]
    scenes = {
        "The scene, at three depths": x,
        "From intensities": found,
        "With the phases known": told,
    }
    slices = {name: np.hstack(list(np.moveaxis(abs(z), -1, 0))) for name, z in scenes.items()}
    return Evidence(rows, pictures=slices)
