"""`method="auto"` on a whole batch: settle the model on a few systems, then solve in chunks."""

from dataclasses import replace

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
from phaseless.backends.threads import for_each, lanes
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
    few = count <= 2 * _PILOTS
    run = _pilot(job, model, np.arange(count) if few else _brightest(job, _PILOTS))
    mixup = None if run is None else find_mixup(run)
    if few:
        answers = Answers.blank(job, model if run is None else run.model)
        if run is not None:
            record(run, answers)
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

    def solve(task: tuple[Array, int, bool]) -> Array | None:
        """Returns the worst systems, if they may call for a richer model."""
        systems, seed, watched = task
        chunk = lit_part(job, systems)
        if chunk is None:
            return None
        own, budget = replace(job, rng=np.random.default_rng(seed)), job.budget()
        run = Run(own, model, chunk, budget if watched else replace(budget, watch=None))
        if retry:
            run.escalate()
        worst = None
        if retry and doubts and next(richer_models(run), None):
            worst = chunk.systems[np.argsort(-run.search.fit.residual * ~run.dark)[: _PILOTS // 2]]
        record(run, answers)
        return worst

    width = _side_by_side(job, model, len(parts))
    for first in range(0, len(parts), width):
        group = parts[first : first + width]
        tasks = [(part, int(job.rng.integers(1 << 62)), part is group[0]) for part in group]
        for worst in for_each(solve, tasks):
            if worst is not None and doubts:
                # Systems unlike the pilots may need a richer model, which then holds for all.
                doubts -= 1
                second = _pilot(job, model, np.sort(worst))
                if second is not None and second.model is not model:
                    return _solve_chunks(job, second.model, retry)
        job.monitor.finished = group[-1][-1] + 1
    return answers


def _side_by_side(job: Job, model: Model, chunks: int) -> int:
    """A chunk for each core also spreads the work between the sweeps."""
    if chunks < lanes() or not job.operator.threaded or job.monitor.callback is not None:
        return 1
    # Other frames may be replaced on the way, and the answer must not depend on when.
    vectors = job.measurements.systems * model.modes(job)
    return lanes() if job.prepared.frame(model.real, vectors).white else 1
