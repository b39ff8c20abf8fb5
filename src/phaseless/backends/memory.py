"""How much memory optional copies may take."""

from pathlib import Path

import numpy as np

from phaseless.errors import InputError

ALWAYS_FITS = 64 << 20
_CGROUP = Path("/sys/fs/cgroup")

# glibc hands freed memory back to the system until it has seen one large block freed. The page
# faults of getting it again would take a quarter of a small solve. This block is never touched.
np.empty(16 << 20, np.uint8)


def available() -> int:
    """Free bytes, within the container's limit where there is one."""
    import psutil

    free: int = psutil.virtual_memory().available
    try:
        limit = int((_CGROUP / "memory.max").read_text())
    except (OSError, ValueError):  # no container, or no limit
        return free
    return min(free, limit - psutil.Process().memory_info().rss)


def fits(size: float) -> bool:
    """Whether `size` bytes can be taken while leaving as much again."""
    return size <= ALWAYS_FITS or 2 * size <= available()


def require(size: float, what: str) -> None:
    """Refuse, before any of it is taken, what cannot fit."""
    if size > ALWAYS_FITS and size > (free := available()):
        raise InputError(
            f"{what} needs {size / 1e9:.2g} GB of memory, but only {free / 1e9:.2g} GB may be used."
        )
