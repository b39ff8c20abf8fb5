"""A subspace that many systems share, each behind its own matrix (Vaswani, Nayer, Eldar 2017)."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.initializers import Optimal
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_ROUNDS, _STEPS = 30, 40


def shared_subspace(
    problem: Problem, matrices: Array, rank: int, goal: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Rows (rank, n) that span it, and the residual.

    `problem` holds all the rows as one system, and `matrices` are its own as (systems, m, n).
    To that one system, the subspace looks like an x of so many modes.
    """
    shape = matrices.shape[:2]
    amplitudes = np.sqrt(np.maximum(problem.y, 0)).reshape(shape)
    used = problem.masked(np.ones_like(problem.y)).reshape(shape)
    basis = Optimal()(replace(problem, modes=rank), rng)[0]
    z, earlier = np.zeros(matrices.shape[::2], problem.dtype), np.inf
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(basis.T)[0].T
        mixes = _best_mixes(matrices @ basis.T, amplitudes, used, z @ basis.conj().T)
        z, basis, rss = _descend(problem, matrices, mixes, basis)
        if not goal**2 * problem.m < rss < 0.97 * earlier:
            break
        earlier = rss
    return basis, float(np.sqrt(rss / problem.used[0]))


def _best_mixes(small: Array, amplitudes: Array, used: Array, present: Array) -> Array:
    """Alternating projections for each system: from where it is, and from each eigenvector."""
    small, real = small * used[..., None], present.dtype.kind != "c"

    def weighted_gram(t: Array) -> Array:
        gram = small.conj().mT @ (t[..., None] * small)
        return gram.real if real else gram

    y = amplitudes**2
    starts = np.linalg.eigh(weighted_gram(y / (y + y.mean(axis=1, keepdims=True) + 1e-30) - 0.4))[1]
    mixes = np.concatenate([present[..., None], starts], axis=2)
    inverse = np.linalg.pinv(weighted_gram(used), hermitian=True) @ small.conj().mT
    for _ in range(10):
        mixes = inverse @ (amplitudes[..., None] * np.sign(small @ mixes))
        mixes = mixes.real if real else mixes
    misfit = np.linalg.norm(abs(small @ mixes) - amplitudes[..., None], axis=1)
    return mixes[np.arange(len(mixes)), :, misfit.argmin(axis=1)]


def _descend(
    problem: Problem, matrices: Array, mixes: Array, basis: Array
) -> tuple[Array, Array, float]:
    """Both factors together, each scaled to the curvature of the whole."""
    left, sizes, right = np.linalg.svd(mixes, full_matrices=False)
    root, cut = np.sqrt(len(mixes)), mixes.size
    mixes, basis, levers = left * sizes, right @ basis, root / (sizes[:, None] + 0.01 * sizes[0])

    def factors(vector: Array) -> tuple[Array, Array]:
        first, second = np.split(vector.ravel(), [cut])
        return mixes + root * first.reshape(mixes.shape), basis + levers * second.reshape(
            basis.shape
        )

    def sweep(part: Problem, vector: Array, stage: Pointwise) -> tuple[Array, Array]:
        part.counters.passes += 1
        b, U = factors(vector)
        u = np.matvec(matrices, b @ U)
        sums = stage.apply(u.reshape(1, 1, -1), slice(0, u.size))
        g = np.vecmat(u, matrices).conj()
        g = g if vector.dtype.kind == "c" else g.real
        gradients = root * (g @ U.conj().T), levers * (b.conj().T @ g)
        return np.concatenate(gradients, axis=None).reshape(vector.shape), sums

    vector, method = np.zeros((1, 1, cut + basis.size)), LBFGS(memory=8, slack=1e-5, sweep=sweep)
    end = iterate(
        method, replace(problem, has_estimate=False), vector, np.zeros(1), _STEPS, ("z", "rss")
    )
    mixes, basis = factors(end["z"])
    return mixes @ basis, basis, float(end["rss"][0])
