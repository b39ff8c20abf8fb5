"""The centre of a Bragg peak. Intensities cannot tell an error in it from a phase ramp on x."""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.instruments.oversampled_fourier import OversampledFourier, mean_frequency

_PEAKED = 0.5  # of Σ|x|: if x without its ramp adds up to less, its pattern has no single peak


class Peak(NamedTuple):
    offset: Array
    """From the model's zero frequency, in pixels along each axis."""
    at_origin: float
    """The intensity at that zero frequency, against the peak's."""


def find_peak(model: OversampledFourier, x: Array) -> Peak | None:
    """Return the peak that the mean phase ramp of x gives, or None if its phase is too uneven."""
    offset = mean_frequency(x) * model.output_shape
    height = abs(np.vdot(model.carrier(offset), x))
    if not height > _PEAKED * abs(x).sum():
        return None
    return Peak(offset, float(abs(x.sum()) / (height + TINY)) ** 2)
