"""The parts of a batch: solved here or on a cluster, and none twice if there is a checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from phaseless.arrays import Array
from phaseless.data.measurements import Measurements
from phaseless.diagnostics.verdict import Evidence, Status
from phaseless.initializers import Start
from phaseless.jobs.job import GivenStart, Job, Plan
from phaseless.jobs.monitor import Monitor
from phaseless.jobs.solutions import Hypothesis, Solutions
from phaseless.runtime.threads import for_each, split

Work: TypeAlias = Callable[[Job, Array, Solutions], Array | None]
"""Solves some systems into the solutions. It may return some of them for a second look."""


def solve_parts(
    job: Job, solutions: Solutions, parts: list[Array], work: Work, width: int = 1
) -> Iterator[Array]:
    """Yields what the work returns. `width` parts run side by side."""
    done = (
        np.zeros(len(solutions.status), bool)
        if job.journal is None
        else job.journal.restore(solutions)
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
        job, solutions, tasks, work, width
    ):
        done[systems] = True
        if job.journal is not None and not (
            job.monitor.stopped and Status.MAX_ITER in solutions.status[systems]
        ):
            job.journal.keep(solutions, systems)
        job.monitor.finished += len(systems)
        if outcome is not None and not job.monitor.stopped:
            yield outcome
    solutions.conclude(~done, Evidence.of_nothing(int((~done).sum())))
    solutions.residual[~done] = 1


Tasks: TypeAlias = list[tuple[np.random.Generator, Array]]


def _here(
    job: Job, solutions: Solutions, tasks: Tasks, work: Work, width: int
) -> Iterator[tuple[Array, Any]]:
    for first in range(0, len(tasks), width):
        if job.monitor.stopped and first:
            return
        group = tasks[first : first + width]

        def solve(task: tuple[np.random.Generator, Array], watched: Any = group[0]) -> Any:
            monitor = job.monitor if task is watched else _unwatched(job, job.measurements)
            return task[1], work(replace(job, rng=task[0], monitor=monitor), task[1], solutions)

        yield from for_each(solve, group)


def _spread(
    job: Job, solutions: Solutions, tasks: Tasks, work: Work, width: int
) -> Iterator[tuple[Array, Any]]:
    cluster, start = job.cluster, job.start
    assert cluster is not None
    shared = cluster.share((job.plan, solutions.hypothesis, work))

    def parcels() -> Iterator[tuple[Array, Any]]:
        for rng, systems in tasks:
            if job.monitor.stopped:
                return
            own = GivenStart(start.guess[systems]) if isinstance(start, GivenStart) else start
            yield systems, (shared, job.measurements.excerpt(systems), own, rng)

    for systems, (part, tallies, outcome) in cluster.stream(_on_worker, parcels()):
        solutions.put(systems, part)
        for kind, counts in tallies.items():
            job.measurements.tally(kind)[systems] = counts
        job.monitor.show_progress()
        yield systems, None if outcome is None else systems[outcome]


def _unwatched(plan: Plan, measurements: Measurements) -> Monitor:
    return Monitor(measurements.layout, plan.operator.input_shape, plan.assumed.tol, None, False)


def _on_worker(
    shared: tuple[Plan, Hypothesis, Work],
    excerpt: Measurements,
    start: Start,
    rng: np.random.Generator,
) -> tuple[Solutions, dict[str, Array], Array | None]:
    plan, hypothesis, work = shared
    monitor, systems = _unwatched(plan, excerpt), np.arange(len(excerpt.values))
    job = Job(**vars(plan), measurements=excerpt, start=start, rng=rng, monitor=monitor)
    solutions = Solutions.blank(job, hypothesis, len(systems))
    outcome = work(job, systems, solutions)
    return solutions, excerpt.tallies, outcome
