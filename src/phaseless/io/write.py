"""Results as .npz files; docs/command-line.md describes the format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np

from phaseless.errors import InputError
from phaseless.result import Result
from phaseless.version import __version__

FORMAT_VERSION = 1
_FIELDS = "x converged residual error_estimate iterations passes seen message history"


def check_destination(path: Path, suffix: str, overwrite: bool) -> None:
    """Refuse now what could not be written after a long solve."""
    if path.suffix.lower() != suffix:
        raise InputError(f"The output {path} must end in {suffix}.")
    if path.is_dir():
        raise InputError(f"The output {path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --force to replace it.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write into {path.parent}. Create that folder, or choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def save(result: Result, path: Path) -> None:
    arrays: dict[str, Any] = {name: getattr(result, name) for name in _FIELDS.split()}
    statuses = np.asarray(result.status)
    arrays["status"] = np.reshape([status.name for status in statuses.flat], statuses.shape)
    arrays["up_to_conjugation"] = result.up_to_conjugation
    for field in fields(result.noise):
        if (value := getattr(result.noise, field.name)) is not None:
            arrays[f"noise_{field.name}"] = value
    with replacing(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, phaseless_version=__version__, **arrays)


def free_name(stem: str, suffix: str) -> Path:
    """A name in the current folder that replaces nothing."""
    path, number = Path(stem + suffix), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}{suffix}")
    return path


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)
