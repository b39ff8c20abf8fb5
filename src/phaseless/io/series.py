"""Many files as one stack of frames."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.io.entry import Entry, Unreadable
from phaseless.io.formats import CAMERAS, READERS

_NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?)")
_BEFORE_A_SIGN = re.compile(r"[-_ =(\[/\\]$")
_LENGTH = re.compile(r"[_ ]?[nuµμmc]m(?![a-z])")


def exists(source: str) -> bool:
    """Whether this is a file, a folder, or a pattern that some file matches."""
    return os.path.exists(source) or bool(glob(source))


def files(source: str) -> list[Path]:
    """What a pattern matches, or the frames in a folder."""
    if not os.path.isdir(source):
        return [Path(file) for file in glob(source) if os.path.isfile(file)]
    found = [Path(source, file) for file in glob("*", root_dir=source)]
    known = [file for file in found if file.suffix.lower() in READERS and file.is_file()]
    # Beside pictures, other files are notes.
    frames = [f for f in known if READERS[f.suffix.lower()] in CAMERAS] or known
    patterns = [_NUMBER.sub("*", file.name).lower() for file in frames]
    for usual, count in Counter(patterns).most_common(1):
        if 1 < count < len(frames):
            like, odd = (
                min(
                    f
                    for f, pattern in zip(frames, patterns, strict=True)
                    if (pattern == usual) == same
                )
                for same in (True, False)
            )
            raise InputError(
                f"In {source}, {odd.name} is not named like the frames. Move it away, or choose "
                f'the frames by a pattern: "{Path(source, _NUMBER.sub("*", like.name))}".'
            )
    return frames


def in_natural_order(files: list[Path]) -> list[Path]:
    """Sort files by the numbers in their names: 2 before 10, and z_-50 before z_-10.

    A hyphen between a word and a number only joins them, as in frame-2, if every name has it.
    """
    parts = {file: _NUMBER.split(str(file).lower()) for file in files}
    signed = {
        i
        for words in parts.values()
        for i in range(1, len(words), 2)
        if words[i][0] != "-" or _BEFORE_A_SIGN.search(words[i - 1]) or (i, words[0]) == (1, "")
    }

    def key(file: Path) -> list[Any]:
        return [
            word if i % 2 == 0 else float(word) if i in signed else -float(word)
            for i, word in enumerate(parts[file])
        ]

    ordered = sorted(sorted(files), key=key)
    pairs = zip(parts[ordered[0]], parts[ordered[-1]], strict=False)
    place = next((i for i, (a, b) in enumerate(pairs) if a != b), 0)
    if place % 2 and place not in signed and _LENGTH.match(parts[ordered[0]][place + 1]):
        warnings.warn(
            f"The frames run from {ordered[0].name} to {ordered[-1].name}. If the hyphens are "
            "minus signs, give the distances in that order too.",
            stacklevel=2,
        )
    return ordered


def stack(files: list[Path], read: Callable[[Path], Array]) -> Entry:
    """Stack files along a new first axis, which files that are stacks share with their own.

    Of such stacks, the last may be shorter, as a detector leaves it.
    """
    if not files:
        raise Unreadable("there are no frames in it")
    files = in_natural_order(files)
    first = read(files[0])
    last = read(files[-1]) if len(files) > 1 else first
    frame, each = (first.shape[1:], len(first)) if first.ndim == 3 else (first.shape, 1)
    rest = min(len(last), each) if last.ndim == first.ndim == 3 else 1
    shape = ((len(files) - 1) * each + rest, *frame)

    def read_all() -> Array:
        frames = np.empty(shape, first.dtype)
        for index, file in enumerate(files):
            piece = last if index == len(files) - 1 else read(file) if index else first
            place = frames[index * each :][:each]
            fits = piece.shape == place.shape or (piece.shape == frame and len(place) == 1)
            if not fits or piece.dtype.name != first.dtype.name:
                raise Unreadable(
                    f"{file.name} is {piece.shape} of {piece.dtype}, but {files[0].name} is "
                    f"{first.shape} of {first.dtype}. Choose like frames by a pattern with *"
                )
            place[...] = piece
        return frames

    return Entry.declared(shape, first.dtype, read_all)
