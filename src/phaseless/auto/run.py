"""Some systems of a job, searched under one model."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Model
from phaseless.arrays import Array, take
from phaseless.auto.search import Search
from phaseless.diagnostics.darkness import is_empty, looks_like_noise
from phaseless.diagnostics.verdict import is_accepted
from phaseless.initializers import Start
from phaseless.initializers.simple import starting_at
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget


def lit_part(job: Job, systems: Array) -> Chunk | None:
    chunk = job.measurements.chunk(systems)
    empty = is_empty(chunk, job.measurements.systems > 1)
    return chunk if not empty.any() else None if empty.all() else take(chunk, ~empty)


class Run:
    def __init__(
        self, job: Job, model: Model, chunk: Chunk, budget: Budget, start: Start | None = None
    ) -> None:
        self.job, self.model, self.chunk, self.budget = job, model, chunk, budget
        self.prepared = job.prepared.with_reference if model.reference else job.prepared
        self._begin(start or job.start, white=False)

    def _begin(self, start: Start, white: bool) -> None:
        job, model, modes = self.job, self.model, self.model.modes(self.job)
        frame = self.prepared.frame(model.real, job.measurements.systems * modes, white)
        if model.drift is not None:
            frame = replace(
                frame, rows=(1 if frame.rows is None else frame.rows) / model.drift**0.5
            )
        self.problem = model.pose(job, frame, self.chunk, self.budget)
        self.search = Search(self.problem, job.assumed, start, job.rng, hasty=start is job.start)
        self.dark = np.zeros(len(self.chunk.y), bool)
        lost = np.flatnonzero(self.search.fit.error > 0.3)
        if len(lost) and job.measurements.systems > 1:
            bright = np.quantile(job.measurements.sample[1], 0.95)
            dim = job.measurements.contrast(self.chunk.systems[lost]) <= 0.2 * bright
            self.dark[lost] = dim & looks_like_noise(self.chunk, lost)
            self.search.hopeless |= self.dark

    @property
    def accepted(self) -> Array:
        return is_accepted(self.search.fit)

    @property
    def settled(self) -> bool:
        return bool((self.accepted | self.dark).all())

    def escalate(self, effort: int = 2) -> None:
        if effort and not self.problem.frame.white and self.prepared.can_whiten:
            self.search.escalate(1)
            if self.search.doubtful().any() and not self.search.cut_short:
                x = np.nan_to_num(self.estimates())
                self._begin(starting_at(x), white=True)
        self.search.escalate(effort)

    def estimates(self) -> Array:
        return self.problem.to_x(self.search.fit.z)


def gains(rich: Run, plain: Run) -> Array:
    """Where the richer model fits better than its further unknowns would by chance."""
    new, old = rich.search.fit, plain.search.fit
    extra = rich.problem.unknowns - plain.problem.unknowns
    # A further mode can choose its direction, and so takes up more noise than as many unknowns.
    chosen = 0.8 * extra * (rich.problem.modes > plain.problem.modes)
    margin = (10 + 4 * np.sqrt(extra) + chosen) / np.maximum(new.spare, 1)
    credible = rich.accepted | ((new.error < 0.3) & (new.spare >= max(30, extra)))
    return credible & ~old.exact & (new.score < old.score - margin)
