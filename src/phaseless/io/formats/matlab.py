"""MATLAB files of level 4, 5 and 7.3. Vectors and numbers lose MATLAB's axes of length 1."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Shape
from phaseless.io.entry import Entries, Entry, check_room

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_CLASSES = {"double": "f8", "single": "f4", "logical": "?"} | {name: name for name in _INTEGERS}


def entries(path: Path, name: str | None) -> Entries:
    with path.open("rb") as file:
        is_hdf5 = file.read(516)[512:] == b"\x89HDF"
    return dict(_level_7_3(path) if is_hdf5 else _level_5(path, name))


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1) if len(shape) == 2 else shape


def _level_5(path: Path, name: str | None) -> Iterator[tuple[str, Entry]]:
    """Headers do not say what is complex, nor what a struct holds, so the variables are read."""
    from scipy.io import loadmat, whosmat

    listed = {key: (shape, kind) for key, shape, kind in whosmat(path, appendmat=False)}
    wanted = [key for key in listed if key == (name or "").split("/")[0]] or list(listed)
    for key in wanted:
        shape, kind = listed[key]
        if kind != "sparse":
            check_room(shape, _CLASSES.get(kind, object))
    with warnings.catch_warnings(action="error", category=UserWarning):  # on unreadable variables
        variables = loadmat(path, appendmat=False, variable_names=wanted)
    for key in wanted:
        yield from _members(key, variables[key], _CLASSES.get(listed[key][1]))


def _members(name: str, value: Any, dtype: str | None) -> Iterator[tuple[str, Entry]]:
    from scipy.sparse import csc_array, issparse

    if issparse(value):
        yield name, Entry.held(_checked(csc_array(value, dtype=bool if dtype == "?" else None)))
    elif not isinstance(value, np.ndarray) or not value.size:
        return
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _members(f"{name}/{field}", value[field].item(), None)
    else:
        if dtype and value.dtype.kind != "c":  # whole doubles are stored as small integers
            value = value.astype(dtype, copy=False)
        yield name, Entry.held(value.reshape(_squeezed(value.shape)))


def _level_7_3(path: Path) -> Iterator[tuple[str, Entry]]:
    import h5py

    from phaseless.io.formats.hdf5 import walk

    for name, item in walk(h5py.File(path, "r")):
        kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        if kind in _CLASSES and not name.startswith("#") and "MATLAB_empty" not in item.attrs:
            yield name, (_sparse if "MATLAB_sparse" in item.attrs else _dense)(item, kind)


def _dense(dataset: Any, kind: str) -> Entry:
    from phaseless.io.formats.hdf5 import entry

    stored = entry(dataset)  # with its axes reversed
    shape = _squeezed(stored.shape[::-1])
    dtype = np.dtype(bool) if kind == "logical" else stored.dtype
    return Entry(shape, dtype, lambda: stored.read().T.reshape(shape).astype(dtype, copy=False))


def _sparse(group: Any, kind: str) -> Entry:
    from scipy.sparse import csc_array

    from phaseless.io.formats.hdf5 import entry

    shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1
    if "data" not in group:
        return Entry.held(csc_array(shape, dtype=_CLASSES[kind]))
    parts = [entry(group[key]) for key in ("data", "ir", "jc")]
    dtype = np.dtype(bool) if kind == "logical" else parts[0].dtype
    return Entry(
        shape, dtype, lambda: _checked(csc_array(tuple(p.read() for p in parts), shape, dtype))
    )


def _checked(matrix: Any) -> Any:
    matrix.check_format(full_check=True)  # a damaged index would be followed out of bounds
    return matrix
