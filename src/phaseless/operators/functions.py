"""The user's own forward and adjoint functions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from phaseless.arrays import Array, Shape, fixed_rng, floating, gaussian, is_single, numeric
from phaseless.errors import InputError
from phaseless.operators.base import Operator

_AGREE = 1e-3  # far above the rounding of single precision, and far below a missing conj()


def as_shape(value: int | Shape, name: str) -> Shape:
    sizes = np.atleast_1d(value)
    if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise InputError(f"{name} is {value!r}, but must be one or more positive integers.")
    return tuple(sizes.tolist())


class Functions(Operator):
    def __init__(
        self,
        forward: Callable[[Array], ArrayLike],
        adjoint: Callable[[Array], ArrayLike],
        input_shape: int | Shape,
        output_shape: int | Shape,
    ) -> None:
        self._forward, self._adjoint = forward, adjoint
        self.input_shape = as_shape(input_shape, "input_shape")
        self.output_shape = as_shape(output_shape, "output_shape")
        rng = fixed_rng()
        u = _try(forward, "forward", gaussian(rng, self.input_shape, float), self.output_shape)
        self.dtype = floating(single=is_single(u.dtype), is_complex=u.dtype.kind == "c")
        if not is_linear(lambda x: np.asarray(forward(x)), self.input_shape, self.dtype):
            raise InputError(
                "A's forward function is not linear, so it has no adjoint. Write it in PyTorch, "
                "and pass operators.Differentiable(function, input_shape). It must return the "
                "field, not its modulus."
            )
        _try(adjoint, "adjoint", gaussian(rng, self.output_shape, self.dtype), self.input_shape)
        check_adjoint(self)

    def forward_block(self, z: Array, rows: slice) -> Array:
        u = np.empty((len(z), self.shape[0]), z.dtype)
        for i, vector in enumerate(z):
            u[i] = self._result(self._forward(vector.reshape(self.input_shape).copy()))
        return u

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        for i, vector in enumerate(u):
            out[i] += self._result(self._adjoint(vector.reshape(self.output_shape)))

    def _result(self, values: ArrayLike) -> Array:
        return np.ravel(values) if self.is_complex else np.ravel(values).real


def _try(function: Callable[[Array], ArrayLike], name: str, given: Array, wanted: Shape) -> Array:
    try:
        returned = function(given)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"A's {name} function failed on an array of shape {given.shape} ({error}). Give both "
            "functions (matvec and rmatvec for a LinearOperator), and check the two shapes."
        ) from error
    result = numeric(returned, f"The result of A's {name} function")
    if result.shape != wanted:
        raise InputError(
            f"A's {name} function returned shape {result.shape}, not {wanted}. "
            "Correct the function or the stated shapes."
        )
    if not np.isfinite(result).all():
        raise InputError(f"A's {name} function returned NaN or infinity. A must be finite.")
    return result


def is_linear(function: Callable[[Array], Array], shape: Shape, dtype: DTypeLike) -> bool:
    """Tell whether a function adds and scales as a linear map does, on two random signals."""
    first, second = gaussian(fixed_rng(), (2, *shape), dtype)
    factor = 0.6 + 1.7j if np.dtype(dtype).kind == "c" else -1.7
    whole = np.array(function(first + factor * second))
    parts = np.array(function(first)) + factor * function(second)
    return bool(np.linalg.norm(whole - parts) <= _AGREE * np.linalg.norm(parts))


def check_adjoint(operator: Operator) -> None:
    """Raise `InputError` unless ⟨u, A x⟩ = ⟨Aᴴu, x⟩ for random x and u."""
    rng = fixed_rng()
    m, n = operator.shape
    double = floating(single=False, is_complex=operator.is_complex)
    x, u = gaussian(rng, (2, 1, n), double), gaussian(rng, (2, operator.states, m), double)
    image, back = operator.apply(x), operator.apply_adjoint(u)
    left, right = np.vecdot(u, image).sum(axis=1), np.vecdot(back, x)[:, 0]
    allowed = _AGREE * np.linalg.norm(image)
    if np.linalg.norm(left - right) <= allowed:
        return
    if not is_linear(operator.apply, x.shape, double):
        raise InputError("A is not linear, so it has no adjoint: see operators.Differentiable.")
    ratio = np.vdot(left, right) / (np.vdot(left, left) or 1)
    if ratio and np.linalg.norm(left - right / ratio) <= allowed:
        cause = f"It is {abs(ratio):.6g} times too large: check the normalisation of any FFT."
    else:
        cause = "It must be the conjugate transpose of a linear map: look for a missing conj()."
    raise InputError(f"The adjoint does not match the forward map. {cause}")
