"""What a file says of an array before it is read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from phaseless.arrays import Shape
from phaseless.backends import memory


class Unreadable(Exception):
    """Completes "Cannot read FILE: ". FILE in its text stands for the file's name too."""


@dataclass(frozen=True, eq=False)
class Entry:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[], Any]
    doubt: str = ""
    """Why this entry cannot be told from a rival reading of the same bytes."""
    unit: str = ""
    """What the file says that the values are in, if anything."""

    @staticmethod
    def held(array: Any, doubt: str = "") -> "Entry":
        """For an array that is at hand."""
        return Entry(array.shape, array.dtype, lambda: array, doubt)

    @staticmethod
    def declared(shape: Shape, dtype: Any, read: Callable[[], Any]) -> "Entry":
        """For an array that is read only if there is room for it."""

        def checked() -> Any:
            check_room(shape, dtype)
            return read()

        return Entry(tuple(shape), np.dtype(dtype), checked)


Entries: TypeAlias = dict[str, Entry]
"""By name. The name "" stands for the file as a whole."""


def unit_in(name: str) -> str:
    """The word that may be a unit in a name such as z_mm, "z (mm)" or "z [mm]"."""
    words = re.split(r"[\s_/(\[]", name.rstrip(")] "))
    return words[-1] if len(words) > 1 else ""


def check_room(shape: Shape, dtype: Any) -> None:
    size = prod(map(int, shape)) * np.dtype(dtype).itemsize
    if size > memory.ALWAYS_FITS and size > (free := memory.available()):
        raise Unreadable(
            f"it declares an array of shape {tuple(map(int, shape))}, which takes "
            f"{size / 1e9:,.1f} GB where {free / 1e9:.1f} GB are free. If the file is sound, save "
            "the array as .npy, which need not fit in memory"
        )
