"""A scan that ptypy has prepared: a .ptyd file."""

from typing import Any

import numpy as np

from phaseless.experiment.layouts.fields import Fields
from phaseless.experiment.settings import Settings

KINDS = "ptychography", "near-field-ptychography"


def is_layout_of(file: Fields) -> bool:
    return "chunks/0" in file.root


def frames(file: Fields) -> str:
    return "chunks/data"


def settings(file: Fields) -> Settings:
    def stated(name: str) -> Any:
        """ptypy saves a setting that is None as a zero."""
        value = file.read(f"meta/{name}")
        return None if value is None or not value.any() else np.asarray(value, float)

    energy, weights = stated("energy"), file.read("chunks/weights")
    if weights is None or not weights.size:  # all frames share them
        weights = file.read("meta/weight2d", "common/weight2d")
    near = file.word("meta/propagation") == "nearfield"
    instrument = {
        "kind": "near-field-ptychography" if near else "ptychography",
        "positions": file.length("chunks/positions"),
        "wavelength": None if energy is None else f"{energy.item()!r} keV",
        "camera_pixel": stated("psize"),
        "camera_distance": stated("distance"),
    }
    mask = None if weights is None or weights.ndim < 2 else weights > 0
    return {"instrument": instrument, "data": {"mask": mask, "beam": stated("center")}}
