"""The settings that a CXI file holds for a ptychographic scan."""

from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.experiment import units
from phaseless.experiment.settings import Settings, located
from phaseless.io.read import Contents

_SOURCE, _DETECTOR = "entry_1/instrument_1/source_1/", "entry_1/instrument_1/detector_1/"
_HARMLESS = 0x1000 | 0x10000  # flags of the mask: has signal, lies inside the support


def settings(source: str) -> Settings:
    """What the file lacks is left for the experiment file or the flags to give."""
    file = _File(source)
    frames = file.find("entry_1/data_1/data", _DETECTOR + "data")
    if frames is None:
        raise InputError(f"{source} has no entry_1/data_1/data. Name the frames: {source}:NAME.")
    basis, flags = file.basis(), file.read(_DETECTOR + "mask")
    pixel = None if basis is None else np.linalg.norm(basis, axis=0)
    directions = np.array([[0, -1], [-1, 0], [0, 0]]) if basis is None else basis / pixel
    if abs(directions[2]).max() > 0.1:
        raise InputError(f"The detector of {source} is tilted; only transmission is modelled.")
    instrument = {
        "kind": "ptychography",
        "positions": file.positions(directions),
        "wavelength": file.wavelength(),
        "camera_pixel": pixel,
        "camera_distance": file.distance(),
    }
    data = {
        "y": f"{located(source)}:{frames}",
        "bad_pixels": None if flags is None else flags.astype(np.int64) & ~_HARMLESS != 0,
        "dark": file.read(_DETECTOR + "data_dark"),
        "flat": file.read(_DETECTOR + "data_white"),
    }
    return {"instrument": instrument, "data": data}


class _File:
    def __init__(self, source: str) -> None:
        self.contents = Contents.of(located(source))

    def find(self, *names: str) -> str | None:
        return next((name for name in names if name in self.contents.entries), None)

    def read(self, name: str | None) -> Any:
        found = name and self.find(name)
        return Contents(self.contents.label, self.contents.entries, found).pick() if found else None

    def length(self, *names: str) -> Any:
        """CXI is in SI units, unless an attribute says otherwise."""
        if (name := self.find(*names)) is None:
            return None
        unit = self.contents.entries[name].unit or "m"
        size = units.quantity(f"1 {unit}", "length", f"The unit of {name}")
        return np.asarray(np.squeeze(self.read(name)).astype(float) * size)

    def wavelength(self) -> Any:
        if (wavelength := self.length(_SOURCE + "wavelength")) is not None:
            return wavelength
        if (energy := self.read(name := _SOURCE + "energy")) is None:
            return None
        energy, unit = float(np.mean(energy)), self.contents.entries[name].unit
        # No photon has a microjoule, or 100 keV in a scan; a small number may be eV or keV.
        unit = unit or ("J" if energy < 1e-6 else "eV" if energy > 100 else "")
        if not unit:
            return None
        return np.asarray(units.quantity(f"{energy!r} {unit}", "wavelength", name))

    def basis(self) -> Array | None:
        """The steps in x, y and z from a pixel to the next row, and to the next column."""
        basis = self.length(_DETECTOR + "basis_vectors")
        if basis is None:
            x, y = (_DETECTOR + f"{axis}_pixel_size" for axis in "xy")
            width, height = self.length(x, y), self.length(y, x)
            if width is None:
                return None
            basis = -np.array([[0, width.mean()], [height.mean(), 0], [0, 0]])
        basis = basis.T if basis.shape == (2, 3) else basis
        if basis.shape != (3, 2) or not (np.linalg.norm(basis, axis=0) > 0).all():
            raise InputError(
                f"The basis_vectors of {self.contents.label} are not two steps in x, y, z."
            )
        return basis

    def distance(self) -> Any:
        distance, corner = (self.length(_DETECTOR + key) for key in ("distance", "corner_position"))
        return (
            np.asarray(abs(corner.flat[-1]))
            if distance is None and corner is not None
            else distance
        )

    def positions(self, directions: Array) -> Array | None:
        """The file moves the sample, so the probe moves over it the other way."""
        places = ("entry_1/data_1/", "entry_1/sample_1/geometry_1/", _DETECTOR)
        moves = self.length(*(place + "translation" for place in places))
        if moves is None:
            return None
        if moves.ndim != 2 or 3 not in moves.shape:
            raise InputError(
                f"The translation of {self.contents.label} is not x, y, z for each frame."
            )
        return -(moves if moves.shape[1] == 3 else moves.T) @ directions
