"""One call of `solve`, checked and ready."""

from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.backends.cluster import Cluster
from phaseless.backends.devices import Device
from phaseless.conditioning import Prepared
from phaseless.diagnostics.noise_law import Assumptions
from phaseless.initializers import Start
from phaseless.measurements import Measurements
from phaseless.meter import Budget
from phaseless.methods import Method
from phaseless.monitor import Monitor
from phaseless.operators import Operator
from phaseless.priors.knowledge import Knowledge
from phaseless.problem import Problem


class Journal(Protocol):
    """Keeps the `Answers` of finished systems beyond the end of the process."""

    def latest_model(self) -> Any: ...

    def restore(self, answers: Any) -> Array:
        """Fill in what is kept under the same model. Returns flags of those systems."""

    def keep(self, answers: Any, systems: Array) -> None: ...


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
        return Plan(*(getattr(self, field.name) for field in fields(Plan)))

    def budget(self) -> Budget:
        left = 0 if self.monitor.stopped else np.inf if self.max_iter is None else self.max_iter
        return Budget(left, self.monitor.watch, steps_before=self.steps_before)


@dataclass(frozen=True)
class GivenStart:
    guess: Array  # for each system of the batch

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.to_z(self.guess[problem.meter.systems])
