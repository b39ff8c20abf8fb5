"""The parts of a batch: solved here or on a cluster, and none twice if there is a checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array
from phaseless.backends.threads import for_each, split
from phaseless.diagnostics.verdict import Status
from phaseless.job import GivenStart, Job
from phaseless.measurements import Chunk
from phaseless.monitor import Monitor
from phaseless.operators.layout import Layout

Work: TypeAlias = Callable[[Job, Array, Answers], Array | None]
"""Solves some systems into the answers. It may return some of them for a second look."""


def solve_parts(
    job: Job, answers: Answers, parts: list[Array], work: Work, width: int = 1
) -> Iterator[Array]:
    """Yields what the work returns. `width` parts run side by side."""
    done = (
        np.zeros(len(answers.status), bool) if job.journal is None else job.journal.restore(answers)
    )
    if job.cluster is not None and len(parts) < len(job.cluster.slots):
        parts = [np.arange(len(done))[run] for run in split(len(done), len(job.cluster.slots))]
    # A part's random numbers must not depend on which others were solved, or where.
    seed = int(job.rng.integers(1 << 62)) if len(parts) > 1 else None
    tasks = [
        (job.rng if seed is None else np.random.default_rng([seed, part[0]]), part[~done[part]])
        for part in parts
        if not done[part].all()
    ]
    job.monitor.finished = int(done.sum())
    for systems, outcome in (_here if job.cluster is None else _spread)(
        job, answers, tasks, work, width
    ):
        done[systems] = True
        if job.journal is not None and not (
            job.monitor.stopped and Status.MAX_ITER in answers.status[systems]
        ):
            job.journal.keep(answers, systems)
        job.monitor.finished += len(systems)
        if outcome is not None and not job.monitor.stopped:
            yield outcome
    answers.status[~done], answers.error[~done], answers.residual[~done] = Status.MAX_ITER, 1, 1


Tasks: TypeAlias = list[tuple[np.random.Generator, Array]]


def _here(
    job: Job, answers: Answers, tasks: Tasks, work: Work, width: int
) -> Iterator[tuple[Array, Any]]:
    for first in range(0, len(tasks), width):
        if job.monitor.stopped and first:
            return
        group = tasks[first : first + width]

        def solve(task: tuple[np.random.Generator, Array], watched: Any = group[0]) -> Any:
            monitor = job.monitor if task is watched else _unwatched(job)
            return task[1], work(replace(job, rng=task[0], monitor=monitor), task[1], answers)

        yield from for_each(solve, group)


def _spread(
    job: Job, answers: Answers, tasks: Tasks, work: Work, width: int
) -> Iterator[tuple[Array, Any]]:
    cluster, measurements, guess = job.cluster, job.measurements, getattr(job.start, "guess", None)
    assert cluster is not None
    absent: Any = None
    bare = replace(
        job, measurements=absent, monitor=_unwatched(job), cluster=None, journal=None, out=None
    )
    shared = cluster.share(
        (bare if guess is None else replace(bare, start=absent), answers.model, work)
    )

    def parcels() -> Iterator[tuple[Array, Any]]:
        for rng, systems in tasks:
            if job.monitor.stopped:
                return
            chunk = replace(measurements.chunk(systems), systems=np.arange(len(systems)))
            whole = (
                measurements.systems,
                measurements.layout,
                measurements.dtype,
                measurements.sample,
            )
            excerpt = _Excerpt(*whole, chunk, measurements.contrast(systems))
            yield systems, (shared, excerpt, rng, None if guess is None else guess[systems])

    for systems, (part, outcome) in cluster.stream(_on_worker, parcels()):
        answers.put(systems, part)
        job.monitor.show_progress()
        yield systems, None if outcome is None else systems[outcome]


def _unwatched(job: Job) -> Monitor:
    return Monitor(job.measurements.layout, job.operator.input_shape, job.assumed.tol, None, False)


@dataclass
class _Excerpt:
    """A worker's `Measurements`: one chunk, counted from 0, and the light of the whole batch."""

    systems: int
    layout: Layout
    dtype: np.dtype[Any]
    sample: tuple[Array, Array]
    own: Chunk
    contrasts: Array

    def chunk(self, systems: Array) -> Chunk:
        return self.own

    def contrast(self, systems: Array) -> Array:
        return self.contrasts[systems]


def _on_worker(
    shared: tuple[Job, Model, Work], excerpt: Any, rng: np.random.Generator, guess: Array | None
) -> tuple[Answers, Array | None]:
    job, model, work = shared
    job = replace(job, measurements=excerpt, rng=rng)
    job = replace(
        job, start=job.start if guess is None else GivenStart(guess), monitor=_unwatched(job)
    )
    systems = excerpt.own.systems
    answers = Answers.blank(job, model, len(systems))
    return answers, work(job, systems, answers)
