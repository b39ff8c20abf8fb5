"""A sparse x: find its support, then solve on that as on any matrix."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from math import prod

import numpy as np

from phaseless.arrays import TINY, Array, norms, power_of
from phaseless.conditioning import Prepared
from phaseless.conditioning.scaling import in_pixel_units
from phaseless.conditioning.subspace import Within, on_support
from phaseless.diagnostics.verdict import overfit
from phaseless.initializers import Optimal
from phaseless.initializers.sparse import marginals, pairings
from phaseless.jobs.job import Job
from phaseless.methods.loop import iterate
from phaseless.methods.pruning import pruned
from phaseless.methods.sparse_amp import SparseAMP
from phaseless.operators import Dense, Operator
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.priors.knowledge import Knowledge
from phaseless.problems.linear import Problem
from phaseless.runtime import memory
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.thresholds import LOOSEST, OVERFITTED, SURE

_TOGETHER, _MOST_TOGETHER = 1 << 18, 24  # entries of z and y, and starts, that run as one batch
_WRITTEN_OUT = 1 << 23  # entries of an operator whose columns are worth knowing
_MEAN_SHARE, _BY_CHANCE = 0.03, 2  # of the energy; a mean of m rows has 1 / m by chance
_COPIES = 48  # bytes for each entry of a matrix, while its mean is taken out
_BATCHES = 9  # of the likeliest entries; those behind them are hardly likelier than any
_ROWS_AN_ENTRY = 25  # a first guess of k: message passing finds no more entries than that allows
_FOUND, _MESSAGES = 0.05, 70  # the residual at which pruning takes over, and the steps to get there
_EXACT = 1e-5  # a residual that no wrong support reaches
_UNEXPLAINED = 0.2  # of the amplitudes' variance, which a wrong support leaves however tall A is


def in_sparse_basis(job: Job) -> Prepared:
    """Its `core` acts on the coefficients."""
    sparse, prepared = job.knowledge.sparse, job.prepared
    transform = None if sparse is None else sparse.transform(job.operator.input_shape)
    if transform is None:
        return prepared
    return Within(
        prepared, DiagonalInSpectrum(np.ones(1), np.ones(prepared.shape[1], bool), transform)
    )


def is_sparse(candidate: Candidate) -> bool:
    return candidate.job.knowledge.sparse is not None


def find_support(candidate: Candidate, systems: Array) -> Candidate:
    """Find the entries that are not zero, from a search's x or else from single entries."""
    whole, x = candidate.job, candidate.guess
    job = replace(whole, prepared=in_sparse_basis(whole))
    core, sparse = job.prepared.core, job.knowledge.sparse
    assert sparse is not None
    if x is None and not core.has_entries and core.states * np.prod(core.shape) <= _WRITTEN_OUT:
        core = Dense(core.to_matrix()) if core.states == 1 else core
    scaled = job.prepared.embedded(in_pixel_units(core, even_rows=x is None))
    problem = replace(candidate.pose(scaled), sparsity=sparse.k)

    def estimates() -> Iterator[Array]:
        if x is not None:
            yield problem.to_z(x)
            return
        if job.start_is_given:
            yield _passed(job, problem, job.start(problem, job.rng))
        if problem.used[0] >= 2 * problem.unknowns:  # no prior is needed to find it
            dense = candidate.afresh(job=replace(whole, knowledge=Knowledge(job.knowledge.support)))
            yield problem.to_z(advance(dense, Effort.LIKELY).x)
        if core.has_entries and _has_mean(core) and memory.fits(_COPIES * prod(core.shape)):
            yield from _about_the_mean(replace(candidate, job=job), problem, core.to_matrix())
        else:
            yield from (_passed(job, problem, z) for z in _starts(job, problem, core))

    best, least = problem.random(job.rng), np.inf
    for z in estimates():
        z, residual = pruned(problem, z)
        if (error := _charged(problem, _unknowns(problem, z), residual)) < least:
            best, least = z, error
        if least < SURE or candidate.cut_short:
            break
    return on_support_of(replace(candidate, job=job), problem, best)


def _has_mean(core: Operator) -> bool:
    """Tell whether the mean row holds a share of the energy, in whatever basis x is sparse."""
    m = core.shape[0]
    mean = core.apply_adjoint(np.ones((1, m), core.working_dtype)) / m
    return bool(norms(mean)[0] ** 2 > (_MEAN_SHARE + _BY_CHANCE / m) * np.mean(core.row_energy))


def _about_the_mean(candidate: Candidate, problem: Problem, matrix: Array) -> Iterator[Array]:
    """Yield estimates behind rows that share a mean, as 0/1 patterns do.

    Message passing needs columns of mean zero. So the field of the mean row becomes one more
    entry of x, with a constant column.
    """
    job, centred = candidate.job, matrix - matrix.mean(axis=0)
    centred = np.column_stack([centred / (centred.std() or 1), np.ones(len(matrix))])
    wider = candidate.pose(in_pixel_units(Dense(centred), even_rows=False))
    wider = replace(wider, sparsity=problem.sparsity and problem.sparsity + 1)
    y = np.maximum(wider.y, 0)

    def starts() -> Iterator[Array]:
        yield _single(wider, np.array([problem.n]))  # the sum of x is seldom small
        yield from _entries(wider, pairings(wider, centred, y / (y + 1)), _BATCHES)

    for start in starts():
        z = pruned(wider, _passed(job, wider, start))[0][..., :-1]
        yield z / np.sqrt(problem.mean(problem.power(z)) + TINY)


def _single(problem: Problem, entries: Array) -> Array:
    """Return a start for each of some entries, which has that entry alone."""
    z = np.zeros((len(entries), *problem.shape[1:]), problem.dtype)
    z[np.arange(len(entries)), 0, entries] = 1
    return z if problem.modes == 1 else z + 0.1 * np.roll(z, 1, axis=(0, 1))


def _entries(problem: Problem, scores: Array, batches: int) -> Iterator[Array]:
    """Yield batches of single entries, from the highest score down."""
    count = int(np.clip(_TOGETHER // (problem.n + problem.m), 1, _MOST_TOGETHER))
    order = np.argsort(-scores[0])
    edges = 0, *range(max(count // 4, 1), len(order), count), len(order)
    for first, last in islice(pairwise(edges), batches):
        yield _single(problem, order[first:last])


def _starts(job: Job, problem: Problem, core: Operator) -> Iterator[Array]:
    """Batches of single entries, the likeliest first.

    Even a spectral start that is mostly noise is largest where x is.
    """
    visible = core.shows_columns
    if visible:
        y = np.maximum(problem.y, 0)
        yield from _entries(problem, marginals(problem, y / (y + 1)), _BATCHES)
    z = Optimal(most_steps=40 if visible else 80, angle=0.05)(problem, job.rng)
    yield from _entries(problem, power_of(z), 1 if visible else 6)
    yield z


def _passed(job: Job, problem: Problem, starts: Array) -> Array:
    """The best end of message passing from several starts."""
    k = min(
        problem.sparsity or np.clip(problem.used[0] / _ROWS_AN_ENTRY, 1, problem.n**0.5),
        problem.n / 2,
    )
    positive = job.domain == "nonnegative" and job.knowledge.sparse.basis is None  # type: ignore[union-attr]
    method = SparseAMP(k, problem.sparsity is None, positive)
    copies = problem.take(np.zeros(len(starts), int))
    end = iterate(method, copies, starts, np.full(len(starts), _FOUND), _MESSAGES, ("z", "rss"))
    return np.nan_to_num(end["z"][[np.nan_to_num(end["rss"], nan=np.inf).argmin()]])


def _unknowns(problem: Problem, z: Array) -> float:
    """Count the unknowns of a sparse fit, with the choice of its support charged as some more."""
    k = int(np.count_nonzero(power_of(z))) or 1
    return float(k * (problem.unknowns / problem.n + np.log(problem.n / k)))


def _charged(problem: Problem, unknowns: float, residual: float) -> float:
    """Return the error of a fit that has so many unknowns."""
    if residual < _EXACT:
        return LOOSEST * residual
    error = overfit(residual, unknowns, problem.used[0], problem.parts)
    return error + (residual**2 > _UNEXPLAINED * problem.spread[0])


def on_support_of(candidate: Candidate, problem: Problem, z: Array) -> Candidate:
    """Restrict a candidate, whose `prepared` is in the sparse basis, to the entries that z has."""
    flags = power_of(z)[0] > 0
    flags[0] |= not flags.any()
    prepared = on_support(candidate.job.prepared, flags)
    prepared.generic = prepared.linked = True  # the search for the support has tried other starts
    return candidate.afresh(
        job=replace(candidate.job, prepared=prepared),
        guess=problem.to_x(z),
        effort=Effort.SEARCH,
        searched=_unknowns(problem, z),
        remarks=(f"{flags.sum()} of {problem.n} coefficients are not zero.",),
    )


def _searched_error(candidate: Candidate) -> float:
    return _charged(candidate.problem, candidate.searched, candidate.fit.residual[0])


def is_overfitted(candidate: Candidate) -> bool:
    """A support that was chosen from the data may match them by chance."""
    return bool(candidate.searched) and not _searched_error(candidate) < OVERFITTED


def note_overfitting(candidate: Candidate, systems: Array) -> Candidate:
    return candidate.noting("unfounded", error=_searched_error(candidate))
