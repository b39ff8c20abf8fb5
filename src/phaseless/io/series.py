"""Many files as one stack of frames."""

import os
import re
from collections import Counter
from collections.abc import Callable
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.io.entry import Entry, Unreadable
from phaseless.io.formats import READERS

_NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?)")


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
    frames = [f for f in known if READERS[f.suffix.lower()] in ("tiff", "picture")] or known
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
                f"the frames by a pattern: '{Path(source, _NUMBER.sub('*', like.name))}'."
            )
    return frames


def in_natural_order(files: list[Path]) -> list[Path]:
    """2 before 10. A hyphen is a minus sign only at a place where some name goes without it."""
    parts = {file: _NUMBER.split(str(file).lower()) for file in files}
    unsigned = {i for words in parts.values() for i, word in enumerate(words) if word[:1] != "-"}

    def key(file: Path) -> list[Any]:
        return [
            word if i % 2 == 0 else float(word) if i in unsigned else -float(word)
            for i, word in enumerate(parts[file])
        ]

    return sorted(sorted(files), key=key)


def stack(files: list[Path], read: Callable[[Path], Array]) -> Entry:
    """Along a new first axis, which files that are stacks themselves share with their own."""
    if not files:
        raise Unreadable("there are no frames in it")
    files = in_natural_order(files)
    first = read(files[0])
    whole = (len(files), *first.shape)
    shape = (len(files) * len(first), *first.shape[1:]) if first.ndim == 3 else whole

    def read_all() -> Array:
        frames = np.empty(whole, first.dtype)
        for index, file in enumerate(files):
            frame = read(file) if index else first
            if (frame.shape, frame.dtype.name) != (first.shape, first.dtype.name):
                raise Unreadable(
                    f"{file.name} is {frame.shape} of {frame.dtype}, but {files[0].name} is "
                    f"{first.shape} of {first.dtype}. Choose like frames by a pattern with *"
                )
            frames[index] = frame
        return frames.reshape(shape)

    return Entry.declared(shape, first.dtype, read_all)
