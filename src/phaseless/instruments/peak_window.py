"""Finding a Bragg peak in raw frames, and the part of them that it lights."""

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.errors import InputError

_BRIGHT = 0.02  # of the peak: dimmer pixels, and so the background, do not pull on the centroid
_BLOCK = 4  # pixels a side, whose mean shows whether there are fringes
_LIT = 6, 1e-6  # standard deviations of such means, and a share of the highest, above the median
_NARROWEST = 16  # pixels or frames, which hold the peak and a fringe on either side
_LEFT_OUT = 0.003  # of the light, along each axis: the rods of facets may reach far, but fade


def brightest(y: Array) -> Array:
    """Return the centroid of the peak, in which hot pixels and cosmic rays have no part."""
    wide = np.minimum(y, np.roll(y, 1, -1))
    wide = np.minimum(wide, np.roll(wide, 1, -2))
    floor = np.median(y[::2, ::3, ::3])
    if not (height := wide.max() - floor) > 0:
        raise InputError("The frames hold no peak.")
    places = np.nonzero(wide > floor + _BRIGHT * height)
    return np.average(places, 1, wide[places] - floor) - [0, 0.5, 0.5]


def lit_window(y: Array, peak: Array, size: Array | None = None) -> tuple[slice, ...]:
    """Return a window about the peak: of this size, or one that holds nearly all its light."""
    from scipy.fft import next_fast_len, prev_fast_len

    middle = np.rint(peak).astype(int)
    room = np.minimum(middle, np.subtract(y.shape, middle))
    if size is None:
        wanted = np.maximum(np.ceil(_reach(y, middle)), _NARROWEST // 2)
        pairs = zip(
            wanted.astype(int).tolist(), np.maximum(room, _NARROWEST // 2).tolist(), strict=True
        )
        size = 2 * np.array([min(next_fast_len(a, True), prev_fast_len(b, True)) for a, b in pairs])
    first = middle - size // 2
    if first.min() < 0 or (first + size > y.shape).any():
        raise InputError(
            f"The peak is at frame, row and column {middle.tolist()}, so a window of "
            f"{size.tolist()} about it does not lie within the shape {y.shape}."
        )
    return tuple(map(slice, first, first + size))


def _reach(y: Array, middle: Array) -> Array:
    """Return how far the light that hangs together with the peak reaches along each axis."""
    from scipy.ndimage import binary_dilation, label

    if min(y.shape) < _NARROWEST:
        return np.zeros(y.ndim)
    blocks, first = binned(y, np.full(y.ndim, _BLOCK))
    low, median, high = np.quantile(blocks, [0.02, 0.25, 0.48])
    noise = max((high - low) / 2, np.sqrt(max(median, 0) * _count(y)), _count(y))
    lit = blocks > median + max(_LIT[0] * noise, _LIT[1] * blocks.max())
    own = tuple(np.minimum((middle - first) // _BLOCK, np.subtract(blocks.shape, 1)))
    lit[own] = True
    parts = label(binary_dilation(lit))[0]
    lit &= parts == parts[own]
    distances = abs((np.argwhere(lit) + 0.5) * _BLOCK + first - middle) + _BLOCK / 2
    light = np.maximum(blocks[lit] - median, TINY).astype(float)
    return np.quantile(distances, 1 - _LEFT_OUT, axis=0, weights=light, method="inverted_cdf")


def _count(y: Array) -> float:
    """Return about the size of one count, where there are pixels without any."""
    sample = y[::2, ::3, ::3]
    return float(np.quantile(sample[sample > 0], 0.1)) if sample.min() == 0 < sample.max() else 0


def binned(y: Array, factors: Array) -> tuple[Array, Array]:
    """Add up so many entries along each axis. Also return how many are cut off before the first."""
    from scipy.fft import prev_fast_len

    if not (sizes := y.shape // factors).all():
        raise InputError(f"A window of {y.shape} cannot be binned by {factors.tolist()}.")
    sizes = np.where(factors > 1, [*map(prev_fast_len, sizes.tolist())], sizes)
    first = (y.shape - sizes * factors) // 2
    y = y[*map(slice, first, first + sizes * factors)]
    return y.reshape(np.column_stack([sizes, factors]).ravel()).sum(axis=(1, 3, 5)), first
