"""A matrix for each system: each by itself, or within a subspace that all of them share."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import Within
from phaseless.data.measurements import Chunk
from phaseless.diagnostics.verdict import overfit
from phaseless.errors import InputError
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Hypothesis
from phaseless.methods.low_rank import shared_subspace
from phaseless.operators import Dense
from phaseless.operators.coordinates import Basis
from phaseless.strategy.selection import exceeds_chance
from phaseless.strategy.thresholds import LOST, OVERFITTED

_TIGHTER = 1000  # than `tol`, so that the subspace does not limit the fits within it
_EXACT = 1e-6  # a residual that no lower rank than the true one reaches
_ROOM = 1.5  # equations for each unknown of the next rank, below which no search succeeds


def with_own_matrix(job: Job, systems: Array) -> Job:
    """Return the job of one system of a stack of matrices. Any other job stays as it is."""
    if job.operator.matrices is None:
        return job
    prepared = Prepared(Dense(job.operator.matrices[systems[0]]))
    if job.span is not None:
        prepared = Within(prepared, job.span)
        prepared.generic = True
    return replace(job, prepared=prepared)


def with_shared_subspace(job: Job, hypothesis: Hypothesis) -> tuple[Job, Array | None]:
    """Find the subspace, if there is a rank. Also return the steps and the passes that it took."""
    if job.rank == 0:
        return job, None
    if hypothesis.modes(job) > 1:
        raise InputError("A shared subspace of complex x needs complex matrices.")
    count, _, n = job.operator.matrices.shape
    chunk, budget = job.measurements.chunk(np.arange(count)), job.budget()
    flat = [a if a is None else a.reshape(1, -1) for a in (chunk.used, chunk.censored)]
    whole = Chunk(np.arange(1), chunk.y.reshape(1, -1), *flat)
    rows = Prepared(Dense(job.operator.matrices.reshape(-1, n)))
    scaled = rows.preconditioned(hypothesis.real, n, white=True)
    problem = hypothesis.pose(job, replace(scaled, fast=scaled.exact), whole, budget, double=True)
    matrices = np.ascontiguousarray(scaled.exact.to_matrix()).reshape(count, -1, problem.n)

    best, least, error, used, fewer = np.zeros(0), np.inf, np.inf, problem.used[0], 0
    for rank in [job.rank] if job.rank else range(1, min(count, n) + 1):
        if rank > min(count, problem.n):
            raise InputError(
                f"rank is {rank}, but {count} systems of {problem.n} unknowns have less."
            )
        unknowns = rank * (n + count - rank) * (2 - hypothesis.real)
        goal = job.assumed.tol / _TIGHTER
        basis, residual = shared_subspace(problem, matrices, rank, goal, job.rng)
        noise = residual / np.sqrt(max(1 - unknowns / used, 1e-3))
        gained = exceeds_chance(np.log(least / noise), unknowns - fewer, used - unknowns, True)
        if best.size and not gained and error < OVERFITTED:
            break
        if not best.size or noise < least:
            best, least, fewer = basis, noise, unknowns
            error = overfit(residual, unknowns, used, problem.parts) + (residual > LOST)
        if residual < max(job.assumed.tol, _EXACT) or unknowns * (1 + 1 / rank) > used / _ROOM:
            break
    spent = np.zeros((2, 1))
    budget.book(*spent)
    span = Basis(np.linalg.qr(scaled.columns.expand(best).T)[0], scaled.seen, False)
    findings = {"shared" if error < OVERFITTED else "unfounded": error}
    remarks = (f"The systems share a subspace of rank {span.width}.",)
    left = None if job.max_iter is None else max(job.max_iter - int(spent[0, 0]), 0)
    return replace(job, span=span, findings=findings, remarks=remarks, max_iter=left), spent
