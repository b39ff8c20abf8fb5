"""Systems one at a time: an operator's own search first, and then the prior's."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array, take
from phaseless.auto.choice import simplest_model
from phaseless.auto.instruments import solve_instrument
from phaseless.auto.regularised import solve_regularised
from phaseless.auto.rugged import shows_real, solve_rugged
from phaseless.auto.run import lit_part
from phaseless.auto.sparse import solve_sparse
from phaseless.batches import solve_parts
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import on_support
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.operators.instrument import Instrument


def solve_singly(job: Job) -> Answers:
    model = simplest_model(job)
    if job.domain == "auto" and shows_real(job):
        model = replace(model, real=True)
    answers = _solve_all(job, model)
    may_be_complex = job.domain == "auto" and not job.prepared.core.is_complex
    if (
        may_be_complex
        and job.max_iter is None
        and not job.monitor.stopped
        and answers.residual.max() > job.assumed.tol
    ):
        richer = _solve_all(job, replace(model, real=False))
        if _is_better(richer, answers):
            richer.passes += answers.passes
            return richer
    return answers


def _is_better(rich: Answers, plain: Answers) -> bool:
    found, known = ([status.converged for status in each.status] for each in (rich, plain))
    closer = (rich.residual < 0.7 * plain.residual) & (rich.error < plain.error)
    return bool(np.any(found & (closer | np.logical_not(known))))


def _solve_all(job: Job, model: Model) -> Answers:
    answers = Answers.blank(job, model)
    parts = list(np.arange(job.measurements.systems)[:, None])
    list(solve_parts(job, answers, parts, _solve_each))
    return answers


def _solve_each(job: Job, systems: Array, answers: Answers) -> None:
    chunk = lit_part(job, systems)
    for one in () if chunk is None else np.arange(len(chunk.y))[:, None]:
        _solve_one(job, take(chunk, one), answers)  # type: ignore[arg-type]


def _solve_one(job: Job, chunk: Chunk, answers: Answers) -> None:
    operator, knowledge, x = job.operator, job.knowledge, None
    if isinstance(operator, Instrument):
        solve_instrument(job, operator, chunk, answers)
    elif operator.rugged:
        solve_rugged(job, chunk, answers)
    if isinstance(operator, Instrument) or operator.rugged:
        x = answers.x[chunk.systems]
        if answers.operator is not None:
            support = None if knowledge.smoothers else knowledge.support
            job = replace(job, prepared=on_support(Prepared(answers.operator), support))
        job = replace(job, assumed=replace(job.assumed, instrument=True))
    if knowledge.sparse:
        solve_sparse(job, chunk, x, answers)
    elif knowledge.smoothers:
        solve_regularised(job, chunk, x, answers)
