"""What is asked of a file, and what the file says of an array before it is read."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from phaseless.arrays import Shape
from phaseless.runtime import memory


class Unreadable(Exception):
    """Completes "Cannot read FILE: ". FILE in its text stands for the file's name too."""


class Request(NamedTuple):
    """What the user has said about a source, beside its path."""

    name: str | None = None
    """Of one array. A reader may then leave the others out."""
    shape: Shape | None = None
    """Of one frame of a raw binary file."""
    dtype: np.dtype[Any] | None = None
    in_series: bool = False
    """The file is one of many, so it gives only the frames that it holds itself."""


@dataclass(frozen=True, eq=False)
class Entry:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[], Any]
    doubt: str = ""
    """Why this entry cannot be told from a rival reading of the same bytes."""
    unit: str = ""
    """What the file says that the values are in, if anything."""
    is_absent: bool = False
    """It is named but not there, so it may be the one that is wanted, whatever its shape."""

    @staticmethod
    def held(array: Any, doubt: str = "") -> "Entry":
        """Make the entry of an array that is at hand."""
        return Entry(array.shape, array.dtype, lambda: array, doubt)

    @staticmethod
    def declared(shape: Shape, dtype: Any, read: Callable[[], Any]) -> "Entry":
        """Make the entry of an array that is read only if there is room for it."""

        def checked() -> Any:
            check_room(shape, dtype)
            return read()

        return Entry(tuple(shape), np.dtype(dtype), checked)

    @staticmethod
    def absent(cause: str) -> "Entry":
        """Make the entry of an array that cannot be reached."""

        def refuse() -> Any:
            raise Unreadable(cause)

        return Entry((), np.dtype(float), refuse, is_absent=True)


Entries: TypeAlias = dict[str, Entry]
"""By name. The name "" stands for the file as a whole."""


def unit_in(name: str) -> str:
    """Return the word that may be a unit in a name such as z_mm, "z (mm)" or "z [mm]"."""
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


@contextmanager
def raising_logged(library: str, is_damage: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Raise the damage that a library only logs, while it returns zeros or fewer frames."""
    handler, logger = BufferingHandler(sys.maxsize), logging.getLogger(library)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    for complaint in filter(is_damage, handler.buffer):
        raise ValueError(complaint.getMessage())
