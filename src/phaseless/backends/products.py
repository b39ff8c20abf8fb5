"""Matrix products."""

import numpy as np

from phaseless.arrays import Array

_THREE_FROM = 160  # the smallest side at which the saved product outweighs the added sums


def product(a: Array, b: Array) -> Array:
    """a @ b; for large complex matrices by three real products, as Gauss did, not four."""
    if (
        a.dtype.kind != "c"
        or not isinstance(a, np.ndarray)
        or min(*a.shape, b.shape[1]) < _THREE_FROM
    ):
        return a @ b
    shared = (a.real + a.imag) @ b.real.copy(order="K")
    out = np.empty(shared.shape, a.dtype)
    np.subtract(shared, a.imag.copy() @ (b.real + b.imag), out=out.real)
    np.add(shared, a.real.copy() @ (b.imag - b.real), out=out.imag)
    return out
