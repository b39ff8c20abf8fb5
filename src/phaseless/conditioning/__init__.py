"""Coordinates in which any A looks like a well-behaved one."""

from phaseless.conditioning.prepared import Prepared, prepare
from phaseless.conditioning.scaling import Preconditioned

__all__ = ["Preconditioned", "Prepared", "prepare"]
