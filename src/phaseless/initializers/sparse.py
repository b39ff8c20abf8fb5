"""Starts for a sparse x. Columns that are large where y is point to its entries."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, abs2, power_of
from phaseless.initializers.eigen import power_iteration
from phaseless.initializers.spectral import Orthogonal, Spectral
from phaseless.priors.sparse import largest
from phaseless.problems.linear import Problem

_COLUMNS = 512  # of a product at a time


def marginals(problem: Problem, t: Array) -> Array:
    """The mean of t ≥ 0 over the rows, weighted by each column's squares: (systems, n)."""
    A, used = problem.A.exact, problem.masked(np.ones_like(t))
    problem.counters.passes += 1
    return np.array(
        [
            A.column_energy(own * w) / (A.column_energy(w) + 1e-30)
            for own, w in zip(t, used, strict=True)
        ]
    )


def pairings(problem: Problem, matrix: Array, t: Array) -> Array:
    """Score each column by its largest entries in Aᴴ diag(t) A, for one system: (1, n).

    Unlike the marginals, this tells columns apart whose entries all have one size.
    """
    weighted = (matrix * problem.masked(t - problem.mean(t)).T).astype(matrix.dtype).conj()
    blocks = np.array_split(matrix, 1 + problem.n // _COLUMNS, axis=1)
    problem.counters.passes += problem.n / 2
    return np.concatenate([np.sum(abs2(block.T @ weighted) ** 3, axis=1) for block in blocks])[None]


@dataclass(frozen=True)
class Thresholded(Spectral):
    """The spectral start on the entries whose marginal stands out (Cai, Li and Ma 2016)."""

    alpha: float = 0.1

    def support(self, problem: Problem, scores: Array) -> Array:
        level = 1 + self.alpha * np.sqrt(np.log(problem.used * problem.n) / problem.used)
        return scores >= np.minimum(level, scores.max(axis=1))[:, None]

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        flags = self.support(problem, marginals(problem, np.maximum(problem.y, 0)))[:, None]
        t, z = problem.masked(self.weights(problem)), problem.random(rng)
        for _ in range(self.iterations):
            z = power_iteration(problem, t, z * flags, 1)
        return z * flags / np.sqrt(power_of(z * flags).sum(axis=1))[:, None, None]


@dataclass(frozen=True)
class SparseOrthogonal(Orthogonal, Thresholded):
    """The orthogonality-promoting start on the k largest marginals (Wang et al. 2018)."""

    def support(self, problem: Problem, scores: Array) -> Array:
        return largest(scores, problem.most_entries)
