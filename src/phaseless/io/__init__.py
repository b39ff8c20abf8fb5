"""Files."""

from phaseless.io.destinations import check_destination
from phaseless.io.read import load
from phaseless.io.write import save

__all__ = ["check_destination", "load", "save"]
