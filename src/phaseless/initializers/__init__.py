"""Where to start. Pass a name from `STARTS`, a configured object or an array as `init=`."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers.simple import Flat, Random
from phaseless.initializers.sparse import SparseOrthogonal, Thresholded
from phaseless.initializers.spectral import (
    Median,
    Null,
    Optimal,
    Orthogonal,
    Reshaped,
    Spectral,
    Truncated,
    Weighted,
)
from phaseless.problems.linear import Problem

Start: TypeAlias = Callable[[Problem, np.random.Generator], Array]

STARTS: dict[str, Start] = {
    "spectral": Spectral(),
    "truncated": Truncated(),
    "median": Median(),
    "reshaped": Reshaped(),
    "orthogonal": Orthogonal(),
    "weighted": Weighted(),
    "null": Null(),
    "optimal": Optimal(),
    "random": Random(),
    "flat": Flat(),
    "thresholded": Thresholded(),
    "sparse_orthogonal": SparseOrthogonal(),
}

__all__ = [
    "STARTS",
    "Flat",
    "Median",
    "Null",
    "Optimal",
    "Orthogonal",
    "Random",
    "Reshaped",
    "SparseOrthogonal",
    "Spectral",
    "Start",
    "Thresholded",
    "Truncated",
    "Weighted",
]
