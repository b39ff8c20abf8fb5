"""Compiled sweeps.

Kernels are serial and release the GIL; `threads` spreads them over the cores.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from phaseless.arrays import Array
from phaseless.runtime.compiler import OPTIONS, compiled, prefetch, register
from phaseless.runtime.pointwise import FEEDBACK_ROWS, Pointwise, Rule, linear_rule
from phaseless.runtime.threads import add_shares, for_each, split, thread_count

_TILE = 4  # rows that share each load of z and each store of the gradient
_STRIP = 128
_TURNS = np.array([[1], [1j]], np.complex64)


@register_jitable(inline="always")
def _tile(matrix: Array, top: int) -> tuple[Array, Array, Array, Array]:
    """Four rows; a short last tile repeats the last row."""
    last = len(matrix) - 1
    second, third, fourth = min(top + 1, last), min(top + 2, last), min(top + 3, last)
    return matrix[top], matrix[second], matrix[third], matrix[fourth]


@register_jitable(**OPTIONS)
def _project(matrix: Array, top: int, z: Array, products: Array) -> None:
    a, b, c, d = _tile(matrix, top)
    real = z.dtype.type
    for v in range(len(z)):
        p = q = r = s = real(0)
        for j in range(z.shape[1]):
            p += real(a[j]) * z[v, j]
            q += real(b[j]) * z[v, j]
            r += real(c[j]) * z[v, j]
            s += real(d[j]) * z[v, j]
        products[v, 0], products[v, 1], products[v, 2], products[v, 3] = p, q, r, s


@register_jitable(**OPTIONS)
def _backproject(matrix: Array, top: int, products: Array, out: Array) -> None:
    a, b, c, d = _tile(matrix, top)
    real, width = out.dtype.type, out.shape[1]
    next_tile = np.intp(matrix.ctypes.data) + (top + _TILE) * width * matrix.itemsize
    for left in range(0, width, _STRIP):
        # These rows are in cache, so memory would idle: fetch the next ones meanwhile.
        fetched = next_tile + left * _TILE * matrix.itemsize
        for offset in range(0, _STRIP * _TILE * matrix.itemsize, 64):
            prefetch(fetched + offset)
        for v in range(len(out)):
            p, q, r, s = products[v, 0], products[v, 1], products[v, 2], products[v, 3]
            for i in range(min(_STRIP, width - left)):
                j = max(left, 0) + i
                out[v, j] += p * real(a[j]) + q * real(b[j]) + r * real(c[j]) + s * real(d[j])


@register_jitable(**OPTIONS)
def _feed_back(origin: Array, out: Array, feedback: float, parts: int, z: Array) -> None:
    """z = origin − feedback · `_adjoint_of(out)`, all as `_real_vectors`."""
    step = z.dtype.type(feedback)
    for v in range(0, len(z), parts):
        if parts == 1:
            for j in range(z.shape[1]):
                z[v, j] = origin[v, j] - step * out[v, j]
            continue
        for pair in range(z.shape[1] // 2):
            j, k = 2 * pair, 2 * pair + 1
            real = origin[v, j] - step * (out[v, j] + out[v + 1, k])
            imaginary = origin[v + 1, j] - step * (out[v + 1, j] - out[v, k])
            z[v, j], z[v, k], z[v + 1, j], z[v + 1, k] = real, -imaginary, imaginary, real


@cache
def _sweep_kernel(rule: Rule, modes: int, parts: int) -> Callable[..., Any]:
    """φ over a block, for fields of so many modes, each of one (real) or two (complex) parts.

    With a matrix, the field is computed and sent back four rows at a time, while those rows are
    in cache: `u` is then only scratch space, with its parts apart. Without one, `u` is the whole
    block, with its parts interleaved as NumPy stores them.
    """
    name = register(rule)

    def kernel(  # type: ignore[no-untyped-def]
        target, weight, censored, parameters, offset, row, scale, feedback,
        matrix, z, out, u, first, stop,
    ):  # fmt: skip
        real = target.dtype.type
        sums = np.zeros((2, len(target)))
        stride = stop - first if matrix is None else _TILE
        if matrix is not None:
            moving = z.copy()
        for top in range(first, stop, stride):
            count = min(stride, stop - top)
            if matrix is not None:
                if feedback and (top - first) % FEEDBACK_ROWS == 0:
                    _feed_back(z, out, feedback, parts, moving)
                _project(matrix, top, moving, u)
                u[:, count:] = 0
            for s in range(len(target)):
                own = (real(0), real(0), real(0))
                if parameters is not None:
                    own = (real(parameters[s, 0]), real(parameters[s, 1]), real(parameters[s, 2]))
                loss = derivative = 0.0
                for i in range(count):
                    at = max(top, 0) + i  # provably not negative, so the loop vectorises
                    gain = real(1) if scale is None else real(scale[at])
                    power = real(0)
                    for mode in range(modes):
                        for part in range(parts):
                            if matrix is None:
                                field = gain * u[s * modes + mode, i * parts + part]
                            else:
                                field = gain * u[(s * modes + mode) * parts + part, i]
                            if offset is not None:
                                field += offset[s, mode, at * parts + part]
                            power += field * field
                    extra = real(1) if row is None else row[at]
                    factor, misfit = rule(power, target[s, at], extra, own)
                    share = real(1) if weight is None else real(weight[s, at])
                    if censored is not None:
                        share = real(0) if censored[s, at] & (misfit >= 0) else share
                    factor *= share
                    loss += share * misfit * misfit
                    derivative += factor * extra
                    for mode in range(modes):
                        for part in range(parts):
                            if matrix is None:
                                place = s * modes + mode, i * parts + part
                            else:
                                place = (s * modes + mode) * parts + part, i
                            field = gain * u[place]
                            if offset is not None:
                                field += offset[s, mode, at * parts + part]
                            u[place] = gain * factor * field
                sums[0, s] += loss
                sums[1, s] += derivative
            if matrix is not None:
                _backproject(matrix, top, u, out)
        return sums

    return compiled(kernel, name, modes, parts)


def _bound(stage: Pointwise, like: Array) -> Callable[..., Array]:
    """The kernel for fields `like` these, still to be given its operands and its rows."""
    kernel = _sweep_kernel(stage.rule or linear_rule, like.shape[1], 1 + (like.dtype.kind == "c"))
    if stage.offset is not None:
        stage = stage._replace(offset=stage.offset.view(stage.offset.real.dtype))
    return partial(kernel, *stage.arrays.values(), float(stage.feedback))


def apply(stage: Pointwise, u: Array, rows: slice) -> Array:
    """`Pointwise.apply`, in one read of the block."""
    pairs = u.reshape(-1, u.shape[2]).view(u.real.dtype)
    return _bound(stage, u)(None, None, None, pairs, rows.start, rows.stop)


def _real_vectors(z: Array) -> Array:
    """Re(a·z) and Im(a·z) are real dot products of a's pairs with two vectors."""
    if z.dtype.kind != "c":
        return z
    return (z.conj()[:, None] * _TURNS).reshape(-1, z.shape[1]).view(z.real.dtype)


def _adjoint_of(sums: Array, dtype: np.dtype[Any]) -> Array:
    """Aᴴu, from the sums of a's pairs weighted by Re u and by Im u."""
    if dtype.kind != "c":
        return sums
    pairs = sums.view(dtype).conj()
    return pairs[0::2] + 1j * pairs[1::2]


def dense_sweep(stage: Pointwise, matrix: Array, z: Array) -> tuple[Array, Array]:
    """Aᴴ φ(A z) on all cores, for a real matrix or a complex one stored as real pairs."""
    kernel, vectors = _bound(stage, z), _real_vectors(z.reshape(-1, z.shape[2]))

    def share(rows: slice) -> tuple[Array, Array]:
        out = np.zeros(vectors.shape, vectors.dtype)
        tile = np.empty((len(out), _TILE), out.dtype)
        return out, kernel(matrix, vectors, out, tile, rows.start, rows.stop)

    out, sums = add_shares(
        for_each(share, split(stage.span.stop, thread_count(), stage.span.start))
    )
    return _adjoint_of(out, z.dtype).reshape(z.shape), sums


@compiled
def _half_sweep(matrix: Array, vectors: Array, fields: Array, forward: bool) -> None:
    tile = np.zeros((len(vectors), _TILE), vectors.dtype)
    for top in range(0, len(matrix), _TILE):
        count = min(_TILE, len(matrix) - top)
        if forward:
            _project(matrix, top, vectors, tile)
        for v in range(len(tile)):
            for i in range(_TILE):
                if not forward:
                    tile[v, i] = fields[v, top + i] if i < count else 0
                elif i < count:
                    fields[v, top + i] = tile[v, i]
        if not forward:
            _backproject(matrix, top, tile, vectors)


def dense_forward(matrix: Array, z: Array) -> Array:
    """A z, for a matrix of a type that BLAS cannot read."""
    vectors = _real_vectors(np.ascontiguousarray(z))
    u = np.empty((len(vectors), len(matrix)), vectors.dtype)
    _half_sweep(matrix, vectors, u, True)
    return u[0::2] + 1j * u[1::2] if z.dtype.kind == "c" else u


def dense_adjoint(matrix: Array, u: Array) -> Array:
    fields = np.stack([u.real, u.imag], axis=1) if u.dtype.kind == "c" else u
    fields = np.ascontiguousarray(fields.reshape(-1, len(matrix)))
    out = np.zeros((len(fields), matrix.shape[1]), fields.dtype)
    _half_sweep(matrix, out, fields, False)
    return _adjoint_of(out, u.dtype)
