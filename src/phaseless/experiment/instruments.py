"""The kinds of instrument. The keys of [instrument] are the parameters of each kind's function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless import operators
from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError, choose
from phaseless.experiment.units import UNITS, symbol
from phaseless.instruments.optics import finite, frame_shape, positive
from phaseless.instruments.parallax import turn


@dataclass(frozen=True)
class Kind:
    build: Callable[..., Any]
    """If it takes a `shape`, that comes from the frames."""
    per_frame: str | None = None
    """The parameter that has an entry for each frame."""
    camera_pixel: str | None = None
    """The parameter that binning enlarges."""


def matrix(A: Any, phases: str | float | None = None) -> Any:
    """A stack of patterns gives a row each."""
    A = from_phases(A, phases)
    return A.reshape(len(A), -1) if isinstance(A, np.ndarray) and A.ndim > 2 else A


def coded_diffraction(
    masks: ArrayLike, centered: bool = False, phases: str | float | None = None
) -> operators.Operator:
    return operators.CodedDiffraction(from_phases(masks, phases), centered)


def from_phases(A: Any, phases: str | float | None = None) -> Any:
    """`phases` is the unit of an angle, or the grey level of a whole turn."""
    if phases is None:
        return A
    angles = numeric(A, "An array of phases")
    if angles.dtype.kind == "c":
        raise InputError("The array is complex, so it holds values, not phases: leave phases out.")
    if isinstance(phases, str) and not phases.isdecimal():
        return np.exp(1j * choose("unit of phases", symbol(phases), UNITS["angle"]) * angles)
    positive(phases=float(phases))
    return np.exp(2j * np.pi / float(phases) * angles)


def far_field_scan(
    shape: Shape,
    positions: ArrayLike,
    wavelength: float,
    camera_pixel: ArrayLike,
    camera_distance: float,
    probe: ArrayLike | None = None,
    modes: int | str = "auto",
    beam: ArrayLike | None = None,
    defocus: float | None = None,
    slices: ArrayLike | None = None,
) -> operators.Operator:
    positive(wavelength=wavelength, camera_distance=camera_distance)
    pixel = wavelength * camera_distance / (_pair(camera_pixel) * frame_shape(shape))
    optics = {"wavelength": wavelength, "defocus": defocus, "slices": slices}
    return _scan(shape, positions, pixel, probe=probe, modes=modes, beam=beam, **optics)


def electron_scan(
    shape: Shape,
    scan: ArrayLike,
    wavelength: float,
    angle: ArrayLike,
    step: ArrayLike,
    semi_angle: float | None = None,
    defocus: float | None = None,
    rotation: float = 0,
    modes: int | str = "auto",
    slices: ArrayLike | None = None,
    beam: ArrayLike | None = None,
) -> operators.Operator:
    """`scan` holds each frame's (row, column) in the raster, and `angle` is that of a pixel."""
    positions = np.asarray(scan) * _pair(step, "step") @ turn(rotation)
    optics = {"wavelength": wavelength, "defocus": defocus, "semi_angle": semi_angle}
    pixel = wavelength / (_pair(angle, "angle") * frame_shape(shape))
    return _scan(shape, positions, pixel, modes=modes, beam=beam, slices=slices, **optics)


def raster(shape: Any) -> Array:
    """Return the (row, column) of each point of a scan of this shape, row by row."""
    if np.shape(shape) != (2,) or prod(sizes := frame_shape(np.ravel(shape).tolist())) > 1 << 26:
        raise InputError(f"scan is {shape}, but must be the scan's rows and columns, as [64, 64].")
    return np.indices(sizes).reshape(2, -1).T


def near_field_scan(
    shape: Shape,
    positions: ArrayLike,
    wavelength: float,
    camera_pixel: ArrayLike,
    camera_distance: float,
    focus_distance: float | None = None,
    probe: ArrayLike | None = None,
    modes: int | str = "auto",
) -> operators.Operator:
    """A cone from a focus acts as a parallel beam with smaller pixels and a shorter way."""
    positive(camera_distance=camera_distance, focus_distance=focus_distance or 1)
    magnification = 1 + camera_distance / focus_distance if focus_distance else 1
    pixel, distance = _pair(camera_pixel) / magnification, camera_distance / magnification
    if not np.isclose(pixel[0], pixel[1], rtol=1e-3, atol=0):
        raise InputError("In the near field, the camera's pixels must be square.")
    optics = {"distance": distance, "wavelength": wavelength}
    return _scan(shape, positions, pixel, probe=probe, modes=modes, **optics)


def _pair(value: ArrayLike, name: str = "camera_pixel") -> Array:
    sides = finite(numeric(value, name).ravel(), name, (None,)).real
    if len(sides) > 2 or sides.min() <= 0:
        raise InputError(f"{name} must be one positive value, or a (row, column) pair of them.")
    return np.resize(sides, 2)


def _scan(shape: Shape, positions: ArrayLike, pixel: Array, **optics: Any) -> operators.Operator:
    """The operator knows square pixels only, so the rows are stretched to make them so."""
    if np.shape(positions)[1:] == (3,):
        raise InputError(
            "positions has three columns. Choose those along the camera's rows and columns: "
            'for x, y and z, usually positions = { file = "...", columns = [1, 0] }.'
        )
    stretched = finite(positions, "positions", (None, 2)).real * (pixel[1] / pixel)
    return operators.Ptychography(shape, stretched, pixel[1], **optics)


def bragg(
    shape: Shape,
    wavelength: float,
    camera_pixel: ArrayLike,
    camera_distance: float,
    horizontal_angle: float,
    vertical_angle: float,
    rocking_step: float,
    rocking_axis: str = "y+",
    camera_axes: Sequence[str] = ("y-", "x+"),
) -> operators.Operator:
    """Return the instrument for whole frames, with the grain in nanometres."""
    camera, angles = (camera_pixel, camera_distance), (horizontal_angle, vertical_angle)
    return operators.RockingCurve(
        shape, 1e9 * wavelength, *camera, *angles, rocking_step, rocking_axis, camera_axes
    )


def window(name: str, size: int) -> Array:
    from scipy.signal import get_window

    try:
        return get_window(name, size)
    except (ValueError, MemoryError) as error:
        raise InputError(f"SciPy has no window {name!r} of size {size}: {error}") from error


KINDS = {
    "matrix": Kind(matrix, "A"),
    "coded-diffraction": Kind(coded_diffraction, "masks"),
    "convolution": Kind(operators.Convolution, "kernels"),
    "multiplane": Kind(operators.Multiplane, "distances", "pixel_size"),
    "point-spread": Kind(operators.PointSpread, "distances", "pixel_size"),
    "fourier-ptychography": Kind(operators.FourierPtychography, "illumination", "pixel_size"),
    "ptychography": Kind(far_field_scan, "positions", "camera_pixel"),
    "near-field-ptychography": Kind(near_field_scan, "positions", "camera_pixel"),
    "4d-stem": Kind(electron_scan, "scan", "angle"),
    "oversampled-fourier": Kind(operators.OversampledFourier),
    "bragg": Kind(bragg, camera_pixel="camera_pixel"),
    "short-time-fourier": Kind(operators.ShortTimeFourier),
    "metasurface": Kind(operators.Metasurface.from_apertures),
    "metasurface-fields": Kind(operators.Metasurface),
}
# Arrays that may be computed from a table, which is known by the function's first parameter.
RECIPES: dict[str, Callable[..., Array]] = {
    "illumination": operators.FourierPtychography.led_illumination,
    "window": window,
}
