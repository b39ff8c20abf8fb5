"""Array libraries other than NumPy: which one an input is of, and the ways there and back."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np

from phaseless.arrays import Array, floating, is_foreign, is_single, namespace, real_type
from phaseless.errors import InputError

_INSTALL = {"torch": "pip install torch", "cupy": "pip install cupy-cuda12x"}


@dataclass(frozen=True)
class Device:
    """An array API namespace, and one of its devices."""

    xp: Any
    where: Any
    single: bool = False
    """Nothing is held there in double precision, which Apple's GPUs do not have."""
    _held: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def upload(self, array: Any) -> Any:
        # Libraries refuse NumPy's negative strides and its read-only views.
        array = np.require(array, self.narrowed(array.dtype), ["C", "W", "E"])
        return self.xp.asarray(array, device=self.where)

    def narrowed(self, dtype: Any) -> np.dtype[Any]:
        """Return the type in which values of a NumPy type are held on this device."""
        dtype = np.dtype(dtype)
        narrow = self.single and dtype.kind in "fc"
        return floating(single=True, is_complex=dtype.kind == "c") if narrow else dtype

    @cached_property
    def in_single(self) -> "Device":
        return Device(self.xp, self.where, single=True)

    @property
    def has_double(self) -> bool:
        return "float64" in self.xp.__array_namespace_info__().dtypes(device=self.where)

    def held(self, array: Any, dtype: Any = None, make: Callable[[], Array] | None = None) -> Any:
        """Upload a constant, or what `make` makes of it, and keep it while the constant lives."""
        key = id(array), dtype
        if key not in self._held:
            self._held[key] = self.upload(np.array(make() if make else array, dtype))
            weakref.finalize(array, self._held.pop, key, None)
        return self._held[key]

    @property
    def is_host(self) -> bool:
        return getattr(self.where, "type", None) == "cpu"


def home_of(*inputs: Any) -> Device | None:
    """The device of the first input that is not NumPy's."""
    for value in filter(is_foreign, inputs):
        return _device(namespace(value), str(value.device), _Unhashed(value.device))
    return None


def held(
    constant: Array, like: Any, dtype: Any = None, make: Callable[[], Array] | None = None
) -> Array:
    """Return a constant on the device of `like`, to which it is sent only once.

    There it has the precision of `like`, or else the given type. On the host it stays as it is.
    """
    if isinstance(like, np.ndarray):
        return constant
    if dtype is None:
        dtype = floating(single=is_single(real_type(like)), is_complex=constant.dtype.kind == "c")
    device = home_of(like)
    assert device is not None
    return device.held(constant, dtype, make)


def named_device(name: Any) -> Device:
    """ "cuda" or "cuda:1" through CuPy, or else PyTorch; or "torch:" and any device of its."""
    if type(name).__module__ == "torch":
        name = f"torch:{name}"
    library, _, where = str(name).partition(":")
    if library in ("cuda", "gpu"):
        for candidate in f"cupy:{where}", f"torch:cuda:{where or 0}":
            try:
                return named_device(candidate)
            except InputError:
                continue
        raise InputError(f"No CUDA device can be used. With a GPU at hand, run: {_INSTALL['cupy']}")
    if library not in _INSTALL:
        raise InputError(
            f"device is {name!r}, but must be 'cpu', 'cuda', 'cuda:N' or 'torch:DEVICE'."
        )
    try:
        module = import_module(library)
    except ImportError as error:
        raise InputError(f"{library} is not installed. Run: {_INSTALL[library]}") from error
    try:
        if library == "torch":
            sample = module.zeros(1, device=where or "cpu")
        else:
            with module.cuda.Device(int(where or 0)):
                sample = module.zeros(1)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"The device {name} cannot be used: {str(error).splitlines()[0]}"
        ) from error
    device = home_of(sample)
    assert device is not None
    return device


@dataclass(frozen=True)
class _Unhashed:
    value: Any = field(compare=False)


@cache
def _device(xp: Any, name: str, where: _Unhashed) -> Device:
    """One object for each device, so that what it holds serves the next solve too."""
    return Device(xp, where.value)
