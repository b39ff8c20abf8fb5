"""The simplest model that a few systems bear out: real or complex x, a reference field or none."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from phaseless.answers import Model
from phaseless.arrays import Array, mode_sizes
from phaseless.auto.rank import right_rank
from phaseless.auto.retries import has_a_faint_mode, may_hide_a_mode, vary_weakest_mode
from phaseless.auto.run import Run, gains
from phaseless.backends import memory
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.shared import shows_reference
from phaseless.errors import InputError
from phaseless.initializers import Start
from phaseless.initializers.modes import with_weakest_renewed
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget
from phaseless.problem import Problem

_GAUSSIAN_SPREAD = 1 - 2 / np.pi  # of the modulus of a real field


def simplest_model(job: Job) -> Model:
    real = job.domain != "complex"
    if job.domain == "auto":
        real = not job.prepared.core.is_complex or job.operator.takes_real
    reference = bool(job.assumed.noise.reference)
    if reference and not (job.rank == 1 and job.knowledge.is_empty):
        raise InputError("A reference field cannot be fitted together with a prior or a rank.")
    if reference and not job.prepared.core.has_entries:
        raise InputError(
            "A reference field needs A as an array. Add a column of ones to A instead."
        )
    return Model(real, reference, rank=None if job.rank == 1 else job.rank or 1)


def _is_unusual(problem: Problem) -> Array:
    """Only beside an ample Gaussian field is a missing part sure to show as a background."""
    return (abs(problem.spread - _GAUSSIAN_SPREAD) > 0.04 + problem.m**-0.5) | (problem.m < 500)


def _may_be_complex(run: Run) -> bool:
    room = run.problem.used.max() - run.problem.unknowns > run.problem.n
    hinted = not run.settled or may_hide_a_mode(run.search.fit).any()
    if run.job.domain == "auto":
        hinted |= (_is_unusual(run.problem) & ~run.search.fit.exact).any()
    return bool(run.model.real and not run.model.rank and room and hinted)


def contradicts_domain(run: Run) -> bool:
    """Whether x was said to be real, and a complex one fits far better."""
    if run.job.domain == "auto" or run.search.cut_short or not _may_be_complex(run):
        return False
    budget = Budget(meters=run.budget.meters)
    start = None if run.prepared.core.is_complex else _beside(run)
    rival = Run(run.job, replace(run.model, real=False), run.chunk, budget, start)
    rival.escalate(1)
    return bool(np.mean(gains(rival, run) & rival.accepted) > 0.5)


def richer_models(run: Run) -> Iterator[Model]:
    """What else might explain these systems better."""
    job, model, fit = run.job, run.model, run.search.fit
    if fit.exact.all() or run.search.cut_short:
        return
    room = run.problem.used.max() - run.problem.unknowns
    may_be_complex = job.domain == "auto" and _may_be_complex(run)
    if may_be_complex:
        yield replace(model, real=False)
    may_have_reference = job.assumed.noise.reference is None and not model.reference and room > 10
    may_have_reference &= (
        memory.fits(8 * prod(job.operator.shape)) and not model.rank and job.knowledge.is_empty
    )
    if may_have_reference and job.measurements.systems > 1 and job.prepared.core.has_entries:
        lost = np.mean(~run.accepted & ~run.dark) > 0.3
        if lost or shows_reference(run.problem, fit):
            yield replace(model, reference=True)
        if may_be_complex and lost:
            yield replace(model, real=False, reference=True)


def choose_model(job: Job, model: Model, chunk: Chunk, budget: Budget) -> Run:
    """Give every model a quick try before any gets a long one."""
    plain = Run(job, model, chunk, budget)
    if job.rank is None:
        plain = right_rank(plain)
    tried: dict[tuple[bool, bool], Run] = {}
    for effort in range(3):
        best = plain
        best.escalate(effort)
        while richer := _better_than(best, tried, effort):
            best = richer
        # Junk, or a second mode that is hardly there, may be a plain fit that went wrong.
        fit = best.search.fit
        if best.settled and not (best is not plain and _is_suspect(fit)):
            break
    best.escalate()
    return best


def _is_suspect(fit: Fit) -> bool:
    return bool((fit.heavy_tailed | (fit.z.shape[1] > 1 and has_a_faint_mode(fit))).any())


def _better_than(run: Run, tried: dict[tuple[bool, bool], Run], effort: int) -> Run | None:
    for model in richer_models(run):
        key = model.real, model.reference
        if key not in tried:
            start = _beside(run) if model.reference == run.model.reference else None
            tried[key] = Run(run.job, model, run.chunk, run.budget, start)
        if model.reference == run.model.reference and _has_lagged(tried[key], run):
            _catch_up(tried[key], run)
        elif not run.settled or gains(tried[key], run).any():
            tried[key].escalate(min(effort, 1))
        if _beats(tried[key], run):
            return tried[key]
    return None


def _has_lagged(rich: Run, plain: Run) -> bool:
    """Whether a complex x fits worse than a real one, or junk may have spoilt its start."""
    fit = plain.search.fit
    behind = rich.search.fit.score > fit.score + 0.2
    return bool(plain.accepted.any() and (fit.heavy_tailed | behind).any())


def _catch_up(rich: Run, plain: Run) -> None:
    """From the real x, without its junk; its background may be the imaginary part."""
    fit = replace(plain.search.fit, has_background=np.zeros(len(plain.dark), bool))
    z = rich.problem.to_z(np.nan_to_num(plain.estimates()))
    rich.search.continue_from(z, fit, vary_weakest_mode)
    rich.escalate(1)


def _beside(plain: Run) -> Start | None:
    """Where a real x has found most of the truth, only the second mode needs a start."""
    if not (plain.search.fit.error < 0.2).all():
        return None
    x = plain.estimates()
    return lambda problem, rng: with_weakest_renewed(problem, problem.to_z(x), rng)


def _beats(rich: Run, plain: Run) -> bool:
    if not rich.problem.frame.determined or not gains(rich, plain).any():
        return False
    fit = rich.search.fit
    if rich.problem.modes > plain.problem.modes and (fit.error < 0.1).all():
        sizes = mode_sizes(fit.z)
        if (sizes[:, -1] > 0.5 * sizes[:, 0]).all():  # nowhere near a real x
            return True
    # The plain model may only have missed its best fit, which the richer one then points to.
    x = rich.estimates()[:, : plain.prepared.shape[1]]
    if plain.model.real and x.dtype.kind == "c":
        x = (x * np.exp(-0.5j * np.angle(np.sum(x * x, axis=1, keepdims=True)))).real
    plain.search.continue_from(plain.problem.to_z(np.nan_to_num(x)), rich.search.fit)
    return bool(gains(rich, plain).any())
