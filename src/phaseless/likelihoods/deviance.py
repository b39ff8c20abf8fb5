"""Likelihoods by their deviance: the exact Poisson one, and any of the user's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from phaseless.arrays import TINY, Array, power_of
from phaseless.errors import InputError
from phaseless.likelihoods.least_squares import intensity, parameters
from phaseless.likelihoods.noise import NOISES, Noise
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_DIFFERENCE = 1e-6  # of an intensity: rounding and curvature spoil the derivative about alike there
_DARKEST = 1e-12  # of the mean intensity: no deviance is asked for at a mean of zero


class Likelihood(ABC):
    """How y may differ from its mean. Pass an object of a subclass to `solve` as `noise=`."""

    noise: ClassVar[Noise] = Noise()
    """What the search assumes, before this likelihood takes over."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Return −2 log-likelihood for each entry, less its value at `mean = y`.

        The mean is the model's intensity plus the background, in the units of y.
        """

    def derivative(self, y: Array, mean: Array) -> Array:
        """Return the derivative of the deviance in `mean`, by default from differences."""
        step = _DIFFERENCE * mean
        return (self.deviance(y, mean + step) - self.deviance(y, mean - step)) / (2 * step)


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts of photons, or any multiple of them. It is what `noise="poisson"` fits."""

    noise = NOISES["poisson"]

    def deviance(self, y: Array, mean: Array) -> Array:
        y = np.maximum(y, 0)
        return 2 * (mean - y + y * np.log(np.where(y > 0, y, mean) / mean))

    def derivative(self, y: Array, mean: Array) -> Array:
        return 2 * (1 - np.maximum(y, 0) / mean)


def as_likelihood(noise: Any) -> Likelihood | None:
    """Return the likelihood that the option `noise` names, if it is none of `Noise`'s."""
    if isinstance(noise, str) and noise == "poisson":
        return Poisson()
    return noise if isinstance(noise, Likelihood) else None


@dataclass(frozen=True)
class Deviance:
    """A likelihood as a loss of z. Its stage holds each system's background and scale."""

    likelihood: Likelihood

    def stage(self, problem: Problem, z: Array, background: Any = 0) -> Pointwise:
        """Scale the deviance to the amplitudes' loss at z, whose curvature the methods expect."""
        plain = intensity(problem)._replace(parameters=parameters(problem, background, 1))
        u = problem.forward(z)
        miss = np.sqrt(power_of(u) + np.reshape(abs(background), (-1, 1))) - problem.amplitudes
        scale = problem.mean(miss**2) / (problem.mean(self._terms(problem, u, plain)[0]) + TINY)
        return plain._replace(parameters=parameters(problem, background, scale))

    def sweep(self, problem: Problem, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        u = problem.forward(z)
        field = u if problem.offset is None else u + problem.offset
        deviance, factor = self._terms(problem, field, stage)
        row = 1 if stage.row is None else stage.row
        sums = np.array([deviance.sum(axis=1), (factor * row).sum(axis=1)])
        return problem.adjoint((field * factor[:, None]).astype(u.dtype)), sums

    def _terms(self, problem: Problem, u: Array, stage: Pointwise) -> tuple[Array, Array]:
        """Return each entry's scaled deviance, and its derivative in the intensity."""
        assert stage.parameters is not None
        background, scale = stage.parameters[:, :2].T.astype(float)[..., None]
        row, unit = 1 if stage.row is None else stage.row, problem.unit[:, None]
        known = 0 if problem.pedestal is None else problem.pedestal
        y, mean = problem.y / row + known, power_of(u) / row + background + known
        is_lit = mean > _DARKEST
        y, mean = y * unit, np.maximum(mean, _DARKEST) * unit
        deviance = self.likelihood.deviance(y, mean)
        if np.shape(deviance) != y.shape:
            raise InputError(
                f"The deviance has shape {np.shape(deviance)}, but must have one value for each "
                "entry of y."
            )
        derivative = is_lit * self.likelihood.derivative(y, mean) * unit / row
        if problem.censored is not None:
            scale = scale * ~(problem.censored & (mean >= y))
        return problem.masked(scale * deviance), problem.masked(scale * derivative)
