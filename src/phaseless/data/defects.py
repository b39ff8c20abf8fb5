"""Pixels and frames of a camera that tell nothing of x, found by how unlike the others they are."""

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.data.counts import count_size

_SURPRISE = 20  # −log of a chance, which no pixel of a large detector reaches
_WIDEST_GAP = 12  # pixels to each side; a wider dark region may be a true shadow
_NEARLY_CLIPPED = 1 / 3  # of the ceiling: beside such pixels, one may truly be clipped throughout
_APART = 4  # the factor between a bad frame and any other, which overlapping frames never leave
_SPREADS = 10  # median deviations, which noise in the sum of a frame does not reach
_MOST_BAD = 0.2  # of the frames
_MANY_FRAMES, _WILDER, _UNLIKE = 16, 10, 0.3  # then a frame's pattern can stand out, and by so much
_FEW_PHOTONS = 20  # pixels with any light; a frame with fewer may be dim by chance


def stuck_pixels(frames: Array, used: Array | None) -> Array | None:
    """Flag the pixels that have one value in all frames, as their nearest neighbours would not."""
    same = (frames[0] == frames[1]) & (frames[0] == frames[-1])
    if used is not None:
        same &= used[0]
    if not same.any():
        return None
    same[same] = (frames[:, same] == frames[0, same]).all(axis=0)
    live = ~same if used is None else ~same & used.any(axis=0)
    if not same.any() or not live.any():
        return None
    from scipy.ndimage import distance_transform_edt

    distance, nearest = distance_transform_edt(~live, return_indices=True)
    value, others = frames[0, same], frames[:, *nearest[:, same]]
    step = count_size(frames[:, live]) or 1e-6 * abs(others).max()
    mean, spread = others.mean(axis=0), others.std(axis=0) + 1e-3 * step + TINY
    far = np.minimum(abs(value - mean) / spread, 1e3) ** 2 / 2
    # Zero is a likely value in dim light. Any other is hit twice only by chance.
    steady = np.where(value == 0, 0, np.log(np.maximum(2.5 * spread / (step + TINY), 1)))
    stuck = (len(frames) - 1) * (far + steady) > _SURPRISE
    stuck &= (value != 0) | (distance[same] <= _WIDEST_GAP)
    stuck &= (value < frames.max()) | (mean < _NEARLY_CLIPPED * value)
    same[same] = stuck
    return same if stuck.any() else None


def odd_frames(y: Array, used: Array | None, alike: Array) -> Array:
    """Flag the frames, of those that should be `alike`, that are far dimmer, brighter or wilder."""
    sample = np.s_[:, :: y.shape[1] >> 12 | 1]
    counts = y.shape[1] if used is None else used.sum(axis=1)
    means, odd = np.maximum(y.sum(axis=1), 0) / np.maximum(counts, 1), np.zeros(len(y), bool)
    alike = alike & (counts > 0)
    if alike.sum() < 3 or np.count_nonzero(y[sample][alike]) < _FEW_PHOTONS * alike.sum():
        return odd
    odd[alike] = _beyond_a_gap(1 / (means[alike] + TINY), _APART)
    odd[alike] |= _beyond_a_gap(means[alike], _APART)
    away = abs(means - np.median(means[alike]))
    odd &= away > _SPREADS * np.median(away[alike])
    if alike.sum() >= _MANY_FRAMES:
        roots = np.sqrt(np.maximum(y[sample][alike], 0))
        misses = (roots - np.median(roots, axis=0)) * (1 if used is None else used[sample][alike])
        unlike = np.mean(misses**2, axis=1) / (np.mean(roots**2) + TINY)
        odd[alike] |= _beyond_a_gap(unlike, _WILDER) & (unlike > _UNLIKE)
    return odd


def _beyond_a_gap(values: Array, factor: float) -> Array:
    """Flag the few largest values, if a gap of this factor parts them from all the others."""
    top = np.sort(values)[::-1][: 1 + max(int(_MOST_BAD * len(values)), 1)]
    return values >= top[:-1][top[:-1] > factor * top[1:]].min(initial=np.inf)
