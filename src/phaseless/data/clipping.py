"""Where a detector ran out of range."""

from typing import Any

import numpy as np

from phaseless.arrays import Array


def find_clipping(y: Array, dtype: np.dtype[Any]) -> tuple[Array | None, float | None]:
    """Flags of the markers, which mean nothing; and the ceiling, which means "at least this".

    y holds the values of a `dtype`, as floats, and 0 where it is not used.
    """
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    marks = [limits.min] if limits is not None and limits.min and y.min() == limits.min else []
    ceiling, is_marker = _pile_up(y, None if limits is None else float(limits.max))
    if is_marker:
        marks.append(ceiling)  # type: ignore[arg-type]
        ceiling, _ = _pile_up(np.where(y == ceiling, 0, y), None)
    return np.isin(y, marks) if marks else None, ceiling


def _pile_up(y: Array, type_limit: float | None) -> tuple[float | None, bool]:
    """The largest value, if it is a ceiling; and whether a gap sets it apart as a marker."""
    top = y.max()
    at_top = y == top
    count = np.count_nonzero(at_top)
    whole = top == round(top)
    # Converters end at a run of one bits, such as 4095 or 65520; elsewhere, ties may be chance.
    bits = f"{round(top):b}".rstrip("0") if whole and top > 0 else ""
    least = (
        1 if top == type_limit else 3 if not whole or (len(bits) >= 8 and "0" not in bits) else 8
    )
    if top <= 0 or 2 * count > y.size or count < least:
        return None, False
    below = y.max(where=~at_top, initial=0)
    if top != type_limit and (top < 15 and whole and below == top - 1):
        return None, False  # the tail of small counts
    if top != type_limit and count <= 2 * np.count_nonzero(y == below):
        return None, False
    return top, bool(0 < below < top / 2 and top >= 255)
