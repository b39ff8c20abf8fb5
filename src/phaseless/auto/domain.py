"""Whether a real x will do, and how a complex one starts from it."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.auto.retries import may_hide_a_mode, vary_weakest_mode
from phaseless.auto.run import Run, gains
from phaseless.initializers import Start
from phaseless.initializers.modes import with_weakest_renewed
from phaseless.meter import Budget
from phaseless.problem import Problem

_GAUSSIAN_SPREAD = 1 - 2 / np.pi  # of the modulus of a real field


def _is_unusual(problem: Problem) -> Array:
    """Only beside an ample Gaussian field is a missing part sure to show as a background."""
    return (abs(problem.spread - _GAUSSIAN_SPREAD) > 0.04 + problem.m**-0.5) | (problem.m < 500)


def may_be_complex(run: Run) -> bool:
    room = run.problem.used.max() - run.problem.unknowns > run.problem.n
    hinted = not run.settled or may_hide_a_mode(run.search.fit).any()
    if run.job.domain == "auto":
        hinted |= (_is_unusual(run.problem) & ~run.search.fit.exact).any()
    return bool(run.model.real and not run.model.rank and room and hinted)


def contradicts_domain(run: Run) -> bool:
    """Whether x was said to be real, and a complex one fits far better."""
    if run.job.domain == "auto" or run.search.cut_short or not may_be_complex(run):
        return False
    budget = Budget(meters=run.budget.meters)
    start = None if run.prepared.core.is_complex else beside(run)
    rival = Run(run.job, replace(run.model, real=False), run.chunk, budget, start)
    rival.escalate(1)
    return bool(np.mean(gains(rival, run) & rival.accepted) > 0.5)


def beside(plain: Run) -> Start | None:
    """Where a real x has found most of the truth, only the second mode needs a start."""
    if not (plain.search.fit.error < 0.2).all():
        return None
    x = plain.estimates()
    return lambda problem, rng: with_weakest_renewed(problem, problem.to_z(x), rng)


def has_lagged(rich: Run, plain: Run) -> bool:
    """Whether a complex x fits worse than a real one, or junk may have spoilt its start."""
    fit = plain.search.fit
    behind = rich.search.fit.score > fit.score + 0.2
    ahead = gains(rich, plain) & rich.accepted
    return bool((plain.accepted & (fit.heavy_tailed | behind)).any() and not ahead.any())


def catch_up(rich: Run, plain: Run) -> None:
    """From the real x, without its junk; its background may be the imaginary part."""
    fit = replace(plain.search.fit, has_background=np.zeros(len(plain.dark), bool))
    z = rich.problem.to_z(np.nan_to_num(plain.estimates()))
    rich.search.continue_from(z, fit, vary_weakest_mode)
    rich.escalate(1)
