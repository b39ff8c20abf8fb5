"""Small array helpers. Inside the solver, the first axis of every array counts systems."""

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


def download(value: Any) -> Any:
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


def flat_real(z: Array) -> Array:
    """Each system's unknowns as one real vector; a view where z is contiguous."""
    return np.ascontiguousarray(z).reshape(len(z), -1).view(z.real.dtype)


def norms(z: Array) -> Array:
    """The norm of each system's entries."""
    if not isinstance(z, np.ndarray):  # on a device
        return np.linalg.norm(z.reshape(len(z), -1), axis=1)
    flat = flat_real(z)
    return np.sqrt(np.vecdot(flat, flat))


def abs2(u: Array) -> Array:
    return np.square(np.abs(u) if u.dtype.kind == "c" else u)


def power_of(u: Array) -> Array:
    """Intensities (systems, m) of fields (systems, modes, m), whose modes add incoherently."""
    return abs2(u[:, 0]) if u.shape[1] == 1 else abs2(u).sum(axis=1)


def each(values: Array, like: Array) -> Array:
    """One number per system, shaped and typed to scale `like`."""
    return values.astype(like.real.dtype).reshape(-1, *(1,) * (like.ndim - 1))


_SEED = np.random.SeedSequence(0x5EED_FA5E)


def fixed_rng() -> np.random.Generator:
    """The default stream, apart from the small seeds with which users draw A and x."""
    return np.random.Generator(np.random.PCG64(_SEED))


def gaussian(rng: np.random.Generator, shape: Shape, dtype: DTypeLike) -> Array:
    """Normal entries of unit variance, circular where complex."""
    real: Any = np.float32 if is_single(dtype) else np.float64
    if np.dtype(dtype).kind != "c":
        return rng.standard_normal(shape, real)
    return (rng.standard_normal((*shape, 2), real) * 0.5**0.5).view(dtype)[..., 0]


def take(record: T, systems: Array) -> T:
    """A dataclass cut down to some systems: its arrays, and its fields that have a `take`."""
    parts = {
        name: value[systems] if isinstance(value, np.ndarray) else value.take(systems)
        for name in record.__dataclass_fields__  # type: ignore[attr-defined]
        if hasattr(value := getattr(record, name), "take") and not isinstance(value, np.generic)
    }
    return replace(record, **parts)  # type: ignore[type-var]


def mode_sizes(z: Array) -> Array:
    """The singular values of each system's modes, largest first."""
    return np.linalg.svd(np.nan_to_num(z), compute_uv=False)
