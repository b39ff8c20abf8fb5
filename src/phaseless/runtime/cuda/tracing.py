"""A `Rule` in C, found by running it on symbols."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from phaseless.runtime.pointwise import Rule

_FORMS: dict[Any, str] = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.sqrt: "sqrt({})",
    np.absolute: "fabs({})",
    np.sign: "({0} > 0) - ({0} < 0)",
    np.less: "{} < {}",
    np.less_equal: "{} <= {}",
    np.greater: "{} > {}",
    np.greater_equal: "{} >= {}",
    np.bitwise_and: "{} && {}",
    np.bitwise_or: "{} || {}",
}


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        if ufunc not in _FORMS:
            return NotImplemented
        return _Symbol(f"Target({_FORMS[ufunc].format(*map(_text, inputs))})")

    def __array_function__(self, *call: Any) -> Any:
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("A rule must not branch.")


def _text(value: Any) -> str:
    return value.text if isinstance(value, _Symbol) else f"Target({float(value)!r})"


@cache
def in_c(rule: Rule) -> str | None:
    """None for a rule that needs more than arithmetic, roots and comparisons."""
    power, target, row = map(_Symbol, ("power", "target", "row"))
    try:
        factor, misfit = map(
            _text, rule(power, target, row, [_Symbol(f"own[{i}]") for i in range(3)])
        )
    except TypeError:
        return None
    return (
        "__device__ inline void rule(Target power, Target target, Target row, const Target* own,\n"
        f"    Target& factor, Target& misfit) {{ factor = {factor}; misfit = {misfit}; }}\n"
    )
