"""The inverse Fisher information of one system, as a variance for each entry of x."""

import numpy as np

from phaseless.arrays import Array, fixed_rng, flat_real, floating
from phaseless.conditioning import Preconditioned

_LARGEST_JACOBIAN = 1 << 24  # entries
_DRAWS = 64  # leave each standard deviation uncertain by 9%


class _Jacobian:
    """From a real vector of changes in z (and in a background) to changes in y over their noise."""

    def __init__(self, scaled: Preconditioned, x: Array, variance: Array, background: bool) -> None:
        self.operator, self.columns = scaled.exact, scaled.columns
        self.field = floating(single=False, is_complex=self.operator.is_complex)
        split = x.dtype.kind == "c" and not self.operator.is_complex
        self.z = scaled.columns.reduce(np.stack([x.real, x.imag]) if split else x[None])
        self.z = self.z.astype(self.field if x.dtype.kind == "c" else float)
        rows = 1 if scaled.rows is None else scaled.rows
        self.sensitivity = (
            2 * self.operator.apply(self.z.astype(self.field)) / rows**2 / variance**0.5
        )
        self.size = flat_real(self.z[None]).size
        # Unknowns of one size keep the information well conditioned.
        self.unit = np.sqrt(np.sum(abs(self.sensitivity) ** 2))
        self.sensitivity /= self.unit
        self.flat = background * variance**-0.5 / np.linalg.norm(variance**-0.5)

    def as_z(self, changes: Array) -> Array:
        return np.ascontiguousarray(changes[:, :-1]).view(self.z.dtype).reshape(-1, *self.z.shape)

    def __call__(self, changes: Array) -> Array:
        u = self.operator.apply(self.as_z(changes).astype(self.field))
        return (u * self.sensitivity.conj()).real.sum(axis=1) + changes[:, -1:] * self.flat

    def transposed(self, r: Array) -> Array:
        g = self.operator.apply_adjoint(r[:, None] * self.sensitivity)
        return np.column_stack(
            [flat_real(g if self.z.dtype.kind == "c" else g.real), r @ self.flat]
        )


def entry_variances(scaled: Preconditioned, x: Array, variance: Array, background: bool) -> Array:
    """Variances of x's real parts, plus i times those of its imaginary parts if it is complex.

    `variance` is that of y, and infinite for entries that are not used. With `background`, a flat
    one is unknown too. Large problems take random draws of the error, each found by conjugate
    gradients, in place of the inverse.
    """
    jacobian = _Jacobian(scaled, x, variance, background)
    width, total = jacobian.size + 1, np.zeros(len(x), x.dtype)
    gauge = 1 if x.dtype.kind == "c" else 0
    if width * len(variance) <= _LARGEST_JACOBIAN:
        transposed = jacobian(np.eye(width))
        values, axes = np.linalg.eigh(transposed @ transposed.T)
        null = gauge + (not background)
        groups = [(axes[:, null:] / np.sqrt(np.maximum(values[null:], 1e-15 * values[-1]))).T]
    else:
        groups = (_drawn_error(jacobian, rng) for rng in [fixed_rng()] * _DRAWS)  # type: ignore[assignment]
    for changes in groups:
        modes = scaled.columns.expand(jacobian.as_z(changes)) / jacobian.unit
        errors = modes[:, 0] if modes.shape[1] == 1 else modes[:, 0] + 1j * modes[:, 1]
        if gauge:  # errors are taken at the best global phase
            turn = 1j * x / np.linalg.norm(x)
            errors = errors - (errors @ turn.conj()).real[:, None] * turn
            total += 1j * np.sum(errors.imag**2, axis=0)
        total += np.sum(errors.real**2, axis=0)
    return total


def _drawn_error(jacobian: _Jacobian, rng: np.random.Generator) -> Array:
    from scipy.sparse.linalg import LinearOperator, cg

    width = jacobian.size + 1
    information = LinearOperator(
        (width, width), lambda v: jacobian.transposed(jacobian(v[None]))[0], dtype=float
    )
    noise = jacobian.transposed(rng.standard_normal((1, len(jacobian.flat))))[0]
    return cg(information, noise, rtol=1e-2, maxiter=200)[0][None] / _DRAWS**0.5
