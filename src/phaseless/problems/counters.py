"""Counts the work done for each system, however the systems are regrouped on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaseless.arrays import Array


@dataclass
class Budget:
    """The steps that some systems may still take, and the counters of the work on them."""

    iterations_left: float = np.inf
    watch: Callable[[Any, Any], object] | None = None  # sees each step; may end the budget
    steps_before: int = 0  # of the stopped solve that this one goes on from
    ledger: "Budget | None" = None  # for checks of an answer: their passes count there, as no steps
    counters: list["Counters"] = field(default_factory=list)

    def book(self, iterations: Array, passes: Array) -> None:
        """Add the work done so far to the totals of the whole batch."""
        for counters in self.counters:
            if counters.passes:
                np.add.at(passes, counters.systems, counters.passes)
            if counters.iterations and counters.budget is self:
                iterations[counters.systems] += counters.iterations  # copies step together
        self.counters.clear()


class Counters:
    """The passes and the steps that have been spent on some systems."""

    def __init__(self, systems: Array, budget: Budget) -> None:
        self.systems, self.budget, self.ledger = systems, budget, budget.ledger or budget
        self.passes, self.iterations = 0.0, 0
        self.ledger.counters.append(self)

    def take(self, systems: Array) -> "Counters":
        return Counters(self.systems[systems], self.budget)

    def passes_so_far(self) -> float:
        """Return the passes spent on the first of these systems, by whichever counters."""
        first = self.systems[0]
        return float(
            sum(c.passes * np.count_nonzero(c.systems == first) for c in self.ledger.counters)
        )

    def aside(self) -> "Counters":
        """Return counters for a check of an answer, which takes no steps toward it."""
        return Counters(self.systems, Budget(ledger=self.ledger))
