"""Starts from the leading eigenvector of Aᴴ diag(t(y)) A. They differ in t."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.initializers.eigen import lanczos, power_iteration
from phaseless.problems.linear import Problem


def _levels(problem: Problem) -> Array:
    return np.maximum(problem.working(problem.y), 0)


def seed(problem: Problem, rng: np.random.Generator) -> Array:
    """Objects often have a large mean, and a random z that has one loses nothing on the others."""
    z = problem.random(rng)
    z[:, 0] += problem.n**-0.5
    return z


def _scaled(z: Array) -> Array:
    """The norm that explains the mean of y."""
    return z / each(norms(z) + 1e-30, z)


@dataclass(frozen=True)
class Spectral:
    """t = y (Candès, Li and Soltanolkotabi 2015), by power iterations."""

    iterations: int = 50

    def weights(self, problem: Problem) -> Array:
        return _levels(problem)

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        t = problem.masked(self.weights(problem))
        return _scaled(power_iteration(problem, t, problem.random(rng), self.iterations))


@dataclass(frozen=True)
class Truncated(Spectral):
    """t = y, or 0 where y exceeds threshold² times its mean (Chen and Candès 2017)."""

    threshold: float = 3

    def weights(self, problem: Problem) -> Array:
        y = _levels(problem)
        return np.where(y <= self.threshold**2, y, 0)


@dataclass(frozen=True)
class Median(Truncated):
    """The same with a scale from the median of y (Zhang, Chi and Liang 2016)."""

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        level = problem.quantile(problem.y, 0.5) / problem.median_intensity
        level[level <= 0] = 1
        z = super().__call__(problem.in_units_of(level), rng)
        return z * each(np.sqrt(level), z)


@dataclass(frozen=True)
class Reshaped(Spectral):
    """t = √y where that lies between two multiples of ‖x‖ (Zhang, Zhou, Liang and Chi 2017)."""

    lower: float = 1
    upper: float = 5

    def weights(self, problem: Problem) -> Array:
        root = np.sqrt(_levels(problem))
        return root * ((self.lower < root) & (root < self.upper))


@dataclass(frozen=True)
class Orthogonal(Spectral):
    """The unit rows that are most nearly parallel to x (Wang, Giannakis and Eldar 2018)."""

    iterations: int = 100
    share: float = 1 / 6
    exponent: float = 0
    """On √y, to weigh those rows."""

    def weights(self, problem: Problem) -> Array:
        y, factors = _levels(problem), problem.A.row_factors
        chosen = y * factors > problem.quantile(y * factors, 1 - self.share)[:, None]
        return chosen * factors * y ** (self.exponent / 2)


@dataclass(frozen=True)
class Weighted(Orthogonal):
    """Weighted maximal correlation (Wang, Giannakis, Saad and Chen 2018)."""

    iterations: int = 200
    share: float = 3 / 13
    exponent: float = 0.5


@dataclass(frozen=True)
class Null:
    """The direction that the darkest rows see least (Duchi and Ruan 2019); outliers are bright."""

    darkest: float = 0.5
    """The rows up to this multiple of ‖x‖², which is taken from the median of y."""

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        level = problem.quantile(problem.y, 0.5) / problem.median_intensity
        t = problem.masked(-1.0 * (problem.y <= self.darkest * level[:, None]))
        z = _scaled(lanczos(problem, t, problem.random(rng), 60, 0.1, np.inf))
        return z * each(np.sqrt(np.where(level > 0, level, 1)), z)


@dataclass(frozen=True)
class Optimal:
    """t = (y − 1) / (y + √δ − 1) for y of mean 1 (Mondelli and Montanari 2019), by Lanczos steps.

    `preprocess` replaces t with any function of such y.
    """

    preprocess: Callable[[Array], Array] | None = None
    most_steps: int = 40
    angle: float = 0.5

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        y = _levels(problem)
        if self.preprocess is None:
            oversampling = np.maximum(2 * problem.used / problem.unknowns, 1.5)
            t = y + each(np.sqrt(oversampling) - 1, y)
            y -= 1
            t = np.divide(y, t, out=t)
        else:
            t = self.preprocess(y)
        t, z = problem.masked(t), seed(problem, rng)
        # For this t and a Gaussian A, the eigenvalues that hold no signal end at n.
        edge = problem.n if self.preprocess is None else np.inf
        angle = self.angle if problem.modes == 1 else min(self.angle, 0.15)  # the weaker mode lags
        return _scaled(lanczos(problem, t, z, self.most_steps, angle, edge))
