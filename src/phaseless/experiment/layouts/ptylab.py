"""PtyLab's HDF5 layout, for a scanned probe and for a board of LEDs."""

import numpy as np

from phaseless.errors import InputError
from phaseless.experiment.layouts.fields import Fields
from phaseless.experiment.settings import Settings

KINDS = "ptychography", "near-field-ptychography", "fourier-ptychography"


def is_layout_of(file: Fields) -> bool:
    return "ptychogram" in file.root and "encoder" in file.root


def frames(file: Fields) -> str:
    return "ptychogram"


def settings(file: Fields) -> Settings:
    places, pixel = file.length("encoder"), file.one_length("dxd")
    if places.ndim != 2 or 2 not in places.shape:
        raise InputError(f"The encoder of {file.label} is not a row and a column for each frame.")
    # PtyLab transposes and flips the frames. Here they stay as saved, and the places are turned.
    code = int(file.word("orientation").partition(".")[0] or 0)
    order, flips = [1, 0] if code & 4 else [0, 1], np.array([code & 2, code & 1], bool)
    places = ((places if places.shape[1] == 2 else places.T) * np.where(flips, -1, 1))[:, order]
    instrument, data = {"wavelength": file.one_length("wavelength")}, {}
    if (height := file.one_length("zled")) is None:
        instrument |= {"kind": "ptychography", "positions": places, "camera_pixel": pixel}
        instrument["camera_distance"] = file.one_length("zo")
        size = np.array(file.root["ptychogram"].shape[-2:])
        data["beam"] = np.where(flips[order], size - 1 - size // 2, size // 2)
    else:
        power = file.read("magnification")
        instrument |= {
            "kind": "fourier-ptychography",
            "illumination": places / np.hypot(np.hypot(*places.T), height)[:, None],
            "pixel_size": None if pixel is None or power is None else pixel / power.ravel(),
            "na": file.read("NA"),
        }
    return {"instrument": instrument, "data": data}
