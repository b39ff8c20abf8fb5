"""The options of a solve as plain values, to be kept with its result."""

import os
import zlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

_SUMMED_UP_TO = 1 << 20  # bytes
_MOST_LISTED = 16


def plain(value: Any) -> Any:
    """What JSON can hold. Arrays and functions are only described."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic | os.PathLike):
        return plain(value.item()) if isinstance(value, np.generic) else os.fspath(value)
    if isinstance(value, list | tuple | set) and len(value) <= _MOST_LISTED:
        return [plain(item) for item in (sorted(value) if isinstance(value, set) else value)]
    if is_dataclass(value) and not isinstance(value, type):
        return {
            type(value).__name__: {f.name: plain(getattr(value, f.name)) for f in fields(value)}
        }
    if isinstance(value, np.ndarray):
        check = f", CRC {zlib.crc32(value.tobytes()):08x}" if value.nbytes <= _SUMMED_UP_TO else ""
        return f"{value.dtype} array {value.shape}{check}"
    return getattr(value, "__name__", type(value).__name__)


def is_told_apart(value: Any) -> bool:
    """Tell whether `plain` would differ for any other value that leads to another problem."""
    if isinstance(value, list | tuple | set):
        return len(value) <= _MOST_LISTED and all(map(is_told_apart, value))
    if is_dataclass(value) and type(value).__module__.startswith("phaseless"):
        return all(is_told_apart(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, np.ndarray):
        return value.nbytes <= _SUMMED_UP_TO
    return isinstance(value, str | int | float | np.generic | np.random.Generator | None)
