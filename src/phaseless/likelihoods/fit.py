"""An estimate with the evidence for it."""

from dataclasses import dataclass, replace

import numpy as np

from phaseless.arrays import Array, take


@dataclass
class Fit:
    """One entry for each system, in the units of its `Problem`."""

    z: Array
    residual: Array  # of the amplitudes, relative, without outliers
    error: Array  # expected relative error of z, were this the right minimum
    freedom: Array  # equations beyond the unknowns
    explained: Array  # the share of the amplitudes' variance, adjusted for the unknowns
    score: Array  # −log-likelihood for each measurement: lower is better
    finished: Array
    exact: Array
    variance: Array  # (systems, 3): constant, linear and quadratic in the level
    floor: Array  # added to the level, as a dark field is not known to be quite dark
    background: Array
    has_background: Array  # beyond doubt
    outlier: Array  # (systems, m)
    heavy_tailed: Array
    misshapen: Array  # y² or √y would follow the fit about as well as y does
    votes: Array  # independent starts that ended here
    dependence: Array  # how many residuals move together; 1 for noise
    suspect: Array  # the residuals do not look like noise, so another start must confirm it
    rival: Array  # another z fits as well
    was_hard: Array  # the descent was slow, or a retry found another minimum
    validated: Array  # its error and its score are those of held-out measurements

    @staticmethod
    def of_exact(z: Array, residual: Array, error: Array, freedom: Array, m: int) -> "Fit":
        k = len(z)
        yes, no = np.ones((2, k), bool), np.zeros((7, k), bool)
        return Fit(
            z=z,
            residual=residual,
            error=error,
            freedom=freedom,
            explained=np.ones(k),
            score=np.full(k, -np.inf),
            finished=yes[0],
            exact=yes[1],
            variance=np.zeros((k, 3)),
            floor=np.zeros(k),
            background=np.zeros(k),
            has_background=no[0],
            outlier=np.zeros((k, m), bool),
            heavy_tailed=no[1],
            misshapen=no[3],
            votes=np.ones(k, int),
            dependence=np.ones(k),
            suspect=no[6],
            rival=no[2],
            was_hard=no[4],
            validated=no[5],
        )

    @staticmethod
    def of_prediction(
        z: Array, residual: Array, error: float, freedom: Array, missed: float, m: int
    ) -> "Fit":
        """Make the fit of one system that has `missed` held-out measurements by so much."""
        fit = Fit.of_exact(z, residual, np.array([error]), freedom, m)
        return replace(fit, score=np.log([missed]), exact=~fit.exact, validated=fit.exact)

    @property
    def leeway(self) -> Array:
        """How many errors apart two fits are still one. Misfit makes many shallow minima."""
        return np.where(self.dependence > 1, 3, 1)

    def take(self, systems: Array) -> "Fit":
        return take(self, systems)

    def merged(self, systems: Array, other: "Fit") -> "Fit":
        """Return a copy in which some systems have another fit."""
        merged = {name: values.copy() for name, values in vars(self).items()}
        for name, values in merged.items():
            values[systems] = getattr(other, name)
        return Fit(**merged)
