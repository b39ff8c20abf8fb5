"""Where files go: checked before the work, written whole or not at all, and over nothing."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from phaseless.errors import InputError


def check_destination(path: Path, suffixes: Collection[str], overwrite: bool) -> None:
    """Refuse now what could not be written after a long solve."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The output {path} must end in {' or '.join(suffixes)}.")
    try:
        if path.is_dir():
            raise InputError(f"The output {path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists. Choose another name, or replace it by --force or overwrite=True."
            )
        draft = draft_for(path)
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Create that folder, or choose another."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    draft = draft_for(path)
    try:
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def draft_for(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.part")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error


def free_name(stem: str, suffix: str) -> Path:
    """A name that replaces nothing."""
    path, number = Path(stem + suffix), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}{suffix}")
    return path
