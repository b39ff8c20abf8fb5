"""Quantities such as "532 nm", as numbers in metres, radians, hertz and volts."""

import re
import warnings
from math import isfinite, pi
from typing import Any

import numpy as np

from phaseless.errors import InputError

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0}
_LENGTH = {f"{prefix}m": size for prefix, size in _PREFIXES.items()}
_LENGTH |= {"Å": 1e-10, "\u212b": 1e-10}
_ANGLE = {"rad": 1.0, "mrad": 1e-3, "turn": 2 * pi, "deg": pi / 180, "°": pi / 180}
_FREQUENCY = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12}
_LIGHT, _PLANCK, _CHARGE, _ELECTRON = 299_792_458, 6.62607015e-34, 1.602176634e-19, 9.1093837139e-31
_ENERGY = {"J": 1 / _CHARGE, "eV": 1.0, "keV": 1e3, "MeV": 1e6}  # in electronvolts
_VOLTAGE = {"V": 1.0, "kV": 1e3, "MV": 1e6} | _ENERGY
UNITS = {
    "length": _LENGTH,
    "wavelength": _LENGTH | _FREQUENCY | _ENERGY,
    "angle": _ANGLE,
    "frequency": _FREQUENCY,
    "voltage": _VOLTAGE,
}
_WORDS = {"pico": "p", "nano": "n", "micro": "u", "milli": "m", "centi": "c", "": ""}
_SPELT_OUT = {
    f"{word}met{end}": f"{sign}m" for word, sign in _WORDS.items() for end in ("re", "er")
}
_SPELT_OUT |= {"angstrom": "Å", "micron": "um", "radian": "rad", "degree": "deg", "joule": "J"}
_SPELT_OUT |= {"volt": "V", "electronvolt": "eV", "ev": "eV", "kev": "keV", "kv": "kV"}

# In electronvolts. Scanning electron microscopes begin at the first, and most X-ray work ends
# before the second.
_MAY_BE_ELECTRONS, _LIKELY_ELECTRONS = 15e3, 30e3
_QUANTITY = re.compile(
    r"\s*([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\s\d./:*]*)"
    r"(?: +(photon|electron)s?)?\s*"
)


def symbol(unit: str) -> str:
    """Return the symbol of a unit that may be spelt out, as "meters" or "Joule" are."""
    return _SPELT_OUT.get(unit.lower().removesuffix("s"), unit)


def is_quantity(text: str) -> bool:
    """Tell a number with a unit from the name of a file."""
    return bool(_QUANTITY.fullmatch(text.replace("−", "-")))


def quantity(text: str, dimension: str, key: str, times: Any = 1) -> Any:
    """Convert `times` a quantity. A wavelength may be given as a frequency or as an energy."""
    units = UNITS[dimension]
    if match := _QUANTITY.fullmatch(text.replace("−", "-")):
        digits, unit, particle = match[1], symbol(match[2]), match[3]
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits):
            raise InputError(f"{key} is {text!r}: leave the comma out, or make it a point.")
        number = float(digits.replace(",", "."))
        if isfinite(number) and (unit in units or not (unit or number)):
            value = times * number * units.get(unit, 0)
            if dimension != "wavelength" or unit in _LENGTH:
                return value
            if np.all(value > 0):
                return _LIGHT / value if unit in _FREQUENCY else _wavelength(value, particle)
    electrons = " For electrons, give voltage." * (dimension == "wavelength")
    raise InputError(
        f"{key} is {text!r}, but must be a number with one of the units {' '.join(units)}."
        + electrons
    )


def electron_wavelength(voltage: Any) -> Any:
    """Return the relativistic wavelength of electrons that a voltage has accelerated."""
    energy = _CHARGE * voltage
    return _PLANCK / (2 * _ELECTRON * energy + (energy / _LIGHT) ** 2) ** 0.5


def _wavelength(energy: Any, particle: str | None) -> Any:
    """At 200 keV, a photon's wavelength is 2.5 times an electron's, and so would the pixel be."""
    if particle == "electron":
        return electron_wavelength(energy)
    if particle is None and (most := np.max(energy)) >= _MAY_BE_ELECTRONS:
        kev = f"{most / 1e3:.6g}"
        choice = f'Give voltage = "{kev} kV" for electrons, or wavelength = "{kev} keV photons".'
        if round(most) >= _LIKELY_ELECTRONS:
            raise InputError(f"An energy of {kev} keV may be of photons or of electrons. {choice}")
        warnings.warn(f"The energy of {kev} keV is taken for photons. {choice}", stacklevel=2)
    return _PLANCK * _LIGHT / (_CHARGE * energy)
