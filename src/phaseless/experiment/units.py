"""Quantities such as "532 nm", as numbers in metres, radians and hertz."""

import re
from math import isfinite, pi

from phaseless.errors import InputError

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0}
_LENGTH = {f"{prefix}m": size for prefix, size in _PREFIXES.items()}
_LENGTH |= {"Å": 1e-10, "\u212b": 1e-10, "angstrom": 1e-10, "micron": 1e-6, "microns": 1e-6}
_ANGLE = {"rad": 1.0, "radians": 1.0, "mrad": 1e-3, "turn": 2 * pi}
_ANGLE |= dict.fromkeys(("deg", "degrees", "°"), pi / 180)
_FREQUENCY = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12}
UNITS = {"length": _LENGTH, "wavelength": _LENGTH, "angle": _ANGLE, "frequency": _FREQUENCY}

_LIGHT, _PLANCK, _CHARGE = 299_792_458, 6.62607015e-34, 1.602176634e-19
# The wavelength of a photon that has one of each unit.
PHOTONS = {unit: _LIGHT / size for unit, size in _FREQUENCY.items()} | {
    unit: _PLANCK * _LIGHT / size
    for unit, size in {"J": 1, "eV": _CHARGE, "keV": 1e3 * _CHARGE}.items()
}
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\s\d./:*]*)\s*")


def is_quantity(text: str) -> bool:
    """Whether it is a number and a word, as against the name of a file."""
    return bool(_QUANTITY.fullmatch(text.replace("−", "-")))


def quantity(text: str, dimension: str, key: str) -> float:
    """A wavelength may also be given as a photon's energy or frequency."""
    units = UNITS[dimension]
    if match := _QUANTITY.fullmatch(text.replace("−", "-")):
        digits, unit = match.groups()
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits):
            raise InputError(f"{key} is {text!r}: leave the comma out, or make it a point.")
        number = float(digits.replace(",", "."))
        if isfinite(number) and (unit in units or not (unit or number)):
            return number * units.get(unit, 0)
        if dimension == "wavelength" and unit in PHOTONS and number > 0:
            return PHOTONS[unit] / number
    names = [*units, *PHOTONS] if dimension == "wavelength" else units
    raise InputError(
        f"{key} is {text!r}, but must be a number with one of the units {' '.join(names)}."
    )
