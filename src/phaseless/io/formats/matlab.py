"""MATLAB files of level 4, 5 and 7.3. Vectors and numbers lose MATLAB's axes of length 1."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from phaseless.arrays import Array, Shape
from phaseless.io.entry import Entries, Entry, Request, Unreadable

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_CLASSES = {"double": "f8", "single": "f4", "logical": "?"} | {name: name for name in _INTEGERS}


def entries(path: Path, request: Request) -> Entries:
    with path.open("rb") as file:
        if file.read(12).startswith((b"# Created by", b"# name: ")):
            raise Unreadable("it is in Octave's text format. In Octave, write it by: save -v7")
    with _matio() as matio:
        listed = matio.whosmat(path)
    named = (request.name or "").strip("/").split("/")[0]
    found: Entries = {}
    for name in [named] if named in listed else listed:
        shape, kind = listed[name]
        if kind in ("struct", "sparse"):  # the list does not say what these hold
            found |= _members(name, _variable(path, name))
        elif (real := _CLASSES.get(str(kind).removeprefix("complex "))) and all(shape):
            dtype = np.promote_types(real, "F") if kind.startswith("complex") else real
            found[name] = Entry.declared(
                _squeezed(shape), dtype, partial(_array, path, name, dtype)
            )
    return found


@contextmanager
def _matio() -> Iterator[Any]:
    with warnings.catch_warnings(action="ignore"):  # of pandas, and of objects that are not used
        warnings.filterwarnings("error", "Unreadable variable")
        yield import_module("matio")


def _variable(path: Path, name: str) -> Any:
    """Read one variable. Objects stay as stored, so that no kind of them can get in the way."""
    with _matio() as matio:
        return matio.load_from_mat(path, variable_names=[name], raw_data=True, spmatrix=False)[name]


def _array(path: Path, name: str, dtype: Any) -> Array:
    value = _variable(path, name)
    return value.reshape(_squeezed(value.shape)).astype(dtype, copy=False)


def _members(name: str, value: Any) -> Iterator[tuple[str, Entry]]:
    if issparse(value):
        matrix = csc_array(value)
        matrix.check_format(full_check=True)  # a damaged index would be followed out of bounds
        yield name, Entry.held(matrix)
    elif type(value) is not np.ndarray or not value.size:
        return
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _members(f"{name}/{field}", value[field].item())
    else:
        yield name, Entry.held(value.reshape(_squeezed(value.shape)))


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1) if len(shape) == 2 else shape
