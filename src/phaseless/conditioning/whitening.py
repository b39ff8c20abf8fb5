"""Orthogonal columns for a matrix, through its Gram matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from phaseless.arrays import Array, flat_real, floating, is_single
from phaseless.conditioning.scaling import Preconditioned, balance, checked_row_energy, lit_rows
from phaseless.operators.coordinates import Basis
from phaseless.operators.dense import Dense
from phaseless.operators.rescaled import Rescaled
from phaseless.operators.storage.partitioned import Partitioned
from phaseless.runtime.threads import in_threads, split

_BALANCING_ROUNDS = 4


def whitened(matrix: Dense | Partitioned, real: bool, vectors: int) -> Preconditioned:
    """With `real`, P is real, and so is the x that it yields."""
    energy = checked_row_energy(matrix)
    unit = float(np.sqrt(matrix.shape[1] / energy.mean()))
    unit = 1 if 1e-3 < unit < 1e3 else unit  # only to keep single precision in range
    rows = balance(energy)
    for _ in range(_BALANCING_ROUNDS):
        scaled, leverage = _whiten(matrix, rows, unit, real, vectors)
        # Rows that were alike need not be once the columns are: a few columns may have set them.
        correction = None if leverage is None else balance(leverage)
        if correction is None:
            break
        rows = correction if rows is None else rows * correction
    return scaled


def _whiten(
    matrix: Dense | Partitioned, rows: Array | None, unit: float, real: bool, vectors: int
) -> tuple[Preconditioned, Array | None]:
    m, n = matrix.shape
    for single in (True, False):
        dtype = floating(single=single, is_complex=matrix.is_complex)
        if isinstance(matrix, Partitioned):
            gram: Any = sum(matrix.each(_gram_of_part, [unit, dtype, real], rows))
        else:
            source, blocks = _scaled_rows(matrix, rows, unit, dtype), matrix.blocks(n)
            if len(blocks) == 1:
                source = source(blocks[0]).__getitem__
            gram = _gram(source, blocks, real)
        root = _inverse_root(gram, 20 * n if single else 1e10)
        if root is not None:
            break
    triangular = root is not None
    if root is None:
        root = _pseudo_inverse_root(gram, 1e-12 if is_single(matrix.dtype) else 1e-14)
    root *= m**0.5
    seen = gram.diagonal().real > 0
    columns = Basis(root.astype(np.promote_types(root.dtype, float)) * unit, seen, triangular)
    exact = Rescaled(matrix, rows, columns)

    def product(block: slice) -> Array:
        return _times_triangle(source(block), root) if triangular else source(block) @ root

    packed = matrix.pack(columns.width, product, vectors) if isinstance(matrix, Dense) else None
    copy, restore, leverage = packed or (exact, np.ones(1), None)
    fast = copy if len(restore) == 1 else Rescaled(copy, restore)
    determined = columns.width == np.count_nonzero(seen)
    return Preconditioned(
        exact, fast, columns, seen, rows, lit_rows(matrix), True, determined
    ), leverage


def _scaled_rows(
    matrix: Dense, rows: Array | None, unit: float, dtype: np.dtype[np.generic]
) -> Callable[[slice], Array]:
    def source(block: slice) -> Array:
        part = matrix.matrix[block]
        scale = np.float64(unit) if rows is None else unit * rows[block, None]
        if rows is None and unit == 1:
            return part.astype(dtype, order="C")
        return (part * scale).astype(dtype, order="C")

    return source


def _gram_of_part(part: Dense, unit: float, dtype: Any, real: bool, rows: Array | None) -> Array:
    return _gram(_scaled_rows(part, rows, unit, dtype), part.blocks(part.shape[1]), real)


def _times_triangle(part: Array, upper: Array) -> Array:
    """In place, by panels of columns from the right, which skips a third of the work."""
    for panel in reversed(split(len(upper), 3)):
        part[:, panel] = part[:, : panel.stop] @ upper[: panel.stop, panel]
    return part


def _gram(source: Callable[[slice], Array], blocks: Sequence[slice], real: bool) -> Array:
    def share(run: Sequence[slice]) -> Array:
        total = None
        for block in run:
            part = source(block)
            pairs = flat_real(part)
            square = pairs.T @ pairs  # NumPy computes half of it, but only for real arrays
            if part.dtype.kind == "c":
                inner = square[0::2, 0::2] + square[1::2, 1::2]
                square = inner if real else inner + 1j * (square[0::2, 1::2] - square[1::2, 0::2])
            total = square if total is None else np.add(total, square, out=total)
        assert total is not None
        return total

    first, *others = in_threads(share, blocks)
    return sum(others, first)


def _inverse_root(gram: Array, trace_limit: float) -> Array | None:
    """P with Pᴴ gram P = I, if the gram, scaled to a unit diagonal, has a tame inverse."""
    from scipy.linalg import get_lapack_funcs

    diagonal = gram.diagonal().real
    if diagonal.min() <= np.finfo(gram.dtype).tiny ** 0.5:
        return None
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (gram,))
    factor, failed = factorise(gram)
    if failed:
        return None
    root = np.ascontiguousarray(invert(factor, overwrite_c=True)[0])
    pairs = flat_real(root)
    return root if diagonal @ np.vecdot(pairs, pairs) < trace_limit else None


def _pseudo_inverse_root(gram: Array, cutoff: float) -> Array:
    """The same on the directions that the matrix sees."""
    diagonal = gram.diagonal().real
    scale = np.divide(1, np.sqrt(diagonal), where=diagonal > 0, out=np.zeros(len(gram)))
    values, directions = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > cutoff * values[-1]
    return np.ascontiguousarray(scale[:, None] * directions[:, kept] / np.sqrt(values[kept]))
