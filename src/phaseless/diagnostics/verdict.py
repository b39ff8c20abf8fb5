"""Whether an estimate is the answer. `benchmarks/verdict.py` measures these rules."""

from enum import Enum

import numpy as np

from phaseless.arrays import Array
from phaseless.diagnostics.fit import Fit

VOTES = 3


class Status(Enum):
    EXACT = "fits to the tolerance, and the fit determines x"
    FITTED = "the best fit of noisy data"
    AMBIGUOUS = "other x fit as well"
    STALLED = "no fit that can be trusted was found"
    MAX_ITER = "stopped before it was done"
    NO_SIGNAL = "nothing but darkness or noise"

    @property
    def converged(self) -> bool:
        return self in (Status.EXACT, Status.FITTED)

    def __repr__(self) -> str:
        return f"Status.{self.name}"


def _is_proven(fit: Fit) -> Array:
    """Exact, in more spare digits than a wrong x could match by chance."""
    digits = -np.log10(np.maximum(fit.residual, 1e-16))
    return fit.exact & (fit.spare * digits >= 15) & (fit.error < 0.1)


def _doubted_error(fit: Fit) -> Array:
    """A local minimum looks far better once it has disowned the values that it misses most."""
    if not fit.outlier.any():
        return fit.error
    return fit.error * (1 + 4 * fit.outlier.sum(axis=1) / np.maximum(fit.spare, 1))


def _is_convincing(fit: Fit, margin: Array | float) -> Array:
    """So good a fit of noisy data that no local minimum would pass for it.

    Local minima show an error of 0.2 and more; with few spare equations, chance can lower that.
    """
    limit = margin * np.interp(fit.spare, [7, 10, 20, 40, 100], [0.02, 0.06, 0.12, 0.16, 0.2])
    return fit.finished & (fit.spare >= 7) & (_doubted_error(fit) < limit) & (fit.explained > 0.6)


def _is_repeatable(fit: Fit) -> Array:
    """A poorer fit, to which independent starts keep coming back."""
    limit = np.where(fit.heavy_tailed | (fit.spare < 30), 0.2, 0.3)  # junk misleads all alike
    sound = (fit.spare >= 20) & (_doubted_error(fit) < limit) & (fit.explained > 0.3)
    return fit.finished & sound & (fit.votes >= VOTES)


def is_accepted(fit: Fit, margin: Array | float = 1) -> Array:
    """With a `margin` below 1, the fit is so clearly right that no other start is worth a try."""
    if fit.exact.all():
        return _is_proven(fit)
    return np.where(fit.exact, _is_proven(fit), _is_convincing(fit, margin) | _is_repeatable(fit))


def judge(fit: Fit, determined: bool, cut_short: bool) -> Array:
    status = np.empty(len(fit.z), object)
    status[:] = Status.MAX_ITER if cut_short else Status.STALLED
    status[fit.exact | ((fit.spare < 7) & (not cut_short))] = Status.AMBIGUOUS
    accepted = is_accepted(fit)
    status[accepted] = Status.FITTED
    status[accepted & fit.exact] = Status.EXACT
    status[accepted & (fit.rival | (not determined))] = Status.AMBIGUOUS
    return status
