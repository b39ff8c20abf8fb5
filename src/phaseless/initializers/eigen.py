"""Leading eigenvectors of Aᴴ diag(t) A, one for each mode, for a batch of weights t."""

import numpy as np

from phaseless.arrays import Array, each, norms
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

_FEWEST_STEPS = 5  # of which none is worth an eigendecomposition


def _orthonormal(z: Array) -> tuple[Array, Array]:
    """Orthonormal modes q, and r with z = r q."""
    if z.shape[1] == 1:
        size = each(norms(z), z)
        return z / (size + 1e-30), size
    q, r = np.linalg.qr(z.mT)
    if extra := z.shape[1] - q.shape[2]:  # more modes than unknowns
        q, r = np.pad(q, ((0, 0), (0, 0), (0, extra))), np.pad(r, ((0, 0), (0, extra), (0, 0)))
    return np.ascontiguousarray(q.mT), r.mT


def power_iteration(problem: Problem, t: Array, z: Array, steps: int) -> Array:
    """For t ≥ 0."""
    stage = Pointwise(None, problem.working(t))
    for _ in range(steps):
        z = _orthonormal(problem.sweep(z, stage)[0])[0]
    return z


def lanczos(
    problem: Problem, t: Array, z: Array, most_steps: int, angle: float, edge: float
) -> Array:
    """For t of either sign. Stops once nearly all systems are within about `angle` of the answer.

    Eigenvalues up to `edge` arise by chance, and crowd so that they look settled too soon.
    """
    stage = Pointwise(None, problem.working(t))
    k, r, n = z.shape
    most_steps = max(1, min(most_steps, n // r))
    blocks = [_orthonormal(z)[0]]
    projected = np.zeros((k, most_steps * r, most_steps * r), z.real.dtype if r == 1 else z.dtype)
    link = None
    for step in range(1, most_steps + 1):
        size, block = step * r, blocks[-1]
        image = problem.sweep(block, stage)[0]
        if link is not None:
            projected[:, size - r : size, size - 2 * r : size - r] = link.conj().mT
            image -= _mix(link.conj().mT, blocks[-2])
        own = np.vecdot(block[:, None], image[:, :, None])
        own = projected[:, size - r : size, size - r : size] = own.real if r == 1 else own
        image -= _mix(own, block)
        following, link = _orthonormal(image)
        if step >= min(_FEWEST_STEPS, most_steps):
            values, vectors = np.linalg.eigh(projected[:, :size, :size])
            leading = vectors[:, :, : -r - 1 : -1].conj().mT
            if step == most_steps:
                break
            residual = norms(leading[:, :1, -r:] @ link)
            allowed = np.where(values[:, -r] > edge, angle, angle / 4)
            unsettled = residual > allowed * (values[:, -1] - values[:, -r - 1])
            if np.count_nonzero(unsettled) <= k / 20:
                break
        blocks.append(following)
    return sum(
        (_mix(leading[:, :, i * r : (i + 1) * r], block) for i, block in enumerate(blocks)),
        np.zeros_like(z),
    )


def _mix(weights: Array, block: Array) -> Array:
    return weights * block if block.shape[1] == 1 else weights @ block
