"""The kernels of `sweeps.cu`, cut to the types and sizes at hand."""

from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

from phaseless.arrays import dtype_of, library_of, namespace, zeros
from phaseless.runtime.pointwise import Pointwise, linear_rule
from phaseless.runtime.tracing import in_c

_TYPES = {"f": "float", "F": "float", "d": "double", "D": "double", "?": "bool"}
_STRIPS = 1056  # blocks of threads: eight for each multiprocessor of an H100
_REGISTERS = 96  # for data, of the 128 that each of 512 threads can have


def is_contiguous_cupy(array: Any) -> bool:
    return library_of(array) == "cupy" and array.flags.c_contiguous


def fuses(stage: Pointwise, array: Any) -> bool:
    rule = stage.rule or linear_rule
    return is_contiguous_cupy(array) and in_c(rule) is not None


def apply(stage: Pointwise, u: Any, rows: slice) -> Any:
    """`Pointwise.apply`, in one launch."""
    strips = max(min(_STRIPS // u.shape[0], u.shape[2] // 512), 1)
    return _launch("pointwise", stage, rows, [u], u, strips, THREADS=256, WIDTH=0)


def dense_sweep(stage: Pointwise, matrix: Any, z: Any) -> tuple[Any, Any] | None:
    """None for a batch, which matrix products serve better, and for rows too long for registers."""
    n, entry = matrix.shape[1], dtype_of(matrix).itemsize
    threads = 512 if n * entry > 8192 else 128
    columns = -(-n // threads)
    spare = 4 * _REGISTERS // columns - 2 * z.shape[1] * dtype_of(z).itemsize
    tile = min(spare // entry, 4)
    if z.shape[0] > 1 or tile < 1 or not (fuses(stage, matrix) and fuses(stage, z)):
        return None
    rows = stage.span
    strips = max(min(_STRIPS * 128 // threads, (rows.stop - rows.start) // (4 * tile)), 1)
    out = zeros((strips, *z.shape), z)
    sizes = {"THREADS": threads, "WIDTH": n, "COLUMNS": columns, "TILE": tile}
    sums = _launch("dense", stage, rows, [matrix, z, out], z, strips, **sizes)
    return namespace(z).sum(out, axis=0), sums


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
    sizes |= {"MODES": field.shape[1], "PARTS": 1 + (dtype_of(field).kind == "c")}
    sizes |= {f"HAS_{key}": int(value is not None) for key, value in data.items()}
    data = {key: stage.target if value is None else value for key, value in data.items()}
    types = data | {"Field": field, "Entry": arrays[0]}
    lines = [f"#define {key} {value}" for key, value in sizes.items()]
    lines += [f"typedef {_TYPES[dtype_of(value).char]} {key};" for key, value in types.items()]
    xp, systems = namespace(field), field.shape[0]
    sums = xp.empty((systems, strips, 2), dtype=xp.float64, device=field.device)
    bounds = map(np.int64, (rows.start, rows.stop))
    arguments = *arrays, sums, *bounds, *data.values(), np.int64(stage.target.shape[1])
    header = "\n".join([*lines, str(in_c(stage.rule or linear_rule))])
    run(header, name, (systems, strips), sizes["THREADS"], arguments)
    return xp.sum(sums, axis=1).T


def source(header: str) -> str:
    return header + files(__package__).joinpath("sweeps.cu").read_text("utf-8")


@cache
def _kernel(header: str, name: str) -> Any:
    return import_module("cupy").RawKernel(source(header), name)


def run(header: str, name: str, grid: tuple[int, int], threads: int, arguments: Any) -> None:
    with arguments[0].device:
        _kernel(header, name)(grid, (threads,), arguments)
