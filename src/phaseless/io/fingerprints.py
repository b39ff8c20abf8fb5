"""Marks by which a checkpoint knows that it is asked about the same inputs again."""

import hashlib
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import partial
from inspect import getclosurevars
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from phaseless.arrays import Array, fixed_rng, gaussian, is_foreign, numeric
from phaseless.data.measurements import Measurements
from phaseless.jobs.job import Job
from phaseless.jobs.settings import is_told_apart
from phaseless.likelihoods import Likelihood
from phaseless.methods import Method
from phaseless.priors import Denoiser, Prior

_NOISES = 0.02, 0.3  # at which a denoiser is tried: weak and strong, as in a solve


def of_operator(job: Job) -> Array:
    """Return a few numbers that any change in A would change."""
    rng, operator = fixed_rng(), job.operator
    count = 1 if operator.matrices is None else len(operator.matrices)
    dtype = np.promote_types(operator.working_dtype, float)
    u = operator.apply(gaussian(rng, (count, operator.shape[1]), dtype)).ravel()
    return np.array([u @ gaussian(rng, u.shape, float) for _ in range(3)])


def of_data(measurements: Measurements, systems: Array) -> str:
    """Return a checksum of what some systems are fitted to."""
    chunk = measurements.chunk(systems)
    return _digest(a for a in (chunk.y, chunk.used, chunk.weights) if a is not None)


def of_denoisers(job: Job, x: Array) -> Array:
    """Return what the denoisers make of a noisy x, which shows any change in them that matters."""
    rng, shape, marks = fixed_rng(), job.operator.input_shape, []
    for prior in job.knowledge.regularisers:
        for noise in _NOISES if isinstance(prior, Denoiser) else ():
            unit = float(np.linalg.norm(x.astype(complex))) / x.size**0.5 or 1
            noisy = x.reshape(shape) / unit + noise * gaussian(rng, shape, x.dtype)
            clean = prior.proximal_map(shape, unit)(noisy, noise)
            marks += [np.sum(clean * gaussian(rng, shape, float)) for _ in range(2)]
    return np.array(marks)


def of_option(value: Any) -> str:
    """Return a checksum of the functions and the arrays in an option; "" if it is plain."""
    return "" if is_told_apart(value) else _digest(_parts(value, {}))


def _digest(parts: Any) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _parts(value: Any, met: dict[int, Any]) -> Iterator[str | Array]:
    """Yield the constants, the arrays and the code that a value is made of."""
    if isinstance(value, str | bytes | int | float | complex | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray) or is_foreign(value):
        array = value if isinstance(value, np.ndarray) else numeric(value, "An option")
        yield from (str(array.shape), array)
    elif id(value) not in met:  # functions may call each other
        met[id(value)] = value
        for member in _members(value):
            yield from _parts(member, met)


def _members(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [len(value), *value]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        captured = getclosurevars(value)
        # Of another module's function only the name counts, or whole libraries would be walked.
        named = [
            item.__qualname__
            if isinstance(item, FunctionType) and item.__globals__ is not value.__globals__
            else item
            for _, item in sorted(captured.globals.items())
        ]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, captured.nonlocals, named]
    kind = type(value)
    has_behaviour = (
        callable(value) or is_dataclass(value) or isinstance(value, Method | Prior | Likelihood)
    )
    if isinstance(value, type | Denoiser) or not has_behaviour:
        return [getattr(value, "__name__", kind.__name__)]  # `of_denoisers` tries those
    if hasattr(value, "__wrapped__"):  # compiled or cached, with a state that changes as it runs
        return [value.__wrapped__]
    return _of_object(value)


def _of_object(value: Any) -> list[Any]:
    """List an object's attributes, and the methods of the classes that the user wrote for it."""
    code = [
        item
        for kind in type(value).__mro__
        if kind.__module__ == type(value).__module__ and not kind.__module__.startswith("phaseless")
        for item in vars(kind).values()
        if isinstance(item, FunctionType)
    ]
    return [getattr(value, "__name__", type(value).__name__), getattr(value, "__dict__", {}), code]
