"""The one function that decides a status. `benchmarks/verdict.py` measures its rules."""

from collections.abc import Mapping
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.likelihoods.fit import Fit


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


FINDINGS: dict[str, Status | None] = {
    # Another x fits as well.
    **dict.fromkeys(("dependent", "unlinked", "many"), Status.AMBIGUOUS),
    **dict.fromkeys(("rival", "parts", "symmetric"), Status.AMBIGUOUS),
    # The fit cannot be trusted, though its residuals would pass.
    **dict.fromkeys(("lost", "unfounded", "slow", "patchy", "negative"), Status.STALLED),
    **dict.fromkeys(("mixup", "misread", "short", "unpredicted"), Status.STALLED),
    "waveform": Status.STALLED,
    # These only add to the error: a wrong model or prior, and what the data barely sense.
    **dict.fromkeys(("misfit", "excess", "imperfect", "unsuited", "remainder", "shared", "gap")),
    **dict.fromkeys(("approximate", "hidden", "soft", "loose", "moving", "unsettled")),
    **dict.fromkeys(("raster", "slices", "stretch", "gains")),
    "dark": Status.NO_SIGNAL,
}
"""What the stages can find, and the status that each gives to a fit that is otherwise accepted."""

_PROVEN_DIGITS = 15  # over all the degrees of freedom: no wrong x matches so many by chance
_PROVEN_ERROR = 0.1  # an exact fit of a larger error has found a flat valley
_FEWEST = 7  # degrees of freedom, with which even the best noisy fit could be chance
# Local minima show an error of 0.2 and more. With few degrees of freedom, chance can lower that.
_FREEDOMS, _LIMITS = (_FEWEST, 10, 20, 40, 100), (0.02, 0.06, 0.12, 0.16, 0.2)
_EXPLAINED = 0.6  # of the amplitudes' variance, which local minima seldom explain
# A poorer fit counts if so many starts end there: up to this error, or the second where outliers
# or few equations may mislead all starts alike.
_VOTES, _REPEATED, _REPEATED_WITH_DOUBT = 3, 0.3, 0.2
_REPEATED_FREEDOM, _DOUBTED_FREEDOM, _REPEATED_EXPLAINED = 20, 30, 0.3
_CONFIRMING = 2  # starts that must reach a fit whose residuals do not look like noise
_DISOWNING = 4  # a local minimum looks this much better for each share of values that it disowns
_USELESS = 0.5  # the error from which the noise hides as much of x as it shows
_UNRELATED = 2**0.5


class Evidence(NamedTuple):
    """What is known of each of some systems."""

    accepted: Array
    """The fit is so good that no local minimum would pass for it."""
    exact: Array
    error: Array
    """The relative error of x, were this the right minimum and nothing else amiss."""
    freedom: Any = np.inf
    cut_short: Any = False
    findings: Mapping[str, Array] = MappingProxyType({})
    """The error that each adds, or NaN where it is absent."""
    contrast: Any = 1
    """For a picture, the relative error of a blank one."""

    @staticmethod
    def of(fit: Fit, error: Array, *others: Any) -> "Evidence":
        return Evidence(is_accepted(fit), fit.exact, error, fit.freedom, *others)

    @staticmethod
    def of_nothing(count: int, dark: bool = False) -> "Evidence":
        """Make the evidence for systems that have not been solved, or that are dark."""
        none, error = np.zeros(count, bool), np.full(count, float(not dark))
        return Evidence(none, none, error, cut_short=True, findings={"dark": error} if dark else {})


class Verdict(NamedTuple):
    status: Array
    error: Array
    findings: set[str]
    """Those that bear on some system's status or error."""


def judge(evidence: Evidence) -> Verdict:
    """Decide the status and the error of each system. Nothing else sets a status."""
    accepted, exact, error, freedom, cut_short, findings, contrast = evidence
    failed = np.full(len(accepted), Status.STALLED)
    failed[cut_short] = Status.MAX_ITER
    status = failed.copy()
    status[exact | ((freedom < _FEWEST) & ~np.asarray(cut_short))] = Status.AMBIGUOUS
    status[accepted] = Status.FITTED
    status[accepted & exact] = Status.EXACT
    doubts = {key: value for key, value in findings.items() if FINDINGS[key] is None}
    standing = accepted & (total_error(error, doubts) <= _USELESS * np.where(exact, 1, contrast))
    status[accepted & ~standing] = Status.AMBIGUOUS
    bearing = set()
    for key, consequence in FINDINGS.items() if findings else ():
        if key in findings:
            found = ~np.isnan(findings[key])
            if consequence is Status.NO_SIGNAL:
                status[found] = consequence
            elif consequence is not None:
                outcome: Any = failed if consequence is Status.STALLED else consequence
                status, standing = np.where(found & standing, outcome, status), standing & ~found
            if consequence is not Status.STALLED or (status[found] != Status.MAX_ITER).any():
                bearing.add(key)
    return Verdict(status, np.fmin(total_error(error, findings), _UNRELATED), bearing)


def total_error(error: Array, findings: Mapping[str, Array]) -> Array:
    """Add the errors of some findings to a fit's own, as independent ones."""
    for added in findings.values():
        error = np.hypot(error, np.nan_to_num(added))
    return error


def overfit(residual: float, unknowns: float, used: float, parts: int) -> float:
    """Return the error of a fit that has so many unknowns, the choice of its model counted in."""
    return residual * np.sqrt(parts * unknowns / (used - unknowns)) if used > unknowns else np.inf


def votes_needed(fit: Fit) -> Array:
    """A local minimum that disowns a few equations has a wide basin, so it needs one vote more."""
    return _CONFIRMING + (fit.outlier.any(axis=1) & (fit.dependence == 1))


def is_accepted(fit: Fit, margin: Array | float = 1) -> Array:
    """Flag the fits that no local minimum would pass for.

    With a `margin` below 1, they are so clearly right that no other start is worth a try.
    """
    digits = -np.log10(np.maximum(fit.residual, 1e-16))
    proven = (fit.freedom * digits >= _PROVEN_DIGITS) & (fit.error < _PROVEN_ERROR)
    confirmed = ~fit.suspect
    if not confirmed.all():
        confirmed |= fit.votes >= votes_needed(fit)
    if fit.exact.all():
        return proven & confirmed
    error = fit.error * np.sqrt(fit.dependence)
    if fit.outlier.any():
        error = error * (1 + _DISOWNING * fit.outlier.sum(axis=1) / np.maximum(fit.freedom, 1))
    limit = margin * np.interp(fit.freedom, _FREEDOMS, _LIMITS)
    convincing = (fit.freedom >= _FEWEST) & (error < limit) & (fit.explained > _EXPLAINED)
    doubted = fit.heavy_tailed | (fit.freedom < _DOUBTED_FREEDOM)
    repeated = (error < np.where(doubted, _REPEATED_WITH_DOUBT, _REPEATED)) & (fit.votes >= _VOTES)
    repeated &= (fit.freedom >= _REPEATED_FREEDOM) & (fit.explained > _REPEATED_EXPLAINED)
    noisy = fit.validated | (fit.finished & (convincing | repeated))
    return np.where(fit.exact, proven, noisy) & confirmed
