"""Fourier transforms, wherever the array is."""

from collections.abc import Sequence

import numpy as np

from phaseless.arrays import Array, cast, dtype_of, namespace


def transform(
    values: Array,
    axes: Sequence[int],
    inverse: bool = False,
    *,
    sizes: Sequence[int] | None = None,
    norm: str = "ortho",
    keep: bool = False,
) -> Array:
    """Return the FFT, which may overwrite `values` unless they are to be kept. `sizes` pads."""
    name = "ifftn" if inverse else "fftn"
    if not isinstance(values, np.ndarray):
        values = cast(values, np.promote_types(dtype_of(values), np.complex64))
        return getattr(namespace(values).fft, name)(values, s=sizes, axes=tuple(axes), norm=norm)
    import scipy.fft

    return getattr(scipy.fft, name)(values, sizes, axes, norm, overwrite_x=not keep)
