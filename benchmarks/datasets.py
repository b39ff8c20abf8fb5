"""Laboratory data, which are not part of this repository: see docs/benchmarks.md."""

import os
from pathlib import Path

import numpy as np

from phaseless.operators import CodedDiffraction

FOLDER = Path(os.environ.get("PHASELESS_DATA", Path(__file__).parents[2] / "shared" / "data"))


def diffuser(m):
    """Training A and y, then held-out A and y: every fifth row is held out."""
    with np.load(FOLDER / "tm_diffuser" / "data.npz") as data:
        A, y = np.exp(1j * data["input_phase_rad"][:-1]), data["intensity"][:-1]
    held = np.arange(len(A)) % 5 == 0
    return A[~held][:m], y[~held][:m], A[held], y[held]


def focus_stack():
    """The operator from a microscope's pupil to a window of its focus stack, and raw counts."""
    with np.load(FOLDER / "psf_focus_stack" / "data.npz") as data:
        f = np.fft.fftshift(np.fft.fftfreq(96, data["pixel_m"]))
        radius, wavelength = np.hypot(*np.meshgrid(f, f)), data["wavelength_m"]
        axial = np.sqrt(np.maximum((data["refractive_index"] / wavelength) ** 2 - radius**2, 0))
        masks = (radius <= data["na"] / wavelength) * np.exp(
            2j * np.pi * data["z_m"][:, None, None] * axial
        )
        return CodedDiffraction(masks, centered=True), data["intensity"][:, 80:176, 83:179]


def correlations(predicted, measured):
    """Of each column."""
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(predicted.T, measured.T, strict=True)])
