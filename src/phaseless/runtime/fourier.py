"""Fourier transforms, wherever the array is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.runtime.device_array import DeviceArray


def transform(
    values: Array,
    axes: Sequence[int],
    inverse: bool = False,
    *,
    sizes: Sequence[int] | None = None,
    norm: str = "ortho",
    keep: bool = False,
) -> Array:
    """Overwrites `values` unless told to `keep` them. `sizes` pads with zeros."""
    name = "ifftn" if inverse else "fftn"
    given: Any = values
    if isinstance(given, DeviceArray):
        given = given.astype(np.promote_types(given.dtype, np.complex64), copy=False)
        function = getattr(given.xp.fft, name)
        return given.like(function(given.data, s=sizes, axes=tuple(axes), norm=norm))
    import scipy.fft

    return getattr(scipy.fft, name)(values, sizes, axes, norm, overwrite_x=not keep)
