"""The files that a command has read, which none of its outputs may replace."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

_read: ContextVar[set[Path] | None] = ContextVar("read", default=None)


@contextmanager
def protected() -> Iterator[None]:
    """Remember every file that is read within this block."""
    token = _read.set(set())
    try:
        yield
    finally:
        _read.reset(token)


def note(path: str | PathLike[str]) -> None:
    """Record that a file is read."""
    if (files := _read.get()) is not None:
        files.add(Path(path))


def include(path: Path) -> bool:
    """Tell whether a file has been read, under this name or through a link."""
    return path.exists() and any(
        file.exists() and path.samefile(file) for file in _read.get() or ()
    )
