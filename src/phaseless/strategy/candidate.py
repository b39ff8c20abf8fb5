"""What the stages hand on: an estimate of some systems, its model, and the evidence so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from phaseless.arrays import Array, Shape, take
from phaseless.conditioning import Preconditioned, Prepared
from phaseless.data.alignment import mode_distance
from phaseless.data.measurements import Chunk
from phaseless.diagnostics.darkness import is_empty
from phaseless.diagnostics.rings import Resolution
from phaseless.diagnostics.verdict import is_accepted, total_error
from phaseless.initializers import Start
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Hypothesis
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import Assumptions
from phaseless.operators import Operator
from phaseless.problems.counters import Budget, Counters
from phaseless.problems.joint import JointProblem
from phaseless.problems.linear import Problem
from phaseless.strategy.attempt import attempt
from phaseless.strategy.thresholds import LOOSEST

Retry: TypeAlias = Callable[[Problem, Fit, Assumptions, np.random.Generator], Fit | None]
"""From some systems and their fit to another fit, or to None if it has none to offer."""

_MANY_EQUATIONS = 200  # degrees of freedom, from which an error estimate scatters little
_MARGINS = 0.4, 0.8  # of the accepted error, with fewer and with more: beyond it, others are tried


class Effort(IntEnum):
    """The steps of the table. Rival models are compared after each of the middle three."""

    NONE = 0
    SEARCH = 1
    """A model's or a prior's own way to a first estimate."""
    DESCENT = 2
    LIKELY = 3
    """The retries that usually succeed."""
    UNLIKELY = 4
    EVIDENCE = 5
    """The last steps on the winner, and the checks of it."""


class HeldOut(NamedTuple):
    """A fit that was made without some frames."""

    frames: Array
    x: Array
    model: Operator


@dataclass(frozen=True, eq=False)
class Candidate:
    """Some systems of a job under one hypothesis. Its `job` has the model as found so far."""

    job: Job
    hypothesis: Hypothesis
    chunk: Chunk
    budget: Budget
    effort: Effort = Effort.NONE
    """The stages up to this effort have had their turn."""

    asked: Job | None = None
    """The job as it was before any stage."""
    start: Start | None = None
    """Takes the place of the job's own start."""
    guess: Array | None = None
    """The x that a search has found, before there is a fit."""
    fitted: tuple[Problem, Fit] | None = None
    may_retry: Any = True
    """For each system, whether other starts could find a better fit."""

    findings: Mapping[str, Array] = field(default_factory=dict)
    """By their keys in `verdict.FINDINGS`: the error that each adds, or NaN where it is absent."""
    remarks: tuple[str, ...] = ()
    moved: float | None = None
    """How far x moved in the last round of a descent that took rounds."""
    settled: bool = True
    """That descent had stopped gaining."""
    searched: float = 0
    """The unknowns of a sparse fit, with the choice of its support counted in."""
    held_out: HeldOut | None = None
    judged: bool = False
    """A search has held data out itself, and its error needs no further descents."""
    resolution: Resolution | None = None
    """If the search has already compared two halves of the data."""
    sensed: Preconditioned | None = None
    """Tells which part of x is seen, where the problem's own coordinates do not."""

    @staticmethod
    def of(job: Job, hypothesis: Hypothesis, systems: Array) -> "Candidate | None":
        """Begin on those of some systems that have any light, or return None if none has."""
        chunk = job.measurements.chunk(systems)
        if (empty := is_empty(chunk, job.measurements.systems > 1)).all():
            return None
        chunk = take(chunk, ~empty) if empty.any() else chunk
        return Candidate(job, hypothesis, chunk, job.budget(), asked=job)

    def afresh(self, start: Start | None = None, **changes: Any) -> "Candidate":
        """Begin again on the same systems. With a `start`, the searches are passed over."""
        effort = Effort.NONE if start is None else Effort.SEARCH
        same = self.job, self.hypothesis, self.chunk, self.budget
        return replace(Candidate(*same, effort, self.asked, start), **changes)

    def anew(self, hypothesis: Hypothesis, start: Start | None = None) -> "Candidate":
        """Begin again under another hypothesis, with the job as it was before any search."""
        return self.afresh(start, hypothesis=hypothesis, job=self.asked or self.job)

    # The problem and its fit.

    @property
    def problem(self) -> Problem:
        assert self.fitted is not None
        return self.fitted[0]

    @property
    def fit(self) -> Fit:
        assert self.fitted is not None
        return self.fitted[1]

    @property
    def x(self) -> Array:
        """The estimates (systems, entries), flat and in the user's units."""
        return self.problem.to_x(self.fit.z)

    @property
    def shape(self) -> Shape:
        """The shape of one x."""
        return self.job.operator.input_shape

    @property
    def prepared(self) -> Prepared:
        prepared = self.job.prepared
        return prepared.with_reference if self.hypothesis.reference else prepared

    def pose(self, scaled: Preconditioned | None = None, double: bool = False) -> Problem:
        """Pose the systems for x alone, by default in the coordinates that solve them soonest."""
        job, hypothesis = self.job, self.hypothesis
        if scaled is None:
            vectors = (1 if job.one_by_one else job.measurements.systems) * hypothesis.modes(job)
            scaled = self.prepared.preconditioned(hypothesis.real, vectors)
        if hypothesis.drift is not None:
            rows = 1 if scaled.rows is None else scaled.rows
            scaled = replace(scaled, rows=rows / hypothesis.drift**0.5)
        return hypothesis.pose(job, scaled, self.chunk, self.budget, double)

    def pose_jointly(self, x: Array, in_pixels: bool = False) -> JointProblem:
        """Pose one system for x and the parameters to refine, scaled for their curvature at x."""
        job, counters = self.job, Counters(self.chunk.systems, self.budget)
        return JointProblem.around(
            job.prepared.operator,
            job.refine,
            x,
            self.chunk,
            counters,
            real=self.hypothesis.real,
            support=None if job.knowledge.regularisers else job.knowledge.support,
            in_pixels=in_pixels,
        )

    def with_model(self, model: Operator, **changes: Any) -> "Candidate":
        return replace(self, job=self.job.with_model(model), **changes)

    def fix_gauge(self, model: Operator, x: Array, residual: float) -> tuple[Operator, Array]:
        """Fix the gauge of a flat x and the refined parameters, but for what is settled already."""
        settled = ["scale"] * any(prior.sets_scale for prior in self.job.knowledge.regularisers)
        settled += ["ramp"] * bool(residual < LOOSEST)
        model, x = model.fix_gauge(x.reshape(model.input_shape), [*self.job.refine, *settled])
        return model, x.reshape(1, -1)

    def with_fit(self, fit: Fit, **changes: Any) -> "Candidate":
        return replace(self, fitted=(self.problem, fit), **changes)

    def retried(self, systems: Array, retry: Retry) -> "Candidate":
        """Try another way on some systems, and keep the better fit of each."""
        if not systems.any() or self.cut_short:
            return self
        old, job = self.fit.take(systems), self.job
        if (new := retry(self.problem.take(systems), old, job.assumed, job.rng)) is None:
            return self
        same = mode_distance(new.z, old.z) < np.minimum(old.error, new.error) * old.leeway
        better = new.score < old.score
        votes = np.maximum(old.votes, new.votes)
        old = replace(old, votes=np.where(same, votes, old.votes))
        new = replace(new, votes=np.where(same, votes, new.votes), was_hard=old.was_hard | ~same)
        return self.with_fit(self.fit.merged(systems, old.merged(better, new.take(better))))

    def trying(self, x: Array, systems: Array) -> "Candidate":
        """Descend from other estimates, shaped as `x`, and keep the better fit of each system."""
        return self.retried(
            systems, lambda part, _, assumed, rng: attempt(part, part.to_z(x[systems]), assumed)
        )

    # The evidence.

    def noting(self, finding: str, where: Any = True, error: Any = 0) -> "Candidate":
        """Add a finding for some systems, with the error that it adds to each."""
        if not np.any(where):
            return self
        errors = np.where(where, error, np.nan) + np.zeros(len(self.chunk.y))
        return replace(self, findings={**self.findings, finding: errors})

    def found(self, finding: str) -> Array:
        return ~np.isnan(self.findings.get(finding, np.full(len(self.chunk.y), np.nan)))

    @property
    def own_error(self) -> Array:
        """The relative error that noise causes in x, were nothing else amiss."""
        fit = self.fit
        return fit.error * np.sqrt(fit.dependence) * self.problem.magnification(fit.z)

    @property
    def error(self) -> Array:
        """The expected error with all that has been found, but for a part that may be hidden."""
        found = {key: error for key, error in self.findings.items() if key != "hidden"}
        return total_error(self.own_error, found)

    @property
    def cut_short(self) -> bool:
        return self.budget.iterations_left <= 0

    @cached_property
    def accepted(self) -> Array:
        return is_accepted(self.fit)

    @property
    def is_settled(self) -> bool:
        return bool((self.accepted | self.found("dark")).all())

    @cached_property
    def doubtful(self) -> Array:
        """Flags of the systems for which a better fit may exist."""
        margin = np.where(self.fit.freedom < _MANY_EQUATIONS, *_MARGINS)
        return ~is_accepted(self.fit, margin) & ~self.fit.exact & self.may_retry
