"""Comparing two x that an operator may not tell apart."""

from phaseless.arrays import Array
from phaseless.metrics import relative_error
from phaseless.operators.base import Operator


def nearest_twin(operator: Operator, x: Array, near: Array) -> Array:
    """Of flat signals; the phase is left as it is."""
    near = near.reshape(operator.input_shape)
    twins = operator.twins(x.reshape(operator.input_shape), near)
    return min(twins, key=lambda twin: relative_error(twin * (near != 0), near)).ravel()
