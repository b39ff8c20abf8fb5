"""Distances between estimates, allowing for what intensities cannot show."""

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, abs2, floating, norms, numeric
from phaseless.errors import InputError

Axis = int | tuple[int, ...] | None


def align(z: ArrayLike, x: ArrayLike, axis: Axis = None, *, conjugate: bool = False) -> Array:
    """Turn z by the global phase (for real arrays, the sign) that brings it closest to x.

    `axis` names the axes of one signal in a batch. With `conjugate`, conj(z) is tried too.
    """
    z, x = _doubles(z, x)
    overlap = np.sum(z.conj() * x, axis, keepdims=True)
    if conjugate:
        mirrored = np.sum(z * x, axis, keepdims=True)
        turned = z * phase_of(overlap), z.conj() * phase_of(mirrored)
        # The overlaps of a nearly real signal differ by less than their rounding.
        gaps = [np.sum(abs2(candidate - x), axis, keepdims=True) for candidate in turned]
        return np.where(gaps[0] <= gaps[1], *turned)
    return z * phase_of(overlap)


def relative_error(
    z: ArrayLike, x: ArrayLike, axis: Axis = None, *, conjugate: bool = False
) -> float | Array:
    """The least ‖z·exp(iφ) − x‖ / ‖x‖ over φ; one value per signal when `axis` is given."""
    z, x = _doubles(z, x)
    gap = np.sqrt(np.sum(abs2(align(z, x, axis, conjugate=conjugate) - x), axis))
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.where(gap == 0, 0.0, gap / np.sqrt(np.sum(abs2(x), axis)))
    return error if error.ndim else float(error)


def mode_distance(z: Array, x: Array) -> Array:
    """Relative distance of stacks (systems, modes, n), up to a unitary mix of the modes."""
    return norms(mix_modes(z, x) - x) / (norms(x) + TINY)


def mix_modes(z: Array, x: Array) -> Array:
    """The unitary mix of the modes of z that lies closest to x, which has at least as many."""
    overlaps = np.nan_to_num(x @ z.conj().mT, posinf=0, neginf=0)
    left, _, right = np.linalg.svd(overlaps, full_matrices=False)
    return left @ right @ z


def phase_of(values: Array) -> Array:
    """Of modulus 1, even at zero."""
    return np.where(values == 0, 1, np.sign(values))


def _doubles(z: ArrayLike, x: ArrayLike) -> tuple[Array, Array]:
    z, x = numeric(z, "The estimate"), numeric(x, "The truth")
    if z.shape != x.shape:
        raise InputError(
            f"The estimate has shape {z.shape} and the truth {x.shape}: give them one shape."
        )
    dtype = floating(single=False, is_complex="c" in (z.dtype.kind, x.dtype.kind))
    return z.astype(dtype, copy=False), x.astype(dtype, copy=False)
