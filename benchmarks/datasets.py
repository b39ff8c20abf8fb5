"""Laboratory data, which are not part of this repository: see docs/benchmarks.md."""

import os
from pathlib import Path

import numpy as np

from phaseless.operators import (
    CodedDiffraction,
    FourierPtychography,
    Multiplane,
    PointSpread,
    Ptychography,
)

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


def bead(frames=slice(None)):
    """The same window of the focus stack, with a `PointSpread`."""
    with np.load(FOLDER / "psf_focus_stack" / "data.npz") as data:
        optics = (data[name] for name in ("wavelength_m", "pixel_m", "na", "refractive_index"))
        A = PointSpread((96, 96), data["z_m"][frames], *optics)
        return A, data["intensity"][frames, 80:176, 83:179]


def correlations(predicted, measured):
    """Of each column."""
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(predicted.T, measured.T, strict=True)])


def cell():
    """The operator, the frames within 200 µm over the empty beam, and the frames to hold out."""
    with np.load(FOLDER / "multiplane_cell" / "data.npz") as data:
        near = abs(data["z_m"]) <= 200.001e-6
        y = data["intensity"][near] / data["reference"]
        geometry = data["z_m"][near], data["wavelength_m"], data["pixel_m"], data["na"]
    y /= y.mean(axis=(1, 2), keepdims=True)
    return Multiplane(y.shape[1:], *geometry), y, np.arange(len(y)) % 6 == 2


def blood(in_focus=False):
    """The same for amplitudes; `in_focus` withholds the known defocus."""
    with np.load(FOLDER / "fpm_blood" / "data.npz") as data:
        y, geometry = data["amplitude"], [data[k] for k in ("wavelength_m", "pixel_m", "na")]
        defocus = 0 if in_focus else data["defocus_m"]
        A = FourierPtychography(y.shape[1:], data["illum_na_yx"], *geometry, defocus=defocus)
    return A, y, np.arange(len(y)) % 7 == 3


def star(probe_known=True):
    """The same for counts, with NaN at the bad pixels."""
    folder = FOLDER / "ptycho_nearfield_xray"
    with np.load(folder / "data.npz") as data, np.load(folder / "probe_estimate.npz") as known:
        y, pixel = np.where(data["bad_pixel"], np.nan, data["intensity"]), known["pixel_m"]
        probe, places = known["probe"] if probe_known else None, known["position_yx_px"] * pixel
        A = Ptychography(
            y.shape[1:], places, pixel, probe, known["distance_m"], data["wavelength_m"]
        )
        return A, y, np.isin(np.arange(len(y)), known["test_index"])


def far_star():
    """The same for a far-field scan, whose frames are in FFT order and whose probe is unknown."""
    with np.load(FOLDER / "ptycho_farfield_xray" / "data.npz") as data:
        y = data["intensity"]
        return Ptychography(y.shape[1:], data["position_yx_px"]), y, np.arange(len(y)) % 7 == 3
