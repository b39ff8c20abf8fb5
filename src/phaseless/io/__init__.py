"""Files."""

from phaseless.io.read import load
from phaseless.io.write import check_destination, save

__all__ = ["check_destination", "load", "save"]
