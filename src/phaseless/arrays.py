"""Helpers for arrays of NumPy or of a device. In the solver, the first axis counts systems."""

from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from phaseless.errors import InputError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Seed: TypeAlias = int | np.random.Generator | None
T = TypeVar("T")

TINY = 1e-300
SINGLE_TOL = 1e-6  # the least relative error of x that single precision can hold


def library_of(value: Any) -> str:
    """Of an array, without importing any; "" for what is none."""
    return type(value).__module__.partition(".")[0] if hasattr(value, "shape") else ""


def is_foreign(value: Any) -> bool:
    return library_of(value) in ("torch", "cupy", "array_api_strict")


def namespace(array: Any) -> Any:
    """Return the array API functions of an array's library."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def dtype_of(array: Any) -> np.dtype[Any]:
    """Return NumPy's name for the type of any library's array."""
    if isinstance(dtype := array.dtype, np.dtype):
        return dtype
    return np.dtype(str(dtype).rpartition(".")[2])


def cast(array: Any, dtype: DTypeLike) -> Array:
    """Convert any library's array to a NumPy type, without a copy if it has that type."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, np.dtype(dtype).name), copy=False)


def zeros(shape: Shape, like: Any) -> Array:
    """Return zeros of the type of another array, and on its device."""
    return namespace(like).zeros(shape, dtype=like.dtype, device=like.device)


def copy_of(array: Any) -> Array:
    return array.copy() if isinstance(array, np.ndarray) else array * 1


def beside(values: Array, like: Any) -> Array:
    """Send a NumPy array to the device of another array."""
    if isinstance(like, np.ndarray):
        return values
    return namespace(like).asarray(np.array(values, order="C"), device=like.device)


def download(value: Any) -> Array:
    """Bring an array of any library to NumPy, for reading."""
    return value if isinstance(value, np.ndarray) else _transfer(value)


def _transfer(value: Any) -> Array:
    if hasattr(value, "detach"):
        return value.detach().cpu().resolve_conj().resolve_neg().numpy()
    return value.get() if hasattr(value, "get") else np.from_dlpack(value)


def numeric(value: object, name: str) -> Array:
    """View the user's input as an array of numbers, without a copy where it is one."""
    try:
        array = np.asarray(download(value) if is_foreign(value) else value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(
            f"{name} must be an array of numbers, not {type(value).__name__} of {array.dtype}."
        )
    return array


def is_single(dtype: DTypeLike) -> bool:
    return np.dtype(dtype).char in "efF"


def floating(*, single: bool, is_complex: bool) -> np.dtype[Any]:
    return np.dtype("dfDF"[single + 2 * is_complex])


def real_type(array: Any) -> np.dtype[Any]:
    """Return the real type of an array's precision."""
    return np.dtype("f" if dtype_of(array).char in "efF" else "d")


def conj(array: Array) -> Array:
    return namespace(array).conj(array) if dtype_of(array).kind == "c" else array


def real(array: Array) -> Array:
    return namespace(array).real(array) if dtype_of(array).kind == "c" else array


def flat_real(z: Array) -> Array:
    """Return each system's unknowns as one real vector, which is a view where NumPy allows."""
    if isinstance(z, np.ndarray):
        return np.ascontiguousarray(z).reshape(len(z), -1).view(z.real.dtype)
    xp = namespace(z)
    pairs = xp.stack([xp.real(z), xp.imag(z)], axis=-1) if dtype_of(z).kind == "c" else z
    return xp.reshape(pairs, (z.shape[0], -1))


def unflattened(flat: Array, modes: int, is_complex: bool) -> Array:
    """Undo `flat_real`, for unknowns of the shape (systems, modes, n)."""
    dtype = floating(single=dtype_of(flat).char == "f", is_complex=is_complex)
    if isinstance(flat, np.ndarray):
        return np.ascontiguousarray(flat).view(dtype).reshape(len(flat), modes, -1)
    z = flat[:, ::2] + 1j * cast(flat[:, 1::2], dtype) if is_complex else flat
    return namespace(z).reshape(z, (z.shape[0], modes, -1))


def norms(z: Array) -> Array:
    """Return the norm of each system's entries, as a NumPy array."""
    flat = flat_real(z)
    return np.sqrt(download(namespace(z).vecdot(flat, flat)))


def abs2(u: Array) -> Array:
    modulus = abs(u) if dtype_of(u).kind == "c" else u
    return modulus * modulus


def power_of(u: Array) -> Array:
    """Return the intensities (systems, m) of fields (systems, modes, m), whose modes add."""
    return abs2(u[:, 0, :]) if u.shape[1] == 1 else namespace(u).sum(abs2(u), axis=1)


def each(values: Array, like: Array) -> Array:
    """Shape, type and place one number for each system, so that it can scale `like`."""
    return beside(values.astype(real_type(like)).reshape(-1, *(1,) * (like.ndim - 1)), like)


_SEED = np.random.SeedSequence(0x5EED_FA5E)


def fixed_rng() -> np.random.Generator:
    """The default stream, apart from the small seeds with which users draw A and x."""
    return np.random.Generator(np.random.PCG64(_SEED))


def gaussian(rng: np.random.Generator, shape: Shape, dtype: DTypeLike) -> Array:
    """Normal entries of unit variance, circular where complex."""
    part: Any = np.float32 if is_single(dtype) else np.float64
    if np.dtype(dtype).kind != "c":
        return rng.standard_normal(shape, part)
    return (rng.standard_normal((*shape, 2), part) * 0.5**0.5).view(dtype)[..., 0]


def take(record: T, systems: Array) -> T:
    """Cut a dataclass down to some systems: its arrays, and its fields that have a `take`."""
    parts = {}
    for name in record.__dataclass_fields__:  # type: ignore[attr-defined]
        if isinstance(value := getattr(record, name), np.ndarray):
            parts[name] = value[systems]
        elif is_foreign(value):
            index = beside(np.arange(value.shape[0])[systems], value)
            parts[name] = namespace(value).take(value, index, axis=0)
        elif hasattr(value, "take") and not isinstance(value, np.generic):
            parts[name] = value.take(systems)
    return replace(record, **parts)  # type: ignore[type-var]


def mode_sizes(z: Array) -> Array:
    """The singular values of each system's modes, largest first."""
    return np.linalg.svd(np.nan_to_num(z), compute_uv=False)
