"""FITS pictures and cubes, read by astropy, with their scaling applied."""

import warnings
from pathlib import Path

import numpy as np

from phaseless.errors import extra
from phaseless.io.entry import Entries, Entry, Request, check_room


def entries(path: Path, request: Request) -> Entries:
    fits, found = extra("astropy.io.fits", "fits"), {}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        for index, unit in enumerate(fits.open(file, memmap=False)):
            if unit.is_image and unit.shape:
                check_room(unit.shape, f"u{abs(unit.header['BITPIX']) // 8}")
                pixels = unit.data.astype(unit.data.dtype.newbyteorder("="))
                # astropy makes NaN of blank pixels, but for unsigned integers.
                if pixels.dtype.kind == "u" and "BLANK" in unit.header:
                    blank = pixels == unit.header["BLANK"] + unit.header.get("BZERO", 0)
                    pixels = np.where(blank, np.nan, pixels) if blank.any() else pixels
                name = unit.name if unit.name and unit.name not in found else f"{unit.name}{index}"
                found[name] = Entry.held(pixels)
    return found
