"""A ptychographic scan in the CXI format, version 1.6, and as PyNX and cdtools write it."""

from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.experiment.layouts.fields import Fields
from phaseless.experiment.settings import Settings

KINDS = "ptychography", "near-field-ptychography"
_SOURCE, _DETECTOR = "entry_1/instrument_1/source_1/", "entry_1/instrument_1/detector_1/"
_BEAM = "entry_1/instrument_1/beam_1/incident_"
_HARMLESS = 0x1000 | 0x10000  # flags of the mask: has signal, lies inside the support
_MOST_TILT = 0.1  # the sine of the detector's angle to the plane across the beam
_ON_AN_EDGE = 0.01  # pixels, within which single precision leaves a corner_position


def is_layout_of(file: Fields) -> bool:
    return file.label.lower().endswith(".cxi") or _DETECTOR in file.root


def frames(file: Fields) -> str:
    if (name := file.find("entry_1/data_1/data", _DETECTOR + "data")) is None:
        raise InputError(
            f"{file.label} has no entry_1/data_1/data. Name the frames: {file.label}:NAME."
        )
    return name


def settings(file: Fields) -> Settings:
    """Return what the file says. `data_white` is the beam without the sample, and no flat field."""
    basis, flags = _basis(file), file.read(_DETECTOR + "mask")
    pixel = None if basis is None else np.linalg.norm(basis, axis=0)
    directions = np.array([[0, -1], [-1, 0], [0, 0]]) if basis is None else basis / pixel
    if abs(directions[2]).max() > _MOST_TILT:
        raise InputError(f"The detector of {file.label} is tilted; only transmission is modelled.")
    corner, distance = _corner(file), file.one_length(_DETECTOR + "distance")
    instrument = {
        "kind": "ptychography",
        "positions": _positions(file, directions),
        "camera_pixel": pixel,
        "camera_distance": distance if distance is not None or corner is None else abs(corner[2:]),
    }
    data = {
        "bad_pixels": None if flags is None else _bad(flags),
        "dark": file.read(_DETECTOR + "data_dark", _DETECTOR + "dark"),
        "beam": _beam(corner, basis),
    }
    return {"instrument": instrument | _radiation(file), "data": data}


def _bad(flags: Array) -> Array:
    known = np.isfinite(flags)
    return np.where(known, np.where(known, flags, 0).astype(np.int64) & ~_HARMLESS != 0, np.nan)


def _radiation(file: Fields) -> Settings:
    if (wavelength := file.one_length(_SOURCE + "wavelength", _BEAM + "wavelength")) is not None:
        return {"wavelength": wavelength}
    if (name := file.find(_SOURCE + "energy", _BEAM + "energy")) is None:
        return {}
    energy = float(file.steady(file.read(name), 0, "energy"))
    # No photon has a microjoule, or 100 keV in a scan; a small number may be eV or keV.
    unit = file.unit(name) or ("J" if energy < 1e-6 else "eV" if energy > 100 else "")
    probe = file.word(_SOURCE + "probe").lower()
    particles = (
        "electrons" if "electron" in probe else "photons" * probe.startswith(("x", "photon"))
    )
    return {"wavelength": f"{energy!r} {unit} {particles}".strip()} if unit else {}


def _basis(file: Fields) -> Array | None:
    """Return the steps in x, y and z from a pixel to the next row, and to the next column."""
    basis = file.steady(file.length(_DETECTOR + "basis_vectors"), 2, "basis_vectors")
    if basis is None:
        x, y = (_DETECTOR + f"{axis}_pixel_size" for axis in "xy")
        width, height = file.one_length(x, y), file.one_length(y, x)
        if width is None:
            return None
        basis = -np.array([[0, width], [height, 0], [0, 0]])
    basis = basis.T if basis.shape == (2, 3) else basis
    if basis.shape != (3, 2) or not (np.linalg.norm(basis, axis=0) > 0).all():
        raise InputError(f"The basis_vectors of {file.label} are not two steps in x, y, z.")
    return basis


def _corner(file: Fields) -> Array | None:
    corner = file.steady(file.length(_DETECTOR + "corner_position"), 1, "corner_position")
    if corner is not None and corner.shape != (3,):
        raise InputError(f"The corner_position of {file.label} is not x, y, z.")
    return corner


def _beam(corner: Array | None, basis: Array | None) -> Any:
    """Return the row and the column at which the z axis meets the detector."""
    if corner is None or basis is None or not corner[:2].any():  # only its z was filled in
        return None
    steps = np.linalg.solve(basis[:2], -corner[:2])  # from the outer corner of the first pixel
    # Half the detector's width is written for a beam on pixel size // 2, which begins there.
    return np.where(abs(steps - steps.round()) < _ON_AN_EDGE, steps.round(), steps - 0.5)


def _positions(file: Fields, directions: Array) -> Array | None:
    """The file moves the sample, so the probe moves over it the other way."""
    places = "entry_1/data_1/", "entry_1/sample_1/geometry_1/", _DETECTOR
    if (moves := file.length(*(place + "translation" for place in places))) is None:
        return None
    if moves.ndim < 2 or 3 not in (moves.shape[0], moves.shape[-1]):
        raise InputError(f"The translation of {file.label} is not x, y, z for each frame.")
    return -np.moveaxis(moves, -1 if moves.shape[-1] == 3 else 0, -1).reshape(-1, 3) @ directions
