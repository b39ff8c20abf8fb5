"""Whether a real x will do, and how a complex one starts from it."""

from dataclasses import replace

import numpy as np

from phaseless.initializers import Start
from phaseless.initializers.modes import with_weakest_renewed
from phaseless.problems.counters import Budget
from phaseless.problems.linear import GAUSSIAN_SPREAD
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.selection import is_better
from phaseless.strategy.stages.retries import continued, may_hide_a_mode, with_weakest_varied
from phaseless.strategy.thresholds import NEAR

# Only beside an ample Gaussian field is a missing imaginary part sure to show as a background.
_AMPLE, _GAUSSIAN_WITHIN = 500, 0.04
_BEHIND = 0.2  # in the mean log-likelihood: a complex fit so much worse than a real one is stuck


def may_be_complex(candidate: Candidate) -> bool:
    job, problem, fit = candidate.job, candidate.problem, candidate.fit
    if not candidate.hypothesis.real or candidate.hypothesis.rank or job.is_joint:
        return False
    if job.one_by_one:
        return not job.prepared.core.is_complex
    hinted = not candidate.is_settled or may_hide_a_mode(fit).any()
    if job.domain == "auto":
        unusual = abs(problem.spread - GAUSSIAN_SPREAD) > _GAUSSIAN_WITHIN + problem.m**-0.5
        hinted |= ((unusual | (problem.m < _AMPLE)) & ~fit.exact).any()
    return bool(problem.used.max() - problem.unknowns > problem.n and hinted)


def contradicts_domain(plain: Candidate) -> bool:
    """Tell whether x was said to be real, and a complex one fits far better."""
    if plain.job.domain == "auto" or plain.cut_short or not may_be_complex(plain):
        return False
    start = None if plain.prepared.core.is_complex else beside(plain)
    rival = plain.anew(replace(plain.hypothesis, real=False), start)
    rival = advance(replace(rival, budget=Budget(ledger=plain.budget)), Effort.LIKELY)
    return bool(np.mean(is_better(rival, plain) & rival.accepted) > 0.5)


def beside(plain: Candidate) -> Start | None:
    """Where a real x has found most of the truth, only the second mode needs a start."""
    if not (plain.fit.error < NEAR).all():
        return None
    x = plain.x
    return lambda problem, rng: with_weakest_renewed(problem, problem.to_z(x), rng)


def has_lagged(rich: Candidate, plain: Candidate) -> bool:
    """Tell whether a complex x fits worse than a real one, or outliers may have misled it."""
    behind = rich.fit.score > plain.fit.score + _BEHIND
    ahead = is_better(rich, plain) & rich.accepted
    return bool((plain.accepted & (plain.fit.heavy_tailed | behind)).any() and not ahead.any())


def caught_up(rich: Candidate, plain: Candidate) -> Candidate:
    """Go on from the real x without its outliers. Its background may be the imaginary part."""
    fit = replace(plain.fit, has_background=np.zeros(len(plain.fit.z), bool))
    z = rich.problem.to_z(np.nan_to_num(plain.x))
    return advance(continued(rich, z, fit, with_weakest_varied), Effort.LIKELY)
