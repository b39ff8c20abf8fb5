"""Arrays from the files that labs save. Nothing is ever unpickled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

from phaseless.errors import InputError
from phaseless.io import formats, series
from phaseless.io.entry import Entries, Entry, Unreadable

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]]
_MOST_LISTED = 30


def load(source: Source) -> Any:
    """Read an array from a file, or a stack of frames from many.

    Args:
        source: A file; `FILE:NAME` for one of the arrays in a container; a folder; a pattern such
            as `frames/*.png`; or a list of files. A container of one array needs no name.

    Returns:
        A NumPy array, or a SciPy sparse array if that is what was saved.

    Raises:
        InputError: The file is missing, damaged, too large or ambiguous.
    """
    return Contents.of(source).pick()


@dataclass(frozen=True)
class Contents:
    """The arrays that a source may mean."""

    label: str
    entries: Entries
    name: str | None

    @staticmethod
    def of(source: Source) -> "Contents":
        if not isinstance(source, str | PathLike):
            files = [Path(file) for file in source]
            label = f"{files[0]} and {len(files) - 1} more" if files else "an empty list"
            return Contents(label, _stack(files, label, None), None)
        label, name = _split(fspath(source))
        if not Path(label).is_file():
            return Contents(label, _stack(series.files(label), label, name), name)
        with _reading(label):
            return Contents(label, formats.entries(Path(label), name), name)

    def choices(self, fits: Callable[[Entry], bool] = lambda entry: True) -> Entries:
        """The entry that is named; else the file as a whole if it fits; else all that fit."""
        if self.name is not None:
            name = self.name.strip("/")
            ends = _distinct({k: e for k, e in self.entries.items() if k.endswith(f"/{name}")})
            return {name: self.entries[name]} if name in self.entries else ends
        fitting = _distinct({name: entry for name, entry in self.entries.items() if fits(entry)})
        if "" in self.entries and ("" in fitting or len(fitting) != 1):
            return {"": self.entries[""]}
        return fitting or _distinct(self.entries)

    def pick(self, fits: Callable[[Entry], bool] = lambda entry: True, what: str = "") -> Any:
        """Read the only choice, or say what there is to choose from."""
        chosen = list(self.choices(fits).values())
        if len(chosen) == 1:
            with _reading(self.label):
                return chosen[0].read()
        if chosen and chosen[0].doubt:
            with _reading(self.label):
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


def _split(source: str) -> tuple[str, str | None]:
    """FILE and NAME, either of which may hold a colon."""
    cuts = [(source[:i], source[i + 1 :]) for i, mark in enumerate(source) if mark == ":"]
    for label, name in [(source, None), *reversed(cuts)]:
        if label and series.exists(label):
            return label, name
    raise InputError(f"There is no file {source}.")


def _stack(files: list[Path], label: str, name: str | None) -> Entries:
    def frame(file: Path) -> Any:
        with _reading(str(file)):
            entries = formats.entries(file, name)
        return Contents(str(file), entries, name).pick()

    with _reading(label):
        return {(name or "").strip("/"): series.stack(files, frame)}


def _distinct(entries: Entries) -> Entries:
    """Without second names, such as links."""
    first = {entry: name for name, entry in reversed(entries.items())}
    return {name: entry for name, entry in entries.items() if first[entry] == name}


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Unreadable, PermissionError) as error:
        raise InputError(f"Cannot read {label}: {str(error).replace('FILE', label)}.") from error
    except Exception as error:  # each library has its own errors for damage, and lists none
        raise InputError(
            f"Cannot read {label}: it is damaged, cut short, or not what its extension says "
            f"({str(error)[:200].rstrip('.') or type(error).__name__})."
        ) from error
