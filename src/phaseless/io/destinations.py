"""Where files go: checked before the work, written whole or not at all, and over nothing."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from phaseless.errors import InputError
from phaseless.io import inputs


def check_destination(path: Path, suffixes: Collection[str], overwrite: bool) -> None:
    """Refuse now what could not be written after a long solve."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The output {path} must end in {' or '.join(suffixes)}.")
    with writing(path, remedy=" Create that folder, or choose another."):
        if path.is_dir():
            raise InputError(f"The output {path} is a folder. Name a file.")
        if inputs.include(path):
            raise InputError(f"{path} is an input, which is never replaced. Choose another name.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists. Choose another name, or replace it by --force or overwrite=True."
            )
        draft = _draft_for(path)
        draft.touch()
        draft.unlink()


def write_file(path: Path, content: bytes | Callable[[BinaryIO], object], overwrite: bool) -> Path:
    """Write a file that gets its name only once it is whole, and return where it is.

    Without `overwrite`, a file that has appeared at `path` stays, and this one becomes NAME-2.
    """
    draft = _draft_for(path)
    with writing(path):
        try:
            with draft.open("w+b") as file:
                content(file) if callable(content) else file.write(content)
                file.flush()
                os.fsync(file.fileno())
            return draft.replace(path if overwrite else _claimed(path))
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, remedy: str = "") -> Iterator[None]:
    """Report a full disk, a size limit or a missing permission as one line."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.{remedy}") from error


def make_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def free_name(stem: str, suffix: str) -> Path:
    """Return the first of NAME, NAME-2, NAME-3, … that does not exist."""
    return next(path for path in _numbered(stem, suffix) if not path.exists())


def _numbered(stem: str, suffix: str) -> Iterator[Path]:
    yield Path(stem + suffix)
    yield from (Path(f"{stem}-{number}{suffix}") for number in count(2))


def _claimed(path: Path) -> Path:
    """Take a free name by creating the file, which two processes cannot both do."""
    names = _numbered(str(path.with_suffix("")), path.suffix)
    while True:
        with suppress(FileExistsError):
            (path := next(names)).touch(exist_ok=False)
            return path


def _draft_for(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.part")
