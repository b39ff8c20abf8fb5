"""Where a detector ran out of range."""

import numpy as np

from phaseless.arrays import Array


def pile_up(y: Array, type_limit: float | None) -> tuple[float | None, bool]:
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
