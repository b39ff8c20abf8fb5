"""One call of `solve`, checked and ready."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import on_support
from phaseless.data.measurements import Measurements
from phaseless.initializers import Start
from phaseless.jobs.monitor import Monitor
from phaseless.likelihoods.noise_law import Assumptions
from phaseless.methods import Method
from phaseless.operators import Operator
from phaseless.operators.coordinates import Basis
from phaseless.priors.knowledge import Knowledge
from phaseless.problems.counters import Budget
from phaseless.problems.linear import Problem
from phaseless.runtime.cluster import Cluster
from phaseless.runtime.devices import Device


class Journal(Protocol):
    """Keeps the `Solutions` of finished systems beyond the end of the process."""

    def latest_hypothesis(self) -> Any: ...

    def restore(self, solutions: Any) -> Array:
        """Fill in what is kept under the same model. Returns flags of those systems."""

    def keep(self, solutions: Any, systems: Array) -> None: ...


class Sink(Protocol):
    """Room for x outside the memory."""

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array: ...


@dataclass(frozen=True)
class Plan:
    """What holds for every part of a batch."""

    operator: Operator  # as the user gave it
    prepared: Prepared
    method: Method | None  # None for the default strategy
    start_is_given: bool
    refine: tuple[str, ...]  # with a probe that was not given
    domain: str
    knowledge: Knowledge
    rank: int | None  # None to find it; for a stack of matrices, 0 if its systems share nothing
    assumed: Assumptions
    max_iter: int | None
    settings: dict[str, Any]  # the options, as plain values
    device: Device | None
    stages: Sequence[Any]  # the table of the strategy
    start_sets_phase: bool  # it is the user's own, and no checkpoint's

    stated: Operator | None = field(default=None, kw_only=True)  # if `operator` has been resumed
    calibrates: bool = field(default=False, kw_only=True)  # it may free further parameters

    # What has been found of the batch as a whole.
    findings: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    gains: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # of those, if held out
    remarks: tuple[str, ...] = field(default=(), kw_only=True)
    mixup: str | None = field(default=None, kw_only=True)  # a mistake in the form of y
    span: Basis | None = field(default=None, kw_only=True)  # which a stack's systems share

    @property
    def is_joint(self) -> bool:
        """Whether the fields are not linear in the unknowns, which are x and any parameters."""
        return bool(self.refine) or not self.operator.is_linear

    @property
    def one_by_one(self) -> bool:
        """Whether each system needs a search of its own, so that a batch shares no products."""
        model = self.operator
        own_search = model.ill_conditioned or model.rugged or model.matrices is not None
        return own_search or self.is_joint or not self.knowledge.is_linear


@dataclass(frozen=True)
class Job(Plan):
    measurements: Measurements
    start: Start
    rng: np.random.Generator
    monitor: Monitor
    cluster: Cluster | None = None  # that takes the parts of a batch
    journal: Journal | None = None
    out: Sink | None = None
    steps_before: int = 0  # if it goes on from a checkpoint

    @property
    def plan(self) -> Plan:
        return Plan(**{field.name: getattr(self, field.name) for field in fields(Plan)})

    def with_model(self, model: Operator) -> "Job":
        """Return the job for a model whose parameters, or frames in use, are others."""
        support = None if self.knowledge.regularisers else self.knowledge.support
        return replace(self, operator=model, prepared=on_support(Prepared(model), support))

    def budget(self) -> Budget:
        left = 0 if self.monitor.stopped else np.inf if self.max_iter is None else self.max_iter
        return Budget(left, self.monitor.watch, steps_before=self.steps_before)


@dataclass(frozen=True)
class GivenStart:
    guess: Array  # for each system of the batch

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.to_z(self.guess[problem.counters.systems])
