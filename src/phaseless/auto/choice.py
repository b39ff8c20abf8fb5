"""The simplest model that a few systems bear out: real or complex x, a reference field or none."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from phaseless.answers import Model
from phaseless.arrays import Array
from phaseless.auto.run import Run
from phaseless.diagnostics.shared import shows_reference
from phaseless.errors import InputError
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget


def simplest_model(job: Job) -> Model:
    real = not job.prepared.core.is_complex if job.domain == "auto" else job.domain != "complex"
    reference = bool(job.assumed.noise.reference)
    if reference and not job.prepared.core.has_entries:
        raise InputError(
            "A reference field needs A as an array. Add a column of ones to A instead."
        )
    return Model(real, reference)


def richer_models(run: Run) -> Iterator[Model]:
    """What else might explain these systems better."""
    job, model, fit = run.job, run.model, run.search.fit
    if fit.exact.all() or run.search.cut_short:
        return
    room = fit.spare.max()
    # The part of x that a real model leaves out shows as a background.
    may_be_complex = job.domain == "auto" and model.real and room > run.problem.n
    hidden = fit.has_background & (fit.background > 0) & ~fit.exact
    if may_be_complex and (not run.settled or hidden.any()):
        yield replace(model, real=False)
    may_have_reference = job.assumed.noise.reference is None and not model.reference and room > 10
    if may_have_reference and job.measurements.systems > 1 and job.prepared.core.has_entries:
        if not run.settled or shows_reference(run.problem, fit):
            yield replace(model, reference=True)
        if may_be_complex and not run.settled:
            yield replace(model, real=False, reference=True)


def choose_model(job: Job, model: Model, chunk: Chunk, budget: Budget) -> Run:
    """Give every model a quick try before any gets a long one."""
    runs: dict[tuple[bool, bool], Run] = {}

    def run_of(model: Model) -> Run:
        key = model.real, model.reference
        if key not in runs:
            runs[key] = Run(job, model, chunk, budget)
        return runs[key]

    def best_from(run: Run, thorough: bool) -> Run:
        if thorough:
            run.escalate()
        for richer in richer_models(run):
            rival = run_of(richer)
            if thorough:
                rival.escalate()
            if _beats(rival, run):
                return best_from(rival, thorough)
        return run

    best = best_from(run_of(model), thorough=False)
    if not best.settled:
        best = best_from(best, thorough=True)
    best.escalate()
    return best


def _beats(rich: Run, plain: Run) -> bool:
    if not rich.problem.frame.determined or not _gains(rich, plain).any():
        return False
    # The plain model may only have missed its best fit, which the richer one then points to.
    x = rich.estimates()[:, : plain.prepared.shape[1]]
    if plain.model.real and x.dtype.kind == "c":
        x = (x * np.exp(-0.5j * np.angle(np.sum(x * x, axis=1, keepdims=True)))).real
    plain.search.continue_from(plain.problem.to_z(np.nan_to_num(x)))
    return bool(_gains(rich, plain).any())


def _gains(rich: Run, plain: Run) -> Array:
    """Where the richer model fits better than its further unknowns would by chance."""
    new, old = rich.search.fit, plain.search.fit
    extra = rich.problem.unknowns - plain.problem.unknowns
    margin = (10 + 4 * np.sqrt(extra)) / np.maximum(new.spare, 1)
    credible = rich.accepted | (~plain.accepted & (new.error < 0.3) & (new.spare >= 30))
    return credible & ~old.exact & (new.score < old.score - margin)
