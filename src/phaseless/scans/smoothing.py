"""Priors between the passes over a scan."""

from dataclasses import dataclass

import numpy as np

from phaseless.priors import Prior
from phaseless.scans.steps import Estimate

_CALLS = 10  # of an iterative proximal map, each of which goes on from the last


@dataclass(frozen=True)
class Smoothing:
    priors: tuple[Prior, ...]
    scale: float = 1
    """Takes the steps' x to the units in which the priors know it."""

    @property
    def stated_weight(self) -> float:
        """The least of the weights, if the user has given them all."""
        return min(prior.weight or 0 for prior in self.priors)

    def __call__(self, at: Estimate, weight: float, pace: float) -> Estimate:
        """Apply the priors to each slice, with a weight that is a share of the size of x."""
        slices = at.x.reshape(-1, *at.model.grid_shape).copy()
        for picture in slices:
            for prior in self.priors:
                prox = prior.proximal_map(picture.shape, self.scale)
                step = pace * max(weight, prior.weight or 0) * float(np.median(abs(picture)))
                picture[:] = [prox(picture, step) for _ in range(_CALLS**prior.is_iterative)][-1]
        return at._replace(x=slices.reshape(1, -1))
