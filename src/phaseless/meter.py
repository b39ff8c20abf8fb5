"""Counts the work done for each system, however the systems are regrouped on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaseless.arrays import Array


@dataclass
class Budget:
    """What the meters of one run share."""

    iterations_left: float = np.inf
    watch: Callable[[Any, Any], object] | None = None  # sees each step; may end the budget
    meters: list["Meter"] = field(default_factory=list)
    steps_before: int = 0  # of the stopped solve that this one goes on from

    def book(self, iterations: Array, passes: Array) -> None:
        """Add the work done so far to the totals of the whole batch."""
        for meter in self.meters:
            if meter.passes:
                np.add.at(passes, meter.systems, meter.passes)
            if meter.iterations and meter.budget is self:
                np.add.at(iterations, meter.systems, meter.iterations)
        self.meters.clear()


class Meter:
    def __init__(self, systems: Array, budget: Budget, ledger: Budget | None = None) -> None:
        self.systems, self.budget, self.ledger = systems, budget, ledger or budget
        self.passes, self.iterations = 0.0, 0
        self.ledger.meters.append(self)

    def take(self, systems: Array) -> "Meter":
        return Meter(self.systems[systems], self.budget, self.ledger)

    def passes_so_far(self) -> float:
        """Of the first of these systems, under any meter."""
        first = self.systems[0]
        return float(
            sum(m.passes * np.count_nonzero(m.systems == first) for m in self.ledger.meters)
        )

    def aside(self) -> "Meter":
        """For checks of an answer: their passes count, but they are no steps toward it."""
        return Meter(self.systems, Budget(), self.ledger)
