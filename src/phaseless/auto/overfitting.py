"""Fits whose model was itself chosen from the data, and so may match them by chance."""

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import Array
from phaseless.diagnostics.verdict import Status

_OVERFITTED = 0.15  # local minima of sparse and low-rank fits show more


def overfit(residual: float, unknowns: float, used: float, parts: int) -> float:
    """The error of a fit with so many unknowns, the choice of its model counted in."""
    return residual * np.sqrt(parts * unknowns / (used - unknowns)) if used > unknowns else np.inf


def distrust(answers: Answers, systems: Array, error: float, finding: str) -> None:
    """Take back a verdict that did not know how the estimate was come by."""
    converged = np.array([status.converged for status in answers.status[systems]])
    stalled = Status.MAX_ITER not in answers.status[systems]
    answers.status[systems[converged]] = Status.STALLED
    answers.error[systems] = np.clip(answers.error[systems], min(error, 2**0.5), 2**0.5)
    if stalled:
        answers.findings.add(finding)


def is_overfitted(error: float) -> bool:
    return not error < _OVERFITTED
