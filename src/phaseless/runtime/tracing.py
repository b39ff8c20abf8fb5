"""A `Rule` in C, or on the array API, found by running it on symbols."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from phaseless.arrays import Array, beside, cast, dtype_of, namespace
from phaseless.errors import InputError

_IN_C = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "sqrt": "sqrt({})",
    "abs": "fabs({})",
    "sign": "({0} > 0) - ({0} < 0)",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "logical_and": "{} && {}",
    "logical_or": "{} || {}",
}
_STANDARD_NAMES = {
    "absolute": "abs",
    "power": "pow",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "invert": "logical_not",
}
_ARGUMENTS = "power", "target", "row", "own[0]", "own[1]", "own[2]"


class _Symbol(NDArrayOperatorsMixin):
    """An argument of a rule, or a function of the array API with its operands."""

    def __init__(self, name: str, *operands: Any) -> None:
        self.name, self.operands = name, operands

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        return _Symbol(_STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__), *inputs)

    def __array_function__(self, *call: Any) -> Any:
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("A rule must not branch.")


@cache
def _traced(rule: Callable[..., Any]) -> tuple[Any, Any]:
    power, target, row, *own = map(_Symbol, _ARGUMENTS)
    try:
        return rule(power, target, row, own)
    except TypeError as error:
        raise InputError(
            "On a device, a rule may use only arithmetic, comparisons and NumPy's ufuncs."
        ) from error


def evaluate(rule: Callable[..., Any], *arguments: Any) -> list[Array]:
    """Run a rule on arrays of a device. Its parameters come as three further arguments."""
    like, known = arguments[0], {}
    xp, dtype = namespace(like), np.promote_types(*map(dtype_of, arguments[:2]))

    def value(node: Any) -> Any:
        if not isinstance(node, _Symbol):
            return beside(np.array(node, dtype), like) if np.isscalar(node) else node
        if not node.operands:
            return value(arguments[_ARGUMENTS.index(node.name)])
        if id(node) not in known:
            kind = bool if node.name.startswith("logical") else dtype
            known[id(node)] = getattr(xp, node.name)(*(cast(value(o), kind) for o in node.operands))
        return known[id(node)]

    return [cast(value(node), dtype) for node in _traced(rule)]


def _text(node: Any) -> str:
    if not isinstance(node, _Symbol):
        return f"Target({float(node)!r})"
    if not node.operands:
        return node.name
    return f"Target({_IN_C[node.name].format(*map(_text, node.operands))})"


@cache
def in_c(rule: Callable[..., Any]) -> str | None:
    """Return a rule as a CUDA function, unless it needs more than arithmetic, roots and signs."""
    try:
        factor, misfit = map(_text, _traced(rule))
    except KeyError:
        return None
    return (
        "__device__ inline void rule(Target power, Target target, Target row, const Target* own,\n"
        f"    Target& factor, Target& misfit) {{ factor = {factor}; misfit = {misfit}; }}\n"
    )
