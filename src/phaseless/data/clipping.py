"""Where a detector ran out of range."""

from typing import Any

import numpy as np

from phaseless.arrays import Array

_MOST_MARKERS = 4  # different values, on each side; detectors use two or three
_WIDE, _CLOSE = 2**24, 1 - 1e-6  # markers so large may be neighbours, as 2³² − 1 and 2³² − 2 are
_FAR_BELOW = 10  # times the next value


def find_clipping(y: Array, dtype: np.dtype[Any]) -> tuple[Array | None, float | None]:
    """Flags of the markers, which mean nothing; and the ceiling, which means "at least this".

    y holds the values of a `dtype`, as floats, and 0 where it is not used.
    """
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    marks, top = _negative_markers(y, limits), None if limits is None else float(limits.max)
    for _ in range(_MOST_MARKERS):
        ceiling, is_marker = _pile_up(y if not marks else np.where(np.isin(y, marks), 0, y), top)
        if not is_marker:
            break
        assert ceiling is not None
        marks += np.unique(y[y >= _CLOSE * ceiling]).tolist()
    return np.isin(y, marks) if marks else None, None if is_marker else ceiling


def _negative_markers(y: Array, limits: Any) -> list[float]:
    """Return the negative values that neither noise nor a background's removal would leave."""
    if not (least := y.min()) < 0:
        return []
    values, counts = np.unique(y[y < 0], return_counts=True)
    if len(values) > _MOST_MARKERS:  # noise, but for a value that lies far below it
        apart = least < _FAR_BELOW * values[1] and counts[0] > 2
        return [least] if apart or (limits is not None and least == limits.min) else []
    if (values != np.rint(values)).any() or (len(values) > 2 and values[0] == -len(values)):
        return []
    # With a background of a count or two taken off, −1 is about as common as 0.
    share = counts[-1] / max(np.count_nonzero(y == 0), 1)
    is_tail = (values == -1 - np.arange(len(values))[::-1]) & (0.3 < share < 1.5) & (counts[-1] > 2)
    is_whole = limits is not None or np.array_equal(y, np.rint(y))
    return values[~is_tail & (is_whole | (counts > 1))].tolist()


def _is_near(value: float, limit: float | None) -> bool:
    return limit is not None and value >= _CLOSE * limit


def _pile_up(y: Array, type_limit: float | None) -> tuple[float | None, bool]:
    """The largest value, if it is a ceiling; and whether a gap sets it apart as a marker."""
    top = y.max()
    at_top = y >= _CLOSE * top if top >= _WIDE else y == top
    count = np.count_nonzero(at_top)
    whole = top == round(top)
    # Converters end at a run of one bits, such as 4095 or 65520; elsewhere, ties may be chance.
    bits = f"{round(top):b}".rstrip("0") if whole and top > 0 else ""
    is_end = not whole or (len(bits) >= 8 and "0" not in bits)
    least = 1 if _is_near(top, type_limit) else 3 if is_end else 8
    if top <= 0 or 2 * count > y.size or count < least:
        return None, False
    below = y.max(where=~at_top, initial=0)
    if _is_near(top, type_limit) and top >= _WIDE:
        return top, bool(below < top / 2)
    if top != type_limit and (top < 15 and whole and below == top - 1):
        return None, False  # the tail of small counts
    if top != type_limit and count <= 2 * np.count_nonzero(y == below):
        return None, False
    return top, bool(0 < below < top / 2 and top >= 255)
