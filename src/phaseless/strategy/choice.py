"""The simplest hypothesis that a few systems bear out: real or complex x, a reference or none."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import TypeAlias

import numpy as np

from phaseless.arrays import mode_sizes
from phaseless.diagnostics.shared import shows_reference
from phaseless.errors import InputError
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Hypothesis
from phaseless.runtime import memory
from phaseless.strategy import domain
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.rank import right_rank
from phaseless.strategy.selection import is_better
from phaseless.strategy.stages.projections import shows_real
from phaseless.strategy.stages.retries import continued, has_a_faint_mode
from phaseless.strategy.thresholds import SURE

_Tried: TypeAlias = dict[tuple[bool, bool], Candidate]  # by whether x is real, and has a reference
_ROOM = 10  # degrees of freedom, without which one more unknown cannot be tested
_MANY_LOST = 0.2  # of the systems: so many failures have a common cause, such as a reference field
_EVEN_MODES = 0.5  # a weaker mode of this share of the stronger is nowhere near a real x


def simplest_hypothesis(job: Job) -> Hypothesis:
    real = job.domain != "complex"
    if job.domain == "auto":
        real = not job.prepared.core.is_complex or job.operator.takes_real
        real = real or (job.method is None and shows_real(job))
    reference = bool(job.assumed.noise.reference) and job.method is None
    if reference and not (job.rank == 1 and job.knowledge.is_empty):
        raise InputError("A reference field cannot be fitted together with a prior or a rank.")
    if reference and not job.prepared.core.has_entries:
        raise InputError(
            "A reference field needs A as an array. Add a column of ones to A instead."
        )
    has_modes = job.rank != 1 and job.operator.matrices is None
    return Hypothesis(real, reference, rank=(job.rank or 1) if has_modes else None)


def richer_hypotheses(candidate: Candidate) -> Iterator[Hypothesis]:
    """Yield what else might explain these systems better."""
    job, plain, problem = candidate.job, candidate.hypothesis, candidate.problem
    if candidate.fit.exact.all() or candidate.cut_short or job.operator.matrices is not None:
        return
    if may_be_complex := job.domain == "auto" and domain.may_be_complex(candidate):
        yield replace(plain, real=False)
    is_open = job.assumed.noise.reference is None and not (plain.reference or plain.rank)
    is_open &= job.knowledge.is_empty and job.measurements.systems > 1
    is_open &= job.prepared.core.has_entries and problem.used.max() - problem.unknowns > _ROOM
    if is_open and memory.fits(8 * prod(job.operator.shape)):
        lost = np.mean(~candidate.accepted & ~candidate.found("dark")) > _MANY_LOST
        if lost or shows_reference(problem, candidate.fit):
            yield replace(plain, reference=True)
        if may_be_complex and lost:
            yield replace(plain, real=False, reference=True)


def choose_hypothesis(candidate: Candidate) -> Candidate:
    """Give every hypothesis a quick try before any gets a long one, and return the winner."""
    candidate = advance(candidate, Effort.DESCENT)
    if candidate.job.rank is None and candidate.hypothesis.rank:
        candidate = right_rank(candidate)
    plain = _key(candidate.hypothesis)
    tried = {plain: candidate}
    for effort in (Effort.DESCENT, Effort.LIKELY, Effort.UNLIKELY):
        best, tried[plain] = plain, advance(tried[plain], effort)
        while richer := _better_than(best, tried, effort):
            best = richer
        # Outliers, or a second mode that is hardly there, may be a plain fit that went wrong.
        winner = tried[best]
        suspect = best != plain and (winner.fit.heavy_tailed | has_a_faint_mode(winner)).any()
        if winner.is_settled and not suspect:
            break
    return advance(winner, Effort.UNLIKELY)


def _key(hypothesis: Hypothesis) -> tuple[bool, bool]:
    return hypothesis.real, hypothesis.reference


def _better_than(key: tuple[bool, bool], tried: _Tried, effort: Effort) -> tuple[bool, bool] | None:
    """Return the first richer hypothesis that wins. `tried` takes in all the work on the way."""
    for hypothesis in richer_hypotheses(tried[key]):
        plain, own = tried[key], _key(hypothesis)
        # Under a prior the two have other coordinates, so that neither can start from the other.
        alike = hypothesis.reference == plain.hypothesis.reference and not plain.job.one_by_one
        if own not in tried:
            start = domain.beside(plain) if alike else None
            tried[own] = advance(plain.anew(hypothesis, start), Effort.DESCENT)
        if alike and domain.has_lagged(tried[own], plain):
            tried[own] = domain.caught_up(tried[own], plain)
        elif not plain.is_settled or is_better(tried[own], plain).any():
            tried[own] = advance(tried[own], min(effort, Effort.LIKELY))
        rich = tried[own]
        if rich.problem.A.determined and is_better(rich, plain).any():
            if not plain.job.one_by_one and not _is_far_from_real(rich, plain):
                tried[key] = plain = _pointed_to(plain, rich)
            if is_better(rich, plain).any():
                return own
    return None


def _is_far_from_real(rich: Candidate, plain: Candidate) -> bool:
    if rich.problem.modes <= plain.problem.modes or not (rich.fit.error < SURE).all():
        return False
    sizes = mode_sizes(rich.fit.z)
    return bool((sizes[:, -1] > _EVEN_MODES * sizes[:, 0]).all())


def _pointed_to(plain: Candidate, rich: Candidate) -> Candidate:
    """The plain hypothesis may only have missed its best fit, which the richer one then shows."""
    x = rich.x[:, : plain.prepared.shape[1]]
    if plain.hypothesis.real and x.dtype.kind == "c":
        x = (x * np.exp(-0.5j * np.angle(np.sum(x * x, axis=1, keepdims=True)))).real
    return continued(plain, plain.problem.to_z(np.nan_to_num(x)), rich.fit)
