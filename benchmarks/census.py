"""The verdict on every kind of problem, in 200 trials a family.

A false accept is converged, with an error above 0.7, or above both 1e-4 and three times its
estimate. A false reject is not converged, with an error below 0.05. Estimates are compared with
errors for the converged solves, and both count as at least 1e-4.
"""

import warnings
from functools import cache, partial

import numpy as np

from benchmarks.families import AMBIGUOUS, FAMILIES, HIDING
from phaseless import SamplingWarning, Status, solve

COLUMNS = ("family", "converged", "false accepts", "false rejects", "over 5 ×", "within 3 ×")
TRIALS = 200


def rows(options):
    warnings.simplefilter("ignore", SamplingWarning)
    for name in FAMILIES | HIDING:
        yield name, partial(tally, name)
    yield "all", partial(tally, *FAMILIES, *HIDING)


def trial(name, seed):
    """Return the result, and the status, the error and the estimate of its first system."""
    A, y, x, options = (FAMILIES | HIDING)[name](np.random.default_rng([seed, 5]))
    result = solve(A, y, **options)
    figures = result.status, result.error(x), result.error_estimate
    return result, *(np.ravel(figure)[0] for figure in figures)


def outcome(name, status, error, estimate):
    converged, excused = status.converged, status is Status.AMBIGUOUS and name in AMBIGUOUS
    ratio, compared = max(estimate, 1e-4) / max(error, 1e-4), converged and name not in HIDING
    return (
        converged,
        converged and error > min(0.7, max(1e-4, 3 * estimate)),
        not converged and error < 0.05 and not excused,
        compared and ratio > 5,
        compared and 1 / 3 <= ratio <= 3,
        compared,
    )


@cache
def outcomes(name):
    return [outcome(name, *trial(name, seed)[1:]) for seed in range(TRIALS)]


def tally(*names):
    *counts, close, compared = np.sum([o for name in names for o in outcomes(name)], axis=0)
    converged, *faults = map(str, counts)
    share = f"{close / compared:.1%}" if compared else ""
    return f"{converged} of {TRIALS * len(names)}", *faults, share
