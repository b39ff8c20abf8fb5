"""The kernels of `sweeps.cu`, cut to the types and sizes at hand."""

from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

from phaseless.arrays import library_of
from phaseless.runtime.cuda.tracing import in_c
from phaseless.runtime.device_array import DeviceArray
from phaseless.runtime.pointwise import Pointwise, linear_rule

_TYPES = {"f": "float", "F": "float", "d": "double", "D": "double", "?": "bool"}
_STRIPS = 1056  # blocks of threads: eight for each multiprocessor of an H100
_REGISTERS = 96  # for data, of the 128 that each of 512 threads can have


def is_cupy(array: DeviceArray) -> bool:
    return library_of(array.data) == "cupy"


def fuses(stage: Pointwise, array: Any) -> bool:
    rule = stage.rule or linear_rule
    return is_cupy(array) and array.data.flags.c_contiguous and in_c(rule) is not None


def apply(stage: Pointwise, u: Any, rows: slice) -> Any:
    """`Pointwise.apply`, in one launch."""
    strips = max(min(_STRIPS // len(u), u.shape[2] // 512), 1)
    return _launch("pointwise", stage, rows, [u], u, strips, THREADS=256, WIDTH=0)


def dense_sweep(stage: Pointwise, matrix: Any, z: Any) -> tuple[Any, Any] | None:
    """None for a batch, which matrix products serve better, and for rows too long for registers."""
    n = matrix.shape[1]
    threads = 512 if n * matrix.dtype.itemsize > 8192 else 128
    columns = -(-n // threads)
    spare = 4 * _REGISTERS // columns - 2 * z.shape[1] * z.dtype.itemsize
    tile = min(spare // matrix.dtype.itemsize, 4)
    if len(z) > 1 or tile < 1 or not (fuses(stage, matrix) and fuses(stage, z)):
        return None
    rows = stage.span
    strips = max(min(_STRIPS * 128 // threads, (rows.stop - rows.start) // (4 * tile)), 1)
    out = np.empty((strips, *z.shape), z.dtype, like=z)
    sizes = {"THREADS": threads, "WIDTH": n, "COLUMNS": columns, "TILE": tile}
    sums = _launch("dense", stage, rows, [matrix, z, out], z, strips, **sizes)
    return out.sum(axis=0), sums


def _launch(
    name: str,
    stage: Pointwise,
    rows: slice,
    arrays: list[Any],
    field: Any,
    strips: int,
    **sizes: int,
) -> Any:
    data = {key.capitalize(): value for key, value in stage.arrays.items()}
    sizes |= {"MODES": field.shape[1], "PARTS": 1 + (field.dtype.kind == "c")}
    sizes |= {f"HAS_{key}": int(value is not None) for key, value in data.items()}
    data = {key: stage.target if value is None else value for key, value in data.items()}
    types = data | {"Field": field, "Entry": arrays[0]}
    lines = [f"#define {key} {value}" for key, value in sizes.items()]
    lines += [f"typedef {_TYPES[value.dtype.char]} {key};" for key, value in types.items()]
    lines.append(f"typedef {'float' if field.device.single else 'double'} Sum;")
    sums = np.empty((len(field), strips, 2), float, like=field)
    bounds = map(np.int64, (rows.start, rows.stop))
    operands = [array.data for array in (*arrays, sums)], [a.data for a in data.values()]
    arguments = *operands[0], *bounds, *operands[1], np.int64(stage.target.shape[1])
    header = "\n".join([*lines, str(in_c(stage.rule or linear_rule))])
    run(header, name, (len(field), strips), sizes["THREADS"], arguments)
    return sums.sum(axis=1).T


def source(header: str) -> str:
    return header + files(__package__).joinpath("sweeps.cu").read_text("utf-8")


@cache
def _kernel(header: str, name: str) -> Any:
    return import_module("cupy").RawKernel(source(header), name)


def run(header: str, name: str, grid: tuple[int, int], threads: int, arguments: Any) -> None:
    with arguments[0].device:
        _kernel(header, name)(grid, (threads,), arguments)
