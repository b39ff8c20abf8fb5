"""A few passes that tell whether a large operator needs whitening.

They solve A e = 0 from a random e. A direction that A hardly sees keeps its share of e, about 1, so
e must fall well below that, and about as fast as for a Gaussian A.
"""

from itertools import cycle

import numpy as np

from phaseless.arrays import Array, fixed_rng, gaussian
from phaseless.operators.base import Operator
from phaseless.runtime.pointwise import Pointwise

_MOST_PASSES = 40
_GONE = 3e-4  # and so about the chance that such a direction is missed


def is_well_conditioned(operator: Operator) -> tuple[bool, float]:
    """Also returns the passes spent."""
    (m, n), dtype = operator.shape, operator.working_dtype
    identity = Pointwise(None, np.full((1, m), 1 / m, np.finfo(dtype).dtype))
    error = gaussian(fixed_rng(), (1, 1, n), dtype)
    sound, spent = _by_subsets(operator, identity, error)
    if sound:
        return True, spent
    # The rows may only be in an unlucky order.
    sound, more = _by_conjugate_gradients(operator, identity, error)
    return sound, spent + more


def _by_subsets(operator: Operator, identity: Pointwise, error: Array) -> tuple[bool, float]:
    (m, n), subsets = operator.shape, operator.subsets(1)
    expected, passes = n**0.5, 0.0
    for rows in cycle(subsets.runs if subsets.are_fine else ()):
        step, feedback = subsets.step(count := rows.stop - rows.start, n)
        stage = identity._replace(rows=rows, feedback=(m + n) * feedback)
        error = error - float((m + n) * step) * operator.sweep(error, stage)[0]
        expected *= (n / (count + n)) ** 0.35  # rows that are new to e would give the power ½
        passes, left = passes + stage.share, np.linalg.norm(error)
        if not _GONE <= left < 2 * expected:
            return bool(left < _GONE), passes
    return False, 0


def _by_conjugate_gradients(
    operator: Operator, identity: Pointwise, error: Array
) -> tuple[bool, int]:
    m, n = operator.shape
    rate = min(np.sqrt(n / m), 0.9)
    residual = direction = operator.sweep(error, identity)[0]
    renewed = False
    for step in range(1, _MOST_PASSES):
        image = operator.sweep(direction, identity)[0]
        size, curvature = np.vdot(residual, residual).real, np.vdot(direction, image).real
        if not 0 < curvature < 1.3 * (1 + rate) ** 2 * np.vdot(direction, direction).real:
            break
        error = error - size / curvature * direction
        residual = residual - size / curvature * image
        left = np.linalg.norm(error)
        if left < _GONE:
            return True, step + 1 + renewed
        if left < 0.1 and not renewed:  # the rounding of the first residual would soon be all of it
            residual, renewed = operator.sweep(error, identity)[0], True
        if left > 1.5 * np.sqrt(n) * (1.15 * rate) ** step:
            break
        direction = residual + np.vdot(residual, residual).real / size * direction
    return False, step + 1 + renewed
