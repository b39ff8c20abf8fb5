"""A prior that pulls an estimate toward what it expects."""

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError

Prox: TypeAlias = Callable[[Array, float], Array]
"""From a picture of unit mean square, and the size of the noise in it, to a cleaner one."""

_CALLS = 10  # of an iterative proximal map, each of which goes on from the last


class Prior:
    """What is known of x, by its proximal map. A subclass writes `prox`."""

    weight: float | None = None
    """Where the step ends, as a share of the size of x. None has held-out measurements choose."""
    sets_phase = True
    """It can tell x from x times a phase, so that the result's global phase is left to it."""
    sets_scale = False
    """It can tell x from a multiple of x, so that a fitted probe must not take that factor."""
    is_iterative = False
    """Each call of its proximal map goes on from the last, and one alone is not accurate."""
    is_heuristic = False
    """Its map minimises no penalty, so it may jump with its step, and its results may be mixed."""

    def prox(self, x: Array, step: float) -> ArrayLike:
        """Return the z that minimises ‖z − x‖² / 2 + step · R(z), for this prior's penalty R.

        x has the model's `input_shape`, and both it and `step` are in the user's units of x.
        """
        raise InputError(f"{type(self).__name__} needs a method prox(x, step).")

    def proximal_map(self, shape: Shape, unit: float) -> Prox:
        """Return `prox` for one solve, in which x is `unit` times the picture that it is given."""

        def prox(x: Array, step: float) -> Array:
            name = type(self).__name__
            clean = numeric(self.prox(x * np.float64(unit), step * unit), f"The result of {name}")
            if clean.shape != shape or not np.isfinite(clean).all():
                raise InputError(f"{name} must return a finite array of shape {shape}.")
            return ((clean if x.dtype.kind == "c" else clean.real) / unit).astype(x.dtype)

        return prox


def check_weight(weight: float | None) -> None:
    if weight is not None and not (isinstance(weight, Real) and 0 < weight < 100):
        raise InputError(
            f"weight is {weight!r}, but must be a positive share of the size of x, such as 0.02. "
            "None chooses it."
        )


def converged(prior: Prior, prox: Prox, x: Array, step: float) -> Array:
    """Return a prior's proximal map of x, after as many calls as it needs."""
    return [prox(x.copy(), step) for _ in range(_CALLS**prior.is_iterative)][-1]
