"""A table of settings as the arguments of a function, going by its signature."""

from collections.abc import Callable, Collection
from contextlib import suppress
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from phaseless.errors import InputError, choose
from phaseless.experiment.settings import Settings
from phaseless.experiment.values import converted, single

_LENGTHS = """blur camera_distance camera_pixel defocus distances diversity focus_distance height
    offset pitch pixel_size positions receive_positions scene slices step transmit_positions"""
DIMENSIONS = dict.fromkeys(_LENGTHS.split(), "length")
DIMENSIONS |= {"wavelength": "wavelength", "rotation": "angle", "frequencies": "frequency"}
_ANGLES = "angle horizontal_angle rocking_step semi_angle vertical_angle"
DIMENSIONS |= dict.fromkeys(_ANGLES.split(), "angle")
_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "a word in quotes"}


def arguments(
    function: Callable[..., Any], table: Settings, section: str, given: Collection[str] = ()
) -> dict[str, Any]:
    """Checked, with quantities converted and files read. `given` comes from elsewhere."""
    parameters = {
        name: parameter
        for name, parameter in signature(function, eval_str=True).parameters.items()
        if name not in given and parameter.kind != Parameter.VAR_KEYWORD
    }
    chosen = {key: choose(f"key of {section}", key, parameters) for key in table}
    needed = [k for k, p in parameters.items() if p.default is Parameter.empty and k not in table]
    if needed:
        raise InputError(f"{section} needs {', '.join(needed)}.")
    return {key: _argument(key, table[key], _members(chosen[key].annotation)) for key in table}


def call(function: Callable[..., Any], table: Settings, section: str) -> Any:
    return function(**arguments(function, table, section))


def _argument(key: str, value: Any, types: set[Any]) -> Any:
    """Plain values are checked here. The function itself must check the others."""
    is_plain = types <= {*_PLAIN, NoneType}
    if not hasattr(value, "shape"):  # an array is in SI units already
        if value == "none" and NoneType in types:
            return None
        takes_array = Any in types or _members(ArrayLike) <= types
        if key in DIMENSIONS or takes_array or (float in types and str not in types):
            if isinstance(value, str) and key not in DIMENSIONS:
                with suppress(ValueError):
                    value = float(value)  # a flag that takes a number or a file
            value = converted(key, value, DIMENSIONS.get(key), scalar=is_plain)
    if is_plain and float in types and isinstance(value, np.ndarray | np.generic):
        return single(key, value)
    kind = str if isinstance(value, str) else type(value)
    if not is_plain or kind in types or (kind is int and float in types):
        return value
    wanted = " or ".join(words for kind, words in _PLAIN.items() if kind in types)
    raise InputError(f"{key} is {value!r}, but must be {wanted}.")


def _members(annotation: Any) -> set[Any]:
    annotation = getattr(annotation, "__value__", annotation)  # of a type alias
    if get_origin(annotation) in (Union, UnionType):
        return set().union(*map(_members, get_args(annotation)))
    return {annotation}
