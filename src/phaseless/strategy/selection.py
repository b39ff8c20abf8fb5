"""The one rule for choosing between models: the richer must fit better than chance would let it."""

from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.stages.sparse import is_overfitted
from phaseless.strategy.thresholds import LOST

# In units of the log-likelihood. With k further unknowns, chance gains have a spread of √(k / 2).
_LEAST_GAIN, _SPREADS = 10, 4
_DIRECTED = 0.8  # for each unknown, which a further mode gains by choosing its direction
_CREDIBLE = 30  # degrees of freedom, below which a fit that is not accepted proves nothing


def exceeds_chance(gain: Any, extra: float, freedom: Any, further_mode: bool = False) -> Array:
    """Tell whether a gain in the mean log-likelihood is more than `extra` unknowns would bring."""
    chance = _LEAST_GAIN + _SPREADS * np.sqrt(extra) + _DIRECTED * extra * further_mode
    return np.asarray(gain > chance / np.maximum(freedom, 1))


def is_better(rich: Candidate, plain: Candidate) -> Array:
    """Flag the systems that the richer of two hypotheses explains better."""
    new, old = rich.fit, plain.fit
    # Unknowns gain nothing by chance on measurements that were held out.
    extra = 0 if new.validated.all() else max(rich.problem.unknowns - plain.problem.unknowns, 0)
    further_mode = rich.problem.modes > plain.problem.modes
    credible = rich.accepted | ((new.error < LOST) & (new.freedom >= max(_CREDIBLE, extra)))
    credible &= ~rich.found("unfounded") & (not is_overfitted(rich))
    credible, gain = credible & ~old.exact, old.score - new.score
    gained = exceeds_chance(gain, extra, new.freedom, further_mode)
    if (pooled := credible & np.isfinite(gain)).sum() > 1:  # small gains may be common to all
        freedom = new.freedom[pooled].sum()
        common = exceeds_chance(gain[pooled].mean(), extra * pooled.sum(), freedom, further_mode)
        gained |= common & (gain > 0)
    return credible & gained
