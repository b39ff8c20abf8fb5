"""What the residuals of a noisy fit show when their signs are drawn anew (a wild bootstrap)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from phaseless import likelihoods
from phaseless.arrays import TINY, Array, abs2, power_of
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import Assumptions, Estimate
from phaseless.likelihoods.residuals import read_residuals
from phaseless.methods import LBFGS
from phaseless.methods.descent import descend
from phaseless.problems.linear import BLURRED, Problem

_FIRST_ROWS = 3  # if none of them has a like row, most others have none
_SAMPLED, _MOST_PAIRS = (16, 256), 1 << 19  # rows that are compared with all the others
_ALIKE = 0.3  # the squared cosine of two rows, below which they share under a tenth of a misfit
_WILD = 4  # standard deviations; a few such residuals must not hide what the others share
_SIGNIFICANT = 2.5  # standard deviations; a false alarm costs only some further starts


def has_like_rows(problem: Problem) -> bool:
    problem = replace(problem, counters=problem.counters.aside())
    rows = np.arange(1, _FIRST_ROWS + 1) * problem.m // (_FIRST_ROWS + 1)
    return problem.A.fast.states == 1 and bool(_likeness(problem, rows).any())


def _likeness(problem: Problem, rows: Array) -> Array:
    """Return how much of a smooth misfit each of some rows shares with each other row."""
    A, own = problem.A.fast, (np.arange(len(rows)), rows)
    chosen = np.zeros((len(rows), problem.m), A.working_dtype)
    chosen[own] = 1
    products = abs2(A.apply(A.apply_adjoint(chosen[None]))[0])
    problem.counters.passes += 1  # one product serves them all
    cosines = np.minimum(products / (products[own][:, None] + 1e-30), 1)
    cosines[own] = 0
    return cosines**2 * (cosines > _ALIKE)


@dataclass(frozen=True)
class Residuals:
    """The misfit in the intensities of some systems, and the weights of its likelihood."""

    problem: Problem  # without the background and the outliers
    z: Array
    gap: Array
    weight: Array

    @staticmethod
    def of(problem: Problem, fit: Fit, assumed: Assumptions) -> "Residuals":
        problem = replace(problem, counters=problem.counters.aside())
        power = problem.power(fit.z, fit.residual.min() < BLURRED * problem.A.fast.precision)
        at = Estimate(fit.z, fit.background, fit.outlier)
        weight = read_residuals(problem, at, power, assumed).weight * ~fit.outlier
        problem = problem.without(fit.background, fit.outlier)
        if problem.censored is not None:
            weight, problem = weight * ~problem.censored, replace(problem, censored=None)
        return Residuals(problem, fit.z, (problem.y - power) * (weight > 0), weight)

    @property
    def freedom(self) -> Array:
        return np.maximum(np.count_nonzero(self.weight, axis=1) - self.problem.unknowns, 1)

    @property
    def variance(self) -> Array:
        """The variance of the weighted residuals."""
        return np.vecdot(self.gap * self.weight, self.gap) / self.freedom + TINY

    def dependence(self, rng: Generator) -> tuple[Array, float]:
        """Return how many residuals move together, and how many rows are alike.

        Rows that are alike have independent noise, but much the same misfit. So the first number
        is 1 for noise, and nears the second for misfit.
        """
        problem = self.problem
        rows = rng.permutation(problem.m)[: np.clip(_MOST_PAIRS // problem.m, *_SAMPLED)]
        likeness, used = _likeness(problem, rows), self.weight > 0
        scores = (self.gap * np.sqrt(self.weight / self.variance[:, None])).clip(-_WILD, _WILD)
        scores = (scores - problem.mean(scores)[:, None]) * used
        own = scores[:, rows]
        shared = np.vecdot(own, scores @ likeness.T)
        chance = np.sqrt((1 + len(rows) / problem.m) * np.vecdot(own**2, scores**2 @ likeness.T**2))
        together = shared / (np.vecdot(own, own) + TINY) * (shared > _SIGNIFICANT * chance)
        return 1 + together, 1 + float(likeness.sum() / len(rows))

    def refitted(self, draws: int, steps: int, rng: Generator) -> "Residuals":
        """Fit so many copies of each system, one after the other, whose noise is drawn anew."""
        copies = np.repeat(np.arange(len(self.z)), draws)
        problem, gap, weight = self.problem.take(copies), self.gap[copies], self.weight[copies]
        # A fit has taken the share of its unknowns out of the noise.
        whole = np.sqrt(1 + self.problem.unknowns / self.freedom)[copies, None]
        y = problem.y - gap + gap * whole * rng.choice([-1, 1], gap.shape)
        problem = replace(problem, y=y)

        def method(systems: Array, moved: Array) -> LBFGS:
            slack = 1e-4 * problem.unknowns / problem.m
            return LBFGS(lambda part: likelihoods.intensity(part, weight[systems]), slack=slack)

        scatter = np.sqrt(self.variance[copies])
        z = descend(problem, self.z[copies], 1e-4 * scatter, steps, method, scatter).z
        power = power_of(problem.field(z, scatter.min() < BLURRED * problem.A.fast.precision))
        return Residuals(problem, z, (y - power) * (weight > 0), weight)

    def pull(self) -> Array:
        """Return the fields whose adjoint is the gradient of the likelihood, in A's own rows."""
        problem = self.problem
        rows = 1 if problem.A.rows is None else problem.A.rows
        return 2 * problem.field(self.z, precise=True) * (self.gap * self.weight * rows)[:, None]
