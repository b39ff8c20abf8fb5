"""Which array in a file is A or y, and which of its axes counts the frames."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError
from phaseless.io.entry import Entry
from phaseless.io.read import Contents


def pick_matrix(matrices: Contents, data: Contents) -> tuple[Any, Contents]:
    """The one array for which there is a y, and what is then left to be y."""

    def beside(matrix: Entry) -> Contents:
        if matrices.label != data.label or data.name is not None:
            return data
        taken = [name for name, entry in matrices.entries.items() if entry is matrix]
        return replace(data, entries={k: e for k, e in data.entries.items() if k not in taken})

    def fits(matrix: Entry) -> bool:
        if len(matrix.shape) < 2 or 1 in matrix.shape:
            return False
        measured = _can_be_y(matrix.shape[0], 1)
        return any(map(measured, beside(matrix).choices(measured).values()))

    A = matrices.pick(fits, "the matrix A")
    rest = beside(*matrices.choices(fits).values())
    if data.entries and not rest.entries:
        raise InputError(f"{data.label} holds only one array. Give A and Y, or an experiment file.")
    return A, rest


def pick_measurements(contents: Contents, count: int | None, least_axes: int, spare: bool) -> Array:
    """Read the one array that can be y. With `spare`, it may have more frames than `count`."""
    y = contents.pick(_can_be_y(count, least_axes, spare), "the measurements y")
    y = y.toarray() if hasattr(y, "toarray") else y
    if y.dtype.kind == "c":
        raise InputError(f"y is complex in {contents.label}, but must hold measured intensities.")
    if not y.ndim or not y.size:
        raise InputError(f"y has shape {y.shape} in {contents.label}, so there is nothing to fit.")
    return y


def _can_be_y(count: int | None, least_axes: int, spare: bool = False) -> Callable[[Entry], bool]:
    def fits(entry: Entry) -> bool:
        shape = entry.shape
        if entry.is_absent:
            return True
        plausible = entry.dtype.kind in "iuf" and len(shape) >= least_axes and prod(shape) > 1
        if not plausible or count is None:
            return plausible
        return count in (shape[0], shape[-1], _frames_of_a_cube(shape)) or (
            spare and count < shape[0]
        )

    return fits


def _frames_of_a_cube(shape: Shape) -> int | None:
    return shape[0] * shape[1] if len(shape) == 4 else None


def turning(
    shape: Shape, count: int | None, axis: Any, source: str, pictures: bool = False
) -> Callable[[Array], Array]:
    """Return what puts the frames of y first.

    MATLAB has them last, a vector may be a row, and `pictures` may lie along two axes of a scan.
    """
    is_cube = len(shape) == 4 and (count == _frames_of_a_cube(shape) or count != shape[-1])
    if pictures and axis is None and is_cube and count != shape[1]:  # that is a batch
        return lambda array: array.reshape(-1, *shape[2:])
    if axis is not None:
        if type(axis) is not int or not -len(shape) <= axis < len(shape):
            raise InputError(f"frame_axis is {axis!r}, but the shape is {shape} in {source}.")
    elif len(shape) == 2 and 1 in shape and count != 1:
        return np.ravel
    elif count == shape[-1] == shape[0] or (pictures and count is None):
        _check_one_way(shape, source)
    elif count == shape[-1] and not (len(shape) == 4 and count == shape[1]):
        axis = -1
    return lambda array: np.moveaxis(array, axis or 0, 0)


def one_for_each_frame(key: str, value: Any, axis: Any, source: str) -> Any:
    """The instrument's own array, with its frames first."""
    if isinstance(value, str):
        raise InputError(f"{key} is {value!r}, which is no file. Write a folder as {value}/.")
    if hasattr(value, "tocsr"):
        return value.tocsr()
    array = np.atleast_1d(numeric(value, key))
    if key == "distances":
        return array.ravel() if 1 in array.shape else array
    if key in ("positions", "illumination"):
        if array.ndim == 3 and array.shape[-1] == 2:  # along two axes of a scan
            return array.reshape(-1, 2)
        return array.T if array.ndim == 2 and len(array) == 2 < array.shape[1] else array
    if array.ndim < 3:
        return array
    if axis is None:
        _check_one_way(array.shape, source)
    return turning(array.shape, None, axis, key)(array)


def _check_one_way(shape: Shape, source: str) -> None:
    if Path(source).suffix.lower() == ".mat" and len(shape) == 3 and shape[0] >= shape[-1]:
        raise InputError(
            f"For {source}, a stack of shape {shape} may have its frames first or last. Give "
            "frame_axis (or --frame-axis): 0 for first, -1 for last, as is usual in MATLAB."
        )
