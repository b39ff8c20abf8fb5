"""What random vectors reveal of an operator that shows no entries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, fixed_rng, gaussian

_FIRST_PROBES, _ALL_PROBES = 4, 64


def unevenness(energy: Array) -> float:
    """Log of the arithmetic over the geometric mean of the positive entries; 0 if all are equal."""
    lit = energy[energy > 0]
    return float(np.log(lit.sum() / len(lit)) - np.log(lit).sum() / len(lit)) if len(lit) else 0.0


def estimate_energy(apply: Callable[[Array], Array], width: int, dtype: np.dtype[Any]) -> Array:
    """Squared row norms of a map: one common value, unless they differ by more than chance."""
    from scipy.special import digamma

    rng = fixed_rng()
    double = np.promote_types(dtype, np.float64)
    total: Any = 0.0
    for count in range(1, _ALL_PROBES + 1):
        total = total + abs2(apply(gaussian(rng, (1, width), dtype))[0].astype(double))
        if count == _FIRST_PROBES:
            shape = count if dtype.kind == "c" else count / 2
            if unevenness(total) < np.log(shape) - digamma(shape) + 0.1:
                lit = total > 0
                return np.where(lit, total.sum() / max(lit.sum(), 1), 0) / count
    return total / _ALL_PROBES


def well_lit(light: Array) -> Array:
    """Flag the entries in a fifth of the usual light or more; the rest have twice the noise."""
    return light > 0.2 * np.average(light, weights=light)  # a dark margin does not lower this mean
