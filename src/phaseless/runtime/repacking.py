"""Compiled loops that copy numbers from one form to another in a single read."""

import numpy as np

from phaseless.arrays import Array
from phaseless.runtime.compiler import compiled

_LARGEST_CODE = 32767


def in_row_order(block: Array) -> Array:
    """As `ascontiguousarray`, which is up to nine times slower on a part of a Fortran matrix."""
    if block.flags.c_contiguous:
        return block
    _copy_by_strips(block, copy := np.empty(block.shape, block.dtype))
    return copy


@compiled
def _copy_by_strips(block: Array, copy: Array) -> None:
    for left in range(0, block.shape[1], 8):
        for i in range(len(block)):
            for j in range(left, min(left + 8, block.shape[1])):
                copy[i, j] = block[i, j]


@compiled
def quantise(block: Array, codes: Array, step: Array, energy: Array) -> None:
    """Round each row to 16-bit multiples of its own step, and note its squared norm."""
    for i in range(len(block)):
        total = 0.0
        for j in range(block.shape[1]):
            total += np.float64(block[i, j]) ** 2
        energy[i] = total
        # The bits of non-negative floats sort as integers do, and an integer maximum vectorises.
        unit, peak = (1 / np.sqrt(total) if total > 0 else 0.0), np.int32(0)
        for j in range(block.shape[1]):
            peak = max(peak, np.float32(abs(block[i, j]) * unit).view(np.int32))
        gain = unit * _LARGEST_CODE / np.int32(peak).view(np.float32) if peak else 0.0
        step[i] = 1 / gain if gain > 0 else 0.0
        for j in range(block.shape[1]):
            codes[i, j] = np.int32(np.rint(block[i, j] * gain))


@compiled
def split_planes(pairs: Array, planes: Array, adjoint: bool) -> None:
    """The three real factors of complex rows, for a product with `Planar` or with its adjoint."""
    for v in range(len(pairs)):
        for j in range(planes.shape[2]):
            real, imaginary = pairs[v, 2 * j], pairs[v, 2 * j + 1]
            planes[0, v, j] = real + imaginary
            planes[1, v, j] = -real if adjoint else -imaginary
            planes[2, v, j] = imaginary if adjoint else real


@compiled
def join_planes(planes: Array, pairs: Array, adjoint: bool) -> None:
    real, imaginary = (2, 1) if adjoint else (1, 2)
    for v in range(len(pairs)):
        for j in range(planes.shape[2]):
            pairs[v, 2 * j] = planes[0, v, j] + planes[real, v, j]
            pairs[v, 2 * j + 1] = planes[0, v, j] + planes[imaginary, v, j]


@compiled
def add_decoded(waves: Array, codes: Array, out: Array) -> None:
    """out += Σ over the frames of conj(codes) · waves, without a temporary."""
    for v in range(len(out)):
        for frame in range(len(codes)):
            for j in range(out.shape[1]):
                out[v, j] += np.conj(codes[frame, j]) * waves[v, frame, j]
