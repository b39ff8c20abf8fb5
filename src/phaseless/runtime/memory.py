"""How much memory a solve may take."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from phaseless.errors import InputError
from phaseless.runtime.quota import granted

ALWAYS_FITS = 64 << 20
_SHARE = 0.8  # of what is free
limit: ContextVar[float] = ContextVar("limit", default=np.inf)

# glibc hands freed memory back to the system until it has seen one large block freed. The page
# faults of getting it again would take a quarter of a small solve. This block is never touched.
np.empty(30 << 20, np.uint8)


@cache
def keep_freed_blocks() -> None:
    """The same for a Dask worker, which is started with that adaptation switched off."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)


@contextmanager
def limited(size: Any) -> Iterator[None]:
    """To so many bytes, or a size such as "2 GB"; None changes nothing."""
    token = limit.set(limit.get() if size is None else _in_bytes(size))
    try:
        yield
    finally:
        limit.reset(token)


def _in_bytes(size: Any) -> float:
    if isinstance(size, str) and (
        found := re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", size.strip().lower())
    ):
        size = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not (isinstance(size, Real) and float(size) >= 1e6):
        raise InputError(
            f"memory_limit is {size!r}, but must be 1 MB or more, as in '2 GB' or 2e9."
        )
    return float(size)


def available() -> float:
    """Return the bytes that may be taken, within the user's limit and the system's."""
    import psutil

    own = psutil.Process().memory_info()
    held = own.rss - getattr(own, "shared", 0)  # pages of mapped files can be dropped
    free = min(psutil.virtual_memory().available, max(granted() - held, 0))
    return min(_SHARE * free, limit.get())


def _is_small(size: float) -> bool:
    return size <= min(ALWAYS_FITS, limit.get() / 2)


def fits(size: float) -> bool:
    """Whether an optional copy can be taken while leaving as much again."""
    return _is_small(size) or 2 * size <= available()


def require(size: float, what: str) -> None:
    """Refuse, before any of it is taken, what cannot fit."""
    if not _is_small(size) and size > (free := available()):
        raise InputError(
            f"{what} needs {size / 1e9:.2g} GB of memory, but only {free / 1e9:.2g} GB may be used."
        )
