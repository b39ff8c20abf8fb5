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


def is_proven(fit: Fit) -> Array:
    """Exact, in more spare digits than a wrong x could match by chance."""
    digits = -np.log10(np.maximum(fit.residual, 1e-16))
    return fit.exact & (fit.spare * digits >= 15) & (fit.error < 0.1)


def is_convincing(fit: Fit) -> Array:
    """So good a fit of noisy data that no local minimum would pass for it.

    Local minima have an apparent error of 0.2 and more, give or take what few equations allow.
    """
    limit = np.interp(fit.spare, [10, 30, 100, 400], [0.02, 0.06, 0.1, 0.16])
    return fit.finished & (fit.spare >= 10) & (fit.error < limit) & (fit.explained > 0.6)


def is_repeatable(fit: Fit) -> Array:
    """A poorer fit, to which independent starts keep coming back."""
    limit = np.where(fit.heavy_tailed, 0.2, 0.3)  # junk misleads every start alike
    sound = (fit.spare >= 30) & (fit.error < limit) & (fit.explained > 0.3)
    return fit.finished & sound & (fit.votes >= VOTES)


def is_accepted(fit: Fit) -> Array:
    if fit.exact.all():
        return is_proven(fit)
    return np.where(fit.exact, is_proven(fit), is_convincing(fit) | is_repeatable(fit))


def judge(fit: Fit, determined: bool, cut_short: bool) -> Array:
    status = np.empty(len(fit.z), object)
    status[:] = Status.MAX_ITER if cut_short else Status.STALLED
    status[fit.exact | (fit.spare < 10) & (not cut_short)] = Status.AMBIGUOUS
    accepted = is_accepted(fit)
    status[accepted] = Status.FITTED
    status[accepted & fit.exact] = Status.EXACT
    status[accepted & (fit.rival | (not determined))] = Status.AMBIGUOUS
    return status
