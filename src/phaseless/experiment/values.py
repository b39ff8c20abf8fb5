"""Values that must be read or converted: files, quantities, and tables that stand for arrays."""

from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import Array, numeric
from phaseless.errors import InputError, choose
from phaseless.experiment import units
from phaseless.experiment.settings import Settings, located
from phaseless.io.entry import Entry, unit_in
from phaseless.io.read import Contents

_KEYS = dict.fromkeys(("file", "values", "transpose", "columns", "unit", "shape", "dtype"))
_MOST_STEPS = 1 << 24


def is_path(text: str) -> bool:
    return any(mark in text for mark in "./\\") and not units.is_quantity(text)


def single(key: str, value: Any) -> float:
    array = numeric(value, key)
    if array.size != 1 or array.dtype.kind == "c":
        raise InputError(f"{key} must be one real number, but has shape {array.shape}.")
    return float(array.item())


def converted(key: str, value: Any, dimension: str | None, scalar: bool = False) -> Any:
    """With a dimension, the numbers come out in SI units, and their unit must be known."""
    if isinstance(value, list):
        return [converted(key, item, dimension) for item in value] if dimension else value
    if isinstance(value, str) and is_path(value):
        value = {"file": value}
    if not isinstance(value, dict):
        return units.quantity(str(value), dimension, key) if dimension else value
    if value.keys() == {"from", "to", "count"}:
        return _steps(key, value, dimension)
    array, unit = _array(key, value, scalar)
    return _in_si(key, array, value, unit, dimension) if dimension else array


def _steps(key: str, table: Settings, dimension: str | None) -> Array:
    first, last = (single(key, converted(key, table[end], dimension)) for end in ("from", "to"))
    count = table["count"]
    if type(count) is not int or not 0 < count <= _MOST_STEPS:
        raise InputError(f"The count of {key} is {count!r}, but must be from 1 to {_MOST_STEPS}.")
    return np.linspace(first, last, count)


def _array(key: str, table: Settings, scalar: bool) -> tuple[Any, str]:
    """The array, and the word that its file gives as a unit, if any."""
    for name in table:
        choose(f"key of {key}", name, _KEYS)
    if "values" in table and "file" not in table:
        array, unit = numeric(table["values"], key), ""
    elif isinstance(table.get("file"), str) and "values" not in table:

        def fits(entry: Entry) -> bool:
            return (prod(entry.shape) == 1) == scalar

        contents = Contents.of(located(table["file"]), table.get("shape"), table.get("dtype"))
        array = contents.pick(fits, key)
        ((name, entry),) = contents.choices(fits).items()
        unit = entry.unit or unit_in(name)
    else:
        raise InputError(f"{key} needs a file in quotes; or values; or from, to and count.")
    if not isinstance(transpose := table.get("transpose", False), bool):
        raise InputError(f"transpose is {transpose!r}, but must be true or false.")
    array = array.T if transpose else array
    try:
        return array[:, table["columns"]] if "columns" in table else array, unit
    except (IndexError, ValueError, TypeError) as error:
        raise InputError(
            f"{key} has shape {array.shape}, so no columns {table['columns']}. They count from 0."
        ) from error


def _in_si(key: str, array: Any, table: Settings, own_unit: str, dimension: str) -> Array:
    known = units.UNITS[dimension]
    unit = str(table.get("unit", own_unit if units.symbol(own_unit) in known else ""))
    if not unit:
        raise InputError(
            f"The unit of {key} is not known. Write {key} = {{ file = ..., unit = ... }}, with "
            f"one of: {' '.join(known)}."
        )
    array = numeric(array, key)
    array = array.astype(np.result_type(array, float))
    step = unit if units.is_quantity(unit) else f"1 {unit}"
    return np.asarray(units.quantity(step, dimension, f"The unit of {key}", times=array))
