"""Linear algebra for the methods that solve an inner problem at each step."""

from collections.abc import Callable

import numpy as np

from phaseless.arrays import (
    TINY,
    Array,
    conj,
    download,
    each,
    fixed_rng,
    flat_real,
    namespace,
    norms,
    real,
)
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise


def inner(a: Array, b: Array) -> Array:
    """Return each system's real inner product, as a NumPy array."""
    return download(namespace(a).vecdot(flat_real(a), flat_real(b))).astype(float)


def along(u: Array, v: Array) -> Array:
    """Re Σ conj(u) v over the modes: half the change in intensity as u moves by v."""
    return namespace(u).sum(real(conj(u) * v), axis=1)


def weighted(u: Array, factors: Array) -> Array:
    """Multiply fields (systems, modes, m) by factors (systems, m)."""
    return u * factors[:, None, :]


def squared_norm(problem: Problem, at: Array) -> Array:
    """Return a little more than ‖A‖², or than that of a model's derivative `at` some z."""
    if not problem.is_linear:
        problem.forward(at)
    stage = Pointwise(None, problem.working(problem.masked(np.ones_like(problem.y))))
    z = problem.random(fixed_rng())
    for _ in range(15):
        z = problem.sweep(z / each(norms(z), z), stage)[0]
    return 1.1 * norms(z)


def conjugate_gradients(
    matrix: Callable[[Array], Array],
    b: Array,
    steps: int,
    rtol: Array | float,
    radius: Array | None = None,
) -> tuple[Array, Array]:
    """Solve matrix(d) = b for each system. Also returns matrix(d).

    With a radius, d stops on that sphere, and follows negative curvature to it (Steihaug 1983).
    """
    d, residual, direction = namespace(b).zeros_like(b), b, b
    size = inner(b, b)
    enough, going = rtol**2 * size, size > 0
    for _ in range(steps):
        image = matrix(direction)
        curvature = inner(direction, image)
        length = np.where(curvature > 0, size / (curvature + TINY), np.inf)
        inside = curvature > 0
        if radius is not None:
            square, cross = inner(direction, direction) + TINY, inner(d, direction)
            room = np.maximum(radius**2 - inner(d, d), 0)
            to_sphere = (np.sqrt(cross**2 + square * room) - cross) / square
            inside, length = length < to_sphere, np.minimum(length, to_sphere)
        length = each(np.where(going & np.isfinite(length), length, 0), b)
        d, residual = d + length * direction, residual - length * image
        size, earlier = inner(residual, residual), size
        going &= inside & (size > enough)
        if not going.any():
            break
        direction = residual + each(size / (earlier + TINY), b) * direction
    return d, b - residual
