"""A user's own PyTorch function as a forward model."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from phaseless.arrays import (
    Array,
    Shape,
    download,
    fixed_rng,
    floating,
    gaussian,
    is_single,
    numeric,
)
from phaseless.errors import InputError, extra
from phaseless.operators.base import Operator
from phaseless.operators.functions import as_shape, is_linear
from phaseless.operators.model import Gradients, Pullback

_TYPES = np.complex128, np.complex64, np.float64, np.float32  # of x, in the order they are tried


class Differentiable(Operator):
    """The field at the detector is `function(x, **parameters)`, on PyTorch tensors.

    The function need not be linear in x, and PyTorch gives its gradient. `parameters` maps names to
    first values, which `refine=` fits. x is complex, unless the function takes only real tensors.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        input_shape: int | Shape,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        torch, given = extra("torch", "torch"), {} if parameters is None else parameters
        if not callable(function) or not isinstance(given, Mapping) or "x" in given:
            raise InputError(
                "Differentiable takes function(x, **parameters), the shape of x, and a dict of "
                "the parameters' first values, none of which is named x."
            )
        self.function, self.input_shape = function, as_shape(input_shape, "input_shape")
        self.parameters = {name: _first_value(name, value) for name, value in given.items()}
        places = [value.device for value in given.values() if torch.is_tensor(value)]
        places = places or [torch.get_default_device(), *["cuda"] * torch.cuda.is_available()]
        u = self._first_field(places)
        self.output_shape, self.takes_real = u.shape, self._given.kind == "f"
        self.dtype = floating(single=is_single(u.dtype) or is_single(self._given), is_complex=True)
        self.is_linear = is_linear(self._field, self.input_shape, self._given)
        if self.is_linear and not self.parameters and not self._field(self._trial.real).imag.any():
            self.dtype = np.empty(
                0, self.dtype
            ).real.dtype  # like a real matrix, it hides conjugation
        self.linearize(self._trial.astype(complex), slice(0, self.shape[0]), ())  # has a gradient

    def _first_field(self, places: list[Any]) -> Array:
        """Find the device and the type of x that the function accepts."""
        errors = []
        for self._where in places:
            for dtype in _TYPES:
                self._given = np.dtype(dtype)
                self._trial = gaussian(fixed_rng(), self.input_shape, dtype)
                try:
                    return self._field(self._trial)
                except (RuntimeError, TypeError, IndexError) as error:
                    errors.append(error)
        raise InputError(
            f"The function failed on a tensor of shape {self.input_shape}: "
            f"{str(errors[0]).splitlines()[0]}"
        ) from errors[0]

    def _tensor(self, value: Array) -> Any:
        """Convert to the precision that the function takes, as a copy that it may overwrite."""
        bits = self._trial.real.dtype
        dtype = np.result_type(bits, np.complex64) if value.dtype.kind == "c" else bits
        return extra("torch", "torch").asarray(np.array(value, dtype), device=self._where)

    def _evaluated(self, x: Array, names: Collection[str] | None) -> tuple[Any, dict[str, Any]]:
        """Return the field, and the tensors of x and of the named parameters, to be traced."""
        torch, x = extra("torch", "torch"), x.reshape(self.input_shape)
        x = x.real if self._given.kind == "f" else x.astype(self._given, copy=False)
        values = {k: self._tensor(np.asarray(v)) for k, v in {"x": x, **self.parameters}.items()}
        traced = {} if names is None else {k: values[k].requires_grad_() for k in ("x", *names)}
        with torch.set_grad_enabled(names is not None):
            u = self.function(values.pop("x").clone(), **values)
        if not torch.is_tensor(u) or not (u.is_complex() or u.is_floating_point()) or not u.ndim:
            raise InputError(
                f"The function returned {type(u).__name__}, but must return the field at the "
                "detector as a PyTorch tensor."
            )
        return u, traced

    def _field(self, x: Array) -> Array:
        return download(self._evaluated(x, None)[0])

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        torch, (u, traced) = extra("torch", "torch"), self._evaluated(z, names)
        if not u.requires_grad:
            raise InputError(
                "The function's result has no gradient. Compute it from x by PyTorch's own "
                "operations, without detach(), item() or NumPy."
            )

        def pullback(v: Array, out: Gradients) -> None:
            v = np.array(v if u.is_complex() else v.real).reshape(u.shape)
            weights = torch.asarray(v, device=u.device).to(u.dtype)
            found = torch.autograd.grad(
                u, [*traced.values()], weights, retain_graph=True, materialize_grads=True
            )
            for name, gradient in zip(traced, map(download, found), strict=True):
                gradient = gradient if out[name].dtype.kind == "c" else gradient.real
                out[name] += gradient.reshape(out[name].shape)

        return self._like(download(u), z).reshape(1, -1), pullback

    def _like(self, u: Array, z: Array) -> Array:
        return (u if z.dtype.kind == "c" else u.real).astype(z.dtype)

    def forward_block(self, z: Array, rows: slice) -> Array:
        if self.takes_real and self.is_linear and z.imag.any():  # as a linear map must
            return (
                self.forward_block(z.real + 0j, rows) + 1j * self.forward_block(z.imag + 0j, rows)
            ).astype(z.dtype)
        return np.array([self._like(self._field(x), z).ravel() for x in z])

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        if not self.is_linear:
            raise InputError("This function is not linear in x, so it has no adjoint.")
        pullback = self.linearize(np.zeros_like(out[:1]), rows, ())[1]
        for v, g in zip(u, out, strict=True):
            pullback(v, {"x": g})
            if self.takes_real and self.is_complex:
                pullback(-1j * v, {"x": (imaginary := np.zeros_like(g))})
                g += 1j * imaginary


def _first_value(name: str, value: Any) -> Array:
    array = numeric(value, f"The parameter {name}")
    if not np.isfinite(array).all():
        raise InputError(f"The parameter {name} must be finite.")
    return array.astype(np.result_type(array, float))
