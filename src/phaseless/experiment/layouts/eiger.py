"""The master file of a Dectris Eiger. Its geometry, often left at old values, is not used."""

from phaseless.experiment.layouts.fields import Fields
from phaseless.experiment.settings import Settings

_DETECTOR = "entry/instrument/detector/"


def is_layout_of(file: Fields) -> bool:
    return "entry/data/data_000001" in file.root


def frames(file: Fields) -> str:
    return "entry/data"


def settings(file: Fields) -> Settings:
    flags = file.read(_DETECTOR + "detectorSpecific/pixel_mask", _DETECTOR + "pixel_mask")
    return {"data": {"bad_pixels": flags}}
