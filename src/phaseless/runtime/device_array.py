"""An array of any array API library, behind NumPy's protocols.

With it, the operators' blocks and the losses' rules, which are written for NumPy, run on a device
as they stand.
"""

from collections.abc import Callable
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from phaseless.arrays import download
from phaseless.runtime.devices import Device

T = TypeVar("T")
_NAMES = {"absolute": "abs", "conjugate": "conj", "power": "pow", "invert": "bitwise_invert"}
_TYPES = "bool int32 int64 float32 float64 complex64 complex128"


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device, self.xp = data, device, device.xp
        self.shape = tuple(data.shape)
        self.ndim, self.size = len(self.shape), prod(self.shape)
        self.dtype = next(np.dtype(n) for n in _TYPES.split() if getattr(self.xp, n) == data.dtype)

    def like(self, data: Any) -> "DeviceArray":
        return DeviceArray(data, self.device)

    def native(self, value: Any, dtype: Any) -> Any:
        """Any operand as the library's own array of that type."""
        kind = getattr(self.xp, self.device.narrowed(dtype).name)
        if isinstance(value, DeviceArray):
            return self.xp.astype(value.data, kind, copy=False)
        if np.ndim(value):
            return self.device.upload(np.asarray(value, dtype))
        return self.xp.full(
            (), np.asarray(value, dtype).item(), dtype=kind, device=self.device.where
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(download(self.data), dtype)

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        function = getattr(self.xp, _NAMES.get(ufunc.__name__, ufunc.__name__))
        dtype = options.get("dtype") or _common(inputs)
        if np.dtype(dtype).kind == "b" and ufunc is np.multiply:
            function = self.xp.logical_and
        result = self.like(function(*(self.native(value, dtype) for value in inputs)))
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS[function](self, *arguments, **options)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> "DeviceArray":
        return self.like(self.data[_spelled_out(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[_spelled_out(index)] = self.native(value, self.dtype)

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        converted = self.like(self.native(self, dtype))
        return converted.copy() if copy and converted.dtype == self.dtype else converted

    def copy(self) -> "DeviceArray":
        return self.like(self.xp.asarray(self.data, copy=True))

    def reshape(self, *shape: Any) -> "DeviceArray":
        return self.like(self.xp.reshape(self.data, shape if np.ndim(shape[0]) == 0 else shape[0]))

    def sum(self, axis: Any = None) -> "DeviceArray":
        return self.like(self.xp.sum(self.data, axis=axis))

    def conj(self) -> "DeviceArray":
        return self.like(self.xp.conj(self.data)) if self.dtype.kind == "c" else self

    @property
    def real(self) -> "DeviceArray":
        return self.like(self.xp.real(self.data)) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> "DeviceArray":
        return self.like(self.xp.imag(self.data)) if self.dtype.kind == "c" else 0 * self

    @property
    def T(self) -> "DeviceArray":
        return self.like(self.xp.permute_dims(self.data, tuple(reversed(range(self.ndim)))))


def held(constant: T, like: Any, make: Callable[[], Any] | None = None) -> T:
    """An operator's constant where `like` is; on a device, in its type, and uploaded only once."""
    if not isinstance(like, DeviceArray):
        return constant
    make = make or (lambda: np.asarray(constant, like.dtype))
    return like.like(like.device.held(constant, like.dtype, make))  # type: ignore[return-value]


def _common(values: Any) -> Any:
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _spelled_out(index: Any) -> Any:
    """The standard wants every axis accounted for."""
    index = index if isinstance(index, tuple) else (index,)
    return index if any(part is ... for part in index) else (*index, ...)


def _filled(name: str) -> Callable[..., Any]:
    def create(like: DeviceArray, shape: Any, dtype: Any = float) -> DeviceArray:
        kind = getattr(like.xp, like.device.narrowed(dtype).name)
        return like.like(getattr(like.xp, name)(shape, dtype=kind, device=like.device.where))

    return create


def _concatenate(like: DeviceArray, parts: Any, axis: int = 0) -> DeviceArray:
    return like.like(like.xp.concat([like.native(p, _common(parts)) for p in parts], axis=axis))


def _norm(like: DeviceArray, values: DeviceArray, axis: int) -> DeviceArray:
    return like.like(like.xp.linalg.vector_norm(values.data, axis=axis))


def _roll(like: DeviceArray, values: DeviceArray, shift: Any, axis: Any) -> DeviceArray:
    return like.like(like.xp.roll(values.data, tuple(shift), axis=tuple(axis)))


def _windows(like: DeviceArray, values: DeviceArray, width: int, axis: int) -> DeviceArray:
    places = sliding_window_view(np.arange(values.shape[-1]), width)
    taken = like.xp.take(values.data, like.device.upload(places.ravel()), axis=values.ndim - 1)
    return like.like(taken).reshape(*values.shape[:-1], *places.shape)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.zeros: _filled("zeros"),
    np.empty: _filled("empty"),
    np.ascontiguousarray: lambda like, values: values.reshape(-1).reshape(values.shape),
    np.concatenate: _concatenate,
    np.roll: _roll,
    np.linalg.norm: _norm,
    np.ndim: lambda like, values: values.ndim,
    sliding_window_view: _windows,
}
