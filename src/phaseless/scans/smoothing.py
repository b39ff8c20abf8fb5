"""Priors between the passes over a scan."""

from dataclasses import dataclass

import numpy as np

from phaseless.priors.base import Prior, converged
from phaseless.scans.steps import Estimate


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
                picture[:] = converged(prior, prox, picture, step)
        return at._replace(x=slices.reshape(1, -1))
