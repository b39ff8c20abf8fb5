"""A sparse x: find its support, then solve on that as on any matrix."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import Array, power_of
from phaseless.auto.overfitting import distrust, is_overfitted, overfit
from phaseless.auto.record import record
from phaseless.auto.run import Run
from phaseless.conditioning import Prepared
from phaseless.conditioning.frame import pixel_frame
from phaseless.conditioning.subspace import Within, on_support
from phaseless.initializers import Optimal
from phaseless.initializers.simple import starting_at
from phaseless.initializers.sparse import marginals
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.methods.loop import iterate
from phaseless.methods.pruning import pruned
from phaseless.methods.sparse_amp import SparseAMP
from phaseless.operators import Dense, Operator, Sparse
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.problem import Problem

_TOGETHER = 1 << 18  # entries of z and y, over the starts that run as one batch
_WRITTEN_OUT = 1 << 23  # entries of an operator whose columns are worth knowing


def in_sparse_basis(job: Job) -> Prepared:
    """Its `core` acts on the coefficients."""
    sparse, prepared = job.knowledge.sparse, job.prepared
    transform = None if sparse is None else sparse.transform(job.operator.input_shape)
    if transform is None:
        return prepared
    return Within(
        prepared, DiagonalInSpectrum(np.ones(1), np.ones(prepared.shape[1], bool), transform)
    )


def solve_sparse(job: Job, chunk: Chunk, x: Array | None, answers: Answers) -> None:
    """x is an estimate that the operator's own search has found, if it has one."""
    sparse = job.knowledge.sparse
    assert sparse is not None
    whole, job, model = job, replace(job, prepared=in_sparse_basis(job)), answers.model
    core, budget = job.prepared.core, job.budget()
    if x is None and not core.has_entries and np.prod(core.shape) <= _WRITTEN_OUT:
        core = Dense(core.to_matrix())
    frame = job.prepared.embedded(pixel_frame(core, even_rows=x is None))
    problem = replace(model.pose(job, frame, chunk, budget), sparsity=sparse.k)

    def candidates() -> Iterator[Array]:
        if x is not None:
            yield problem.to_z(x)
            return
        if job.start_is_given:
            yield _passed(job, problem, job.start(problem, job.rng))
        if problem.used[0] >= 2 * problem.unknowns:  # no prior is needed to find it
            run = Run(whole, model, chunk, budget)
            run.escalate(1)
            yield problem.to_z(run.estimates())
        yield from (_passed(job, problem, z) for z in _starts(job, problem, core))

    best, least = problem.random(job.rng), np.inf
    for z in candidates():
        z, residual = pruned(problem, z)
        if (error := _charged(problem, z, residual)) < least:
            best, least = z, error
        if least < 0.1 or budget.iterations_left <= 0:
            break
    record_on_support(job, chunk, problem, best, answers)


def _starts(job: Job, problem: Problem, core: Operator) -> Iterator[Array]:
    """Batches of single entries, the likeliest first.

    Even a spectral start that is mostly noise is largest where x is.
    """
    count = int(np.clip(_TOGETHER // (problem.n + problem.m), 1, 24))

    def entries(scores: Array, batches: int) -> Iterator[Array]:
        order = np.argsort(-scores[0])
        edges = 0, *range(max(count // 4, 1), len(order), count), len(order)
        for first, last in islice(pairwise(edges), batches):
            chosen = order[first:last]
            z = np.zeros((len(chosen), *problem.shape[1:]), problem.dtype)
            z[np.arange(len(chosen)), 0, chosen] = 1
            yield z if problem.modes == 1 else z + 0.1 * np.roll(z, 1, axis=(0, 1))

    visible = isinstance(core, Dense | Sparse)
    if visible:
        y = np.maximum(problem.y, 0)
        yield from entries(marginals(problem, y / (y + 1)), 9)
    z = Optimal(most_steps=40 if visible else 80, angle=0.05)(problem, job.rng)
    yield from entries(power_of(z), 1 if visible else 6)
    yield z


def _passed(job: Job, problem: Problem, starts: Array) -> Array:
    """The best end of message passing from several starts."""
    k = min(problem.sparsity or np.clip(problem.used[0] / 25, 1, problem.n**0.5), problem.n / 2)
    positive = job.domain == "nonnegative" and job.knowledge.sparse.basis is None  # type: ignore[union-attr]
    method = SparseAMP(k, problem.sparsity is None, positive)
    copies = problem.take(np.zeros(len(starts), int))
    end = iterate(method, copies, starts, np.full(len(starts), 0.05), 70, ("z", "rss"))
    return np.nan_to_num(end["z"][[np.nan_to_num(end["rss"], nan=np.inf).argmin()]])


def _charged(problem: Problem, z: Array, residual: float) -> float:
    """The error of a fit, with the choice of its support charged as unknowns."""
    k = int(np.count_nonzero(power_of(z))) or 1
    unknowns = k * (problem.unknowns / problem.n + np.log(problem.n / k))
    error = overfit(residual, unknowns, problem.used[0], problem.parts)
    # With many measurements that is small for any support, but a wrong one leaves much of y open.
    return 1e-3 * residual if residual < 1e-5 else error + (residual**2 > 0.2 * problem.spread[0])


def record_on_support(job: Job, chunk: Chunk, problem: Problem, z: Array, answers: Answers) -> None:
    """The verdict on one system, with `job.prepared` in the sparse basis."""
    if job.method is not None:
        z = pruned(problem, z)[0]
    x, flags = problem.to_x(z), power_of(z)[0] > 0
    flags[0] |= not flags.any()
    prepared = on_support(job.prepared, flags)
    prepared.generic = prepared.linked = True  # the search for the support has tried other starts
    run = Run(
        replace(job, prepared=prepared),
        answers.model,
        chunk,
        problem.meter.budget,
        starting_at(x),
    )
    if not job.assumed.instrument:
        run.escalate(1)
    record(run, answers)
    if not job.measurements.layout.batch:
        answers.remarks[:] = [f"{flags.sum()} of {problem.n} coefficients are not zero."]
    if is_overfitted(error := _charged(problem, z, run.search.fit.residual[0])):
        distrust(answers, chunk.systems, error, "unfounded")
