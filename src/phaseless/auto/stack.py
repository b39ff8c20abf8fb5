"""A matrix for each system: each by itself, or within a subspace that all of them share."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array
from phaseless.auto.overfitting import distrust, is_overfitted, overfit
from phaseless.auto.record import record
from phaseless.auto.run import Run, lit_part
from phaseless.batches import solve_parts
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import Within
from phaseless.errors import InputError
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.methods.low_rank import shared_subspace
from phaseless.operators import Dense, MatrixStack
from phaseless.operators.coordinates import Basis


def solve_stack(job: Job, stack: MatrixStack) -> Answers:
    real = not stack.is_complex if job.domain == "auto" else job.domain != "complex"
    answers, span, error = Answers.blank(job, Model(real)), None, 0.0
    answers.free = False
    if job.rank != 0:
        if answers.model.modes(job) > 1:
            raise InputError("A shared subspace of complex x needs complex matrices.")
        span, error = _subspace(job, stack, answers)
        answers.remarks.append(f"The systems share a subspace of rank {span.width}.")

    def solve_one(job: Job, system: Array, answers: Answers) -> None:
        chunk, prepared = lit_part(job, system), Prepared(Dense(stack.matrices[system[0]]))
        if chunk is not None:
            if span is not None:
                prepared = Within(prepared, span)
                prepared.generic = True
            run = Run(replace(job, prepared=prepared), answers.model, chunk, job.budget())
            run.escalate()
            record(run, answers)

    list(solve_parts(job, answers, list(np.arange(len(stack.matrices))[:, None]), solve_one))
    answers.error = np.minimum(np.hypot(answers.error, error), 2**0.5)
    if is_overfitted(error):
        distrust(answers, np.arange(len(stack.matrices)), error, "unfounded")
    return answers


def _subspace(job: Job, stack: MatrixStack, answers: Answers) -> tuple[Basis, float]:
    """With the error that its own unknowns bring."""
    count, _, n = stack.matrices.shape
    chunk, budget = job.measurements.chunk(np.arange(count)), job.budget()
    flat: list[Array | None] = [
        a if a is None else a.reshape(1, -1) for a in (chunk.used, chunk.censored)
    ]
    whole = Chunk(np.arange(1), chunk.y.reshape(1, -1), *flat)
    frame = Prepared(Dense(stack.matrices.reshape(-1, n))).frame(answers.model.real, n, white=True)
    problem = answers.model.pose(job, replace(frame, fast=frame.exact), whole, budget, double=True)
    matrices = np.ascontiguousarray(frame.exact.to_matrix()).reshape(count, -1, problem.n)

    best, least, error, used = np.zeros(0), np.inf, np.inf, problem.used[0]
    for rank in [job.rank] if job.rank else range(1, min(count, n) + 1):
        if rank > min(count, problem.n):
            raise InputError(
                f"rank is {rank}, but {count} systems of {problem.n} unknowns have less."
            )
        unknowns = rank * (n + count - rank) * (2 - answers.model.real)
        basis, residual = shared_subspace(problem, matrices, rank, job.assumed.tol / 1000, job.rng)
        own = overfit(residual, unknowns, used, problem.parts)
        noise = residual / np.sqrt(max(1 - 2 * unknowns / used, 1e-3))
        if best.size and noise > 0.97 * least and not is_overfitted(error):
            break
        if not best.size or noise < least:
            best, least = basis, noise
            error = own + (residual > 0.3)
        if residual < max(job.assumed.tol, 1e-6) or unknowns * (1 + 1 / rank) > used / 1.5:
            break
    totals = np.zeros((2, 1))
    budget.book(*totals)
    answers.iterations += totals[0]
    answers.passes += totals[1]
    return Basis(np.linalg.qr(frame.columns.expand(best).T)[0], frame.seen, False), error
