"""`method="auto"` on a whole batch: settle the model on a few systems, then solve in chunks."""

from dataclasses import replace
from functools import partial

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array
from phaseless.auto.choice import choose_model, richer_models, simplest_model
from phaseless.auto.drift import fit_drift, shows_drift
from phaseless.auto.mixups import find_mixup
from phaseless.auto.record import record
from phaseless.auto.run import Run, lit_part
from phaseless.auto.singly import solve_singly
from phaseless.auto.stack import solve_stack
from phaseless.backends.threads import lanes
from phaseless.batches import solve_parts
from phaseless.diagnostics.verdict import Status
from phaseless.job import Job
from phaseless.operators import MatrixStack
from phaseless.operators.instrument import Instrument

_PILOTS = 8
_CALIBRATORS = 128


def solve_automatically(job: Job) -> Answers:
    if isinstance(job.operator, MatrixStack):
        return solve_stack(job, job.operator)
    if isinstance(job.operator, Instrument) or job.operator.rugged or not job.knowledge.is_linear:
        return solve_singly(job)
    count, model = job.measurements.systems, simplest_model(job)
    few = count <= 2 * _PILOTS and (job.cluster is None or count == 1)
    run = _pilot(job, model, np.arange(count) if few else _brightest(job, _PILOTS))
    mixup = None if run is None else find_mixup(run)
    if few:
        answers = Answers.blank(job, model if run is None else run.model)
        if run is not None:
            record(run, answers)
    else:
        model = (job.journal and job.journal.latest_model()) or (
            model if run is None else run.model
        )
        answers = _solve_chunks(job, model, retry=mixup is None)
        if run is not None:
            run.budget.book(np.zeros(count), answers.passes)
    if mixup is not None:
        answers.mixup = mixup
        answers.status[answers.status == Status.FITTED] = Status.STALLED
    return answers


def _brightest(job: Job, count: int) -> Array:
    """Systems from the brighter half of the batch, far apart in it."""
    systems, contrast = job.measurements.sample
    bright = systems[contrast >= np.sort(contrast)[-min(len(systems), count)] * 0.5]
    return bright[np.unique(np.linspace(0, len(bright) - 1, count).astype(int))]


def _pilot(job: Job, model: Model, systems: Array) -> Run | None:
    chunk = lit_part(job, systems)
    if chunk is None:
        return None
    budget = job.budget()
    run = choose_model(job, model, chunk, budget)
    if model.drift is None and len(systems) > 1 and shows_drift(run):
        many = lit_part(job, _brightest(job, _CALIBRATORS))
        assert many is not None
        if job.measurements.systems > len(systems):
            run = Run(job, run.model, many, budget)
        return choose_model(job, replace(model, drift=fit_drift(run)), chunk, budget)
    return run


def _solve_chunks(job: Job, model: Model, retry: bool) -> Answers:
    answers, doubts, parts = Answers.blank(job, model), 3, job.measurements.parts()
    work = partial(_solve_chunk, retry=retry)
    for worst in solve_parts(job, answers, parts, work, _side_by_side(job, model, len(parts))):
        if doubts:
            # Systems unlike the pilots may need a richer model, which then holds for all.
            doubts -= 1
            second = _pilot(job, model, np.sort(worst))
            if second is not None and second.model is not model:
                return _solve_chunks(job, second.model, retry)
    return answers


def _solve_chunk(job: Job, systems: Array, answers: Answers, retry: bool) -> Array | None:
    """Returns the worst systems, if they may call for a richer model."""
    chunk = lit_part(job, systems)
    if chunk is None:
        return None
    run, worst = Run(job, answers.model, chunk, job.budget()), None
    if retry:
        run.escalate()
        if next(richer_models(run), None):
            worst = chunk.systems[np.argsort(-run.search.fit.residual * ~run.dark)[: _PILOTS // 2]]
    record(run, answers)
    return worst


def _side_by_side(job: Job, model: Model, chunks: int) -> int:
    """A chunk for each core also spreads the work between the sweeps."""
    if chunks < lanes() or not job.operator.threaded or job.monitor.callback is not None:
        return 1
    # Other frames may be replaced on the way, and the answer must not depend on when.
    vectors = job.measurements.systems * model.modes(job)
    return lanes() if job.prepared.frame(model.real, vectors).white else 1
