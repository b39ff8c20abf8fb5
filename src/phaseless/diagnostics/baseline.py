"""How much better than a blank picture a model predicts some frames."""

import numpy as np

from phaseless.arrays import TINY, Array, Shape, norms

_SAMPLED = 1 << 14  # pixels, which give a contrast to a per cent
_DOUBT = 2  # standard errors, which matter only in very dim light
_WILD = 4  # standard deviations; a few such residuals must not hide what the others share


def blank_frames(y: Array, used: Array) -> Array:
    """Return what needs no object: the mean pattern, times each frame's own brightness."""
    y = np.maximum(y, 0) * used
    brightness = y.sum(axis=1) / np.maximum(used.sum(axis=1), 1)
    for _ in range(2):  # pixels that are left out change the mean of the others
        lit = used * (brightness > 0)[:, None]
        pattern = (y / (brightness[:, None] + TINY)).sum(axis=0) / np.maximum(lit.sum(axis=0), 1)
        brightness = y.sum(axis=1) / (used @ pattern + TINY)
    return np.outer(brightness, pattern)


def unexplained_share(
    y: Array, predicted: Array, blank: Array, weight: Array, noise: Array, frames: int
) -> float:
    """Return the share of y's variation about `blank` that is clearly missed, less the `noise`.

    It is 0 for a true model, and 1 or more for one that knows nothing of the object. The blank was
    fitted to so many `frames`.
    """
    missed = weight * ((y - predicted) ** 2 - noise)
    varied = np.sum(weight * ((y - blank) ** 2 - noise * (1 - 1 / frames)))
    clear = missed.sum() - _DOUBT * np.linalg.norm(missed - missed.mean())
    return float(max(clear, 0) / varied) if varied > 0 else 1.0


def white_share(scores: Array) -> float:
    """Return the share of some frames' standardised residuals that no neighbouring pixel has."""
    residuals = scores.clip(-_WILD, _WILD)
    shared = [np.vdot(residuals, np.roll(residuals, 1, axis)) for axis in range(1, residuals.ndim)]
    return float(np.clip(1 - max(shared) / (np.vdot(residuals, residuals) + TINY), 0, 1))


def contrast(x: Array, seen: Array, shape: Shape) -> Array:
    """Return the relative error of a blank for each flat picture, apart from a phase ramp."""
    every = (slice(None, None, int((seen.size / _SAMPLED) ** (1 / len(shape))) | 1),) * len(shape)
    seen, x = seen.reshape(shape)[every], x.reshape(-1, *shape)[:, *every]
    lit, x, seen = x * seen, x.reshape(len(x), -1), seen.ravel()
    for axis in range(1, lit.ndim) if lit.dtype.kind == "c" else ():
        step = np.vecdot(np.roll(lit, 1, axis).reshape(x.shape), lit.reshape(x.shape))
        ramps = np.exp(-1j * np.outer(np.angle(step), np.arange(lit.shape[axis])))
        lit = lit * np.expand_dims(ramps, [a for a in range(1, lit.ndim) if a != axis])
    overlaps = [abs(v.reshape(x.shape).sum(axis=1)) for v in (x * seen, lit)]
    blank = np.maximum(*overlaps) ** 2 / (seen.sum() * norms(lit) ** 2 + TINY)
    return np.sqrt(np.maximum(1 - blank, 0))
