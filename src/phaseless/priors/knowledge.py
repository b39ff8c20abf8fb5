"""All the priors of one solve, checked against the operator and each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError
from phaseless.priors import Denoiser, Sparse, Support
from phaseless.priors.base import Prior
from phaseless.runtime.devices import Device


@dataclass(frozen=True, eq=False)
class Knowledge:
    support: Array | None = None  # shaped like x
    shrink_wrap: Support | None = None  # the prior that asks for one
    sparse: Sparse | None = None  # where a search for the support can serve it
    regularisers: tuple[Prior, ...] = ()

    @staticmethod
    def of(
        prior: Any, shape: Shape, joint: bool = False, home: Device | None = None
    ) -> "Knowledge":
        """Sort the priors. A `joint` fit cannot search for a support, so `Sparse` thresholds.

        `home` is where the user's arrays are, if they are not NumPy's.
        """
        priors = [] if prior is None else prior if isinstance(prior, list | tuple) else [prior]
        for item in priors:
            if not isinstance(item, Support | Prior):
                raise InputError(
                    f"prior holds a {type(item).__name__}, but must be priors.Support(mask), "
                    "Sparse(), TotalVariation(), Denoiser(f), your own Prior, or a list of them."
                )
            if isinstance(item, Sparse):
                item.transform(shape)
        supports = [item for item in priors if isinstance(item, Support)]
        others = [item for item in priors if not isinstance(item, Support)]
        support = np.logical_and.reduce([item.flags(shape) for item in supports])
        if not support.any():
            raise InputError("The supports have no entry in common.")
        known = None if support.all() else support
        wrap = next((item for item in supports if item.wraps), None)
        only = others[0] if len(others) == 1 else None
        if isinstance(only, Sparse) and not joint and (known is None or only.basis is None):
            return Knowledge(known, wrap, only)
        others = [item.at_home(home) if isinstance(item, Denoiser) else item for item in others]
        return Knowledge(known, wrap, None, tuple(others))

    @property
    def is_empty(self) -> bool:
        return self.support is None and self.is_linear

    @property
    def may_set_phase(self) -> bool:
        """Whether it can tell x from −x."""
        return any(item.sets_phase for item in self.regularisers)

    @property
    def is_linear(self) -> bool:
        """Whether all of it is a known subspace, in which any solver can work."""
        return not (self.shrink_wrap or self.sparse or self.regularisers)
