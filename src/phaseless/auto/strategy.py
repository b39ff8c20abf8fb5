"""`method="auto"` on a whole batch: settle the model on a few systems, then solve in chunks."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array
from phaseless.auto.choice import choose_model, richer_models, simplest_model
from phaseless.auto.drift import fit_drift, shows_drift
from phaseless.auto.mixups import find_mixup
from phaseless.auto.run import Run, lit_part
from phaseless.diagnostics.verdict import Status
from phaseless.job import Job

_PILOTS = 8
_CALIBRATORS = 128


def solve_automatically(job: Job) -> Answers:
    count, model = job.measurements.systems, simplest_model(job)
    run = _pilot(job, model, np.arange(count) if count <= _PILOTS else _brightest(job, _PILOTS))
    mixup = None if run is None else find_mixup(run)
    if count <= _PILOTS:
        answers = Answers.blank(job, model if run is None else run.model)
        if run is not None:
            run.write(answers)
    else:
        answers = _solve_chunks(job, model if run is None else run.model, retry=mixup is None)
        if run is not None:
            run.budget.book(np.zeros(count), answers.passes)
    if mixup is not None:
        answers.mixup = mixup
        answers.status[answers.status == Status.FITTED] = Status.STALLED
    return answers


def _brightest(job: Job, count: int) -> Array:
    """Systems from the brighter half of the batch, far apart in it."""
    systems, contrast = job.sample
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
    answers, doubts = Answers.blank(job, model), 3
    for systems in job.measurements.parts():
        chunk = lit_part(job, systems)
        if chunk is not None:
            run = Run(job, model, chunk, job.budget())
            if retry:
                run.escalate()
            if retry and doubts and next(richer_models(run), None):
                # Systems unlike the pilots may call for a richer model, which then holds for all.
                doubts -= 1
                worst = np.argsort(-run.search.fit.residual * ~run.dark)[: _PILOTS // 2]
                second = _pilot(job, model, np.sort(chunk.systems[worst]))
                if second is not None and second.model is not model:
                    return _solve_chunks(job, second.model, retry)
            run.write(answers)
        job.monitor.advance(len(systems))
    return answers
