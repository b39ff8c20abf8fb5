"""x is zero outside a region."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError


@dataclass(frozen=True, eq=False)
class Support:
    """x is zero where `mask` is False.

    With `shrink_wrap`, or without a mask, the support is drawn ever tighter about the estimate
    (Marchesini et al. 2003). That needs an `OversampledFourier` operator. The support is where |x|,
    under a Gaussian of `blur` pixels, exceeds a `threshold` times its peak. Both are found if they
    are not given.
    """

    mask: ArrayLike | None = None
    shrink_wrap: bool = False
    threshold: float | None = None
    blur: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not _is_between(self.threshold, 0, 1):
            raise InputError(f"threshold is {self.threshold!r}, but must lie between 0 and 1.")
        if self.blur is not None and not _is_between(self.blur, 0, np.inf):
            raise InputError(f"blur is {self.blur!r}, but must be a positive number of pixels.")

    @property
    def wraps(self) -> bool:
        """Whether the support is to be found, within the mask if there is one."""
        return bool(self.shrink_wrap or self.mask is None or self.threshold or self.blur)

    def flags(self, shape: Shape) -> Array:
        mask = np.ones(shape, bool) if self.mask is None else numeric(self.mask, "The support")
        if mask.shape != shape:
            raise InputError(
                f"The support has shape {mask.shape}, but x has {shape}. Crop it to x, or give "
                "OversampledFourier that shape as its object_shape."
            )
        if not mask.any() or not np.isin(mask, (0, mask.max())).all():
            raise InputError("The support must be boolean, and True wherever x may be non-zero.")
        return mask.astype(bool)


def _is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def wrapped(x: Array, blur: float, share: float) -> Array:
    """Where a blurred |x| exceeds a share of its peak, with the holes filled."""
    from scipy.ndimage import binary_fill_holes, gaussian_filter

    smooth = gaussian_filter(abs(x), blur, mode="constant")
    return binary_fill_holes(smooth > share * smooth.max())


def centred(x: Array) -> Array:
    """An object may come to lie against the edge of its grid, which then cuts it."""
    places = np.nonzero(wrapped(x, 1, 0.05))
    shifts = [
        (size - 1 - at.min() - at.max()) // 2 if at.size else 0
        for size, at in zip(x.shape, places, strict=True)
    ]
    return np.roll(x, shifts, range(x.ndim))
