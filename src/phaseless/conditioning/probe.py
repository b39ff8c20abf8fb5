"""A few passes that tell whether a large operator needs whitening."""

import numpy as np

from phaseless.arrays import fixed_rng, gaussian
from phaseless.backends.pointwise import Pointwise
from phaseless.operators.base import Operator

_MOST_PASSES = 40


def is_well_conditioned(operator: Operator) -> tuple[bool, int]:
    """Whether conjugate gradients recover a random x from AᴴA x as fast as for a Gaussian A.

    A direction that A hardly sees keeps its share of x, about 1/√n, so the error must fall well
    below that. Also returns the passes spent.
    """
    m, n = operator.shape
    dtype = operator.working_dtype
    identity = Pointwise(None, np.full((1, m), 1 / m, np.finfo(dtype).dtype))
    rate = min(np.sqrt(n / m), 0.9)
    error = gaussian(fixed_rng(), (1, 1, n), dtype)
    residual = direction = operator.sweep(error, identity)[0]
    for step in range(1, _MOST_PASSES):
        image = operator.sweep(direction, identity)[0]
        size, curvature = np.vdot(residual, residual).real, np.vdot(direction, image).real
        if not 0 < curvature < 1.3 * (1 + rate) ** 2 * np.vdot(direction, direction).real:
            break
        error = error - size / curvature * direction
        residual = residual - size / curvature * image
        left = np.linalg.norm(error)
        if left < 0.03:
            return True, step + 1
        if left > 1.5 * np.sqrt(n) * (1.15 * rate) ** step:
            break
        direction = residual + np.vdot(residual, residual).real / size * direction
    return False, step + 1
