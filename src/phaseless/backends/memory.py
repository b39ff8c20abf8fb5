"""How much memory optional copies may take."""

from pathlib import Path

ALWAYS_FITS = 64 << 20
_CGROUP = Path("/sys/fs/cgroup")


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
