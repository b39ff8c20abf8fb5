"""Coordinates in which any A looks like a well-behaved one."""

from phaseless.conditioning.frame import Frame
from phaseless.conditioning.prepared import Prepared, prepare

__all__ = ["Frame", "Prepared", "prepare"]
