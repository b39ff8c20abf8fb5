"""Arrays from the files that labs save. Nothing is ever unpickled."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from phaseless.errors import InputError
from phaseless.io import formats, series
from phaseless.io.entry import Entries, Entry, Request, Unreadable
from phaseless.operators.functions import as_shape
from phaseless.runtime import memory

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]]
_MOST_LISTED = 30


def load(source: Source, shape: Any = None, dtype: DTypeLike | None = None) -> Any:
    """Read an array from a file, or a stack of frames from many.

    Args:
        source: A file; `FILE:NAME` for one of the arrays in a container; a folder; a pattern such
            as `frames/*.png`; or a list of files. A container of one array needs no name.
        shape: For raw binary, the shape of one frame.
        dtype: For raw binary, the type of the values, such as "float32" or ">u2".

    Returns:
        A NumPy array, or a SciPy sparse array if that is what was saved.

    Raises:
        InputError: The file is missing, damaged, too large or ambiguous.
    """
    array = Contents.of(source, shape, dtype).pick()
    # A mapped file cannot be overwritten on Windows, and elsewhere the array would change with it.
    is_mapped = isinstance(getattr(array, "base", None), np.memmap)
    return np.array(array) if is_mapped and memory.fits(2 * array.nbytes) else array


@dataclass(frozen=True)
class Contents:
    """The arrays that a source may mean."""

    label: str
    entries: Entries
    name: str | None

    @staticmethod
    def of(source: Source, shape: Any = None, dtype: Any = None) -> "Contents":
        request = _request(shape, dtype)
        if not isinstance(source, str | PathLike):
            files = [Path(file) for file in source]
            label = f"{files[0]} and {len(files) - 1} more" if files else "an empty list"
            return Contents(label, _stack(files, label, request), None)
        label, name = split_source(fspath(source))
        request = request._replace(name=name)
        if not Path(label).is_file():
            return Contents(label, _stack(series.files(label), label, request), name)
        with reading(label):
            return Contents(label, formats.entries(Path(label), request), name)

    def choices(self, fits: Callable[[Entry], bool] = lambda entry: True) -> Entries:
        """The entry that is named; else the file as a whole if it fits; else all that fit."""
        if self.name is not None:
            name = self.name.strip("/")
            ends = _distinct({k: e for k, e in self.entries.items() if _leads_to(k, e, name)})
            return {name: self.entries[name]} if name in self.entries else ends
        fitting = _distinct({k: e for k, e in self.entries.items() if e.is_absent or fits(e)})
        if "" in self.entries and ("" in fitting or len(fitting) != 1):
            return {"": self.entries[""]}
        return fitting or _distinct(self.entries)

    def pick(self, fits: Callable[[Entry], bool] = lambda entry: True, what: str = "") -> Any:
        """Read the only choice, or say what there is to choose from."""
        chosen = list(self.choices(fits).values())
        if len(chosen) == 1:
            with reading(self.label):
                return chosen[0].read()
        for entry in chosen:
            if entry.is_absent:
                with reading(self.label, ". To read another array, write FILE:NAME"):
                    entry.read()
        if chosen and chosen[0].doubt:
            with reading(self.label):
                raise Unreadable(chosen[0].doubt)
        if not self.entries:
            raise InputError(f"{self.label} holds no array of numbers.")
        if list(self.entries) == [""]:
            raise InputError(
                f"{self.label} holds one array without a name: leave ':{self.name}' out."
            )
        problem = f"needs the name of {what or 'an array'}"
        if self.name is not None:
            problem = f"has {'more than one' if chosen else 'no'} array {self.name!r}"
        listing = [f"{name} {entry.shape}" for name, entry in self.entries.items() if name]
        if (more := len(listing) - _MOST_LISTED) > 0:
            listing[_MOST_LISTED:] = [f"and {more} more"]
        raise InputError(
            f"{self.label} {problem}. Write {self.label}:NAME, with one of: {', '.join(listing)}."
        )


def split_source(source: str) -> tuple[str, str | None]:
    """Split a source into FILE and NAME, either of which may hold a colon."""
    cuts = [(source[:i], source[i + 1 :]) for i, mark in enumerate(source) if mark == ":"]
    for label, name in [(source, None), *reversed(cuts)]:
        if label and series.exists(label):
            return label, name
    raise InputError(f"There is no file {source}.")


def _request(shape: Any, dtype: Any) -> Request:
    if shape is None and dtype is None:
        return Request()
    if shape is None or dtype is None:
        raise InputError("Raw binary needs both the shape of one frame and the dtype.")
    try:
        if np.dtype(dtype).kind not in "biufc":
            raise TypeError
    except (TypeError, ValueError, SyntaxError) as error:
        raise InputError(f"dtype is {dtype!r}, but must be such as float32 or >u2.") from error
    if isinstance(shape, str):  # from the command line
        shape = [int(size) if size.isdecimal() else size for size in re.split(r"[\s,x×]+", shape)]
    return Request(None, as_shape(shape, "shape"), np.dtype(dtype))


def _leads_to(key: str, entry: Entry, name: str) -> bool:
    """Tell whether a name is the end of a path, or lies under a link that is broken."""
    return key.endswith(f"/{name}") or (entry.is_absent and name.startswith(f"{key}/"))


def _stack(files: list[Path], label: str, request: Request) -> Entries:
    def frame(file: Path) -> Any:
        with reading(str(file)):
            entries = formats.entries(file, request._replace(in_series=len(files) > 1))
        return Contents(str(file), entries, request.name).pick()

    with reading(label):
        return {(request.name or "").strip("/"): series.stack(files, frame)}


def _distinct(entries: Entries) -> Entries:
    """Without second names, such as links."""
    first = {entry: name for name, entry in reversed(entries.items())}
    return {name: entry for name, entry in entries.items() if first[entry] == name}


@contextmanager
def reading(label: str, remedy: str = "") -> Iterator[None]:
    """Report whatever goes wrong with a file as one line that names it."""
    try:
        yield
    except InputError:
        raise
    except (Unreadable, PermissionError) as error:
        cause = f"{error}{remedy}".replace("FILE", label)
        raise InputError(f"Cannot read {label}: {cause}.") from error
    except Exception as error:  # each library has its own errors for damage, and lists none
        raise InputError(
            f"Cannot read {label}: it is damaged, cut short, or not what its extension says "
            f"({str(error)[:200].rstrip('.') or type(error).__name__})."
        ) from error
