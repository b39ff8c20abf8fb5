"""Raw binary: frames of a stated shape and type, one after another, with no header."""

from math import prod
from pathlib import Path

import numpy as np

from phaseless.io.entry import Entries, Entry, Request, Unreadable


def entries(path: Path, request: Request) -> Entries:
    shape, dtype = request.shape, request.dtype
    if shape is None or dtype is None:
        raise Unreadable(
            "raw binary does not say what it holds. Give the shape of one frame and the dtype, "
            "as in --shape 130,128 --dtype float32"
        )
    count, rest = divmod(path.stat().st_size, prod(shape) * dtype.itemsize)
    if rest:
        raise Unreadable(
            f"it holds {count} frames of {shape} {dtype}, and {rest} bytes more. Check the shape "
            "and the dtype; the file must have no header"
        )
    whole = shape if count == 1 else (count, *shape)
    return {"": Entry.held(np.asarray(np.memmap(path, dtype, "r", shape=whole)))}
