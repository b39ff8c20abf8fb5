"""How a measurement may differ from |Ax|². A loss is a `Rule` together with its data."""

from phaseless.losses.least_squares import amplitude, intensity
from phaseless.losses.noise import Noise

__all__ = ["Noise", "amplitude", "intensity"]
