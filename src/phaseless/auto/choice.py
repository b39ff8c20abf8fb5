"""The simplest model that a few systems bear out: real or complex x, a reference field or none."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from phaseless.answers import Model
from phaseless.arrays import mode_sizes
from phaseless.auto import domain
from phaseless.auto.rank import right_rank
from phaseless.auto.retries import has_a_faint_mode
from phaseless.auto.run import Run, gains
from phaseless.backends import memory
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.shared import shows_reference
from phaseless.errors import InputError
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget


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


def richer_models(run: Run) -> Iterator[Model]:
    """What else might explain these systems better."""
    job, model, fit = run.job, run.model, run.search.fit
    if fit.exact.all() or run.search.cut_short:
        return
    room = run.problem.used.max() - run.problem.unknowns
    may_be_complex = job.domain == "auto" and domain.may_be_complex(run)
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
            start = domain.beside(run) if model.reference == run.model.reference else None
            tried[key] = Run(run.job, model, run.chunk, run.budget, start)
        if model.reference == run.model.reference and domain.has_lagged(tried[key], run):
            domain.catch_up(tried[key], run)
        elif not run.settled or gains(tried[key], run).any():
            tried[key].escalate(min(effort, 1))
        if _beats(tried[key], run):
            return tried[key]
    return None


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
