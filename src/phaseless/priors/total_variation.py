"""x is smooth but for its edges."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, Shape, abs2
from phaseless.priors.base import Prior, Prox, check_weight


@dataclass(frozen=True)
class TotalVariation(Prior):
    """Penalises the length of the gradient of x, along all its axes.

    `weight` is the size of the noise that it removes, as a share of the root mean square of x.
    Without one, the weight that best predicts some held-out measurements is taken.
    """

    weight: float | None = None

    sets_phase = False
    is_iterative = True

    def __post_init__(self) -> None:
        check_weight(self.weight)

    def proximal_map(self, shape: Shape, unit: float) -> Prox:
        """Projected steps on the dual (Chambolle 2004). Each call goes on from the last one's."""
        edges = [(slice(None),) * axis for axis in range(len(shape))]
        pairs = [((*at, slice(None, -1)), (*at, slice(1, None))) for at in edges]
        dual: Array = np.zeros(0)
        bound = 1.0

        def without_divergence(x: Array) -> Array:
            smooth = x + dual.sum(axis=0)
            for flow, (before, after) in zip(dual, pairs, strict=True):
                smooth[after] -= flow[before]
            return smooth

        def shrink(x: Array, noise: float) -> Array:
            nonlocal dual, bound
            if not dual.size:
                dual = np.zeros((len(shape), *shape), x.dtype)
            if noise != bound:
                dual, bound = dual * float(noise / bound), noise
            for _ in range(2):
                smooth = without_divergence(x) * (0.45 / len(shape))
                for flow, (before, after) in zip(dual, pairs, strict=True):
                    flow[before] += smooth[after] - smooth[before]
                dual *= noise / np.maximum(np.sqrt(abs2(dual).sum(axis=0)), noise)
            return without_divergence(x)

        return shrink
