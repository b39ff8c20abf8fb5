"""Runs of rows that are worth a step each, and how long that step should be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from phaseless.backends.pointwise import FEEDBACK_ROWS


class Subsets(NamedTuple):
    runs: Sequence[slice] = ()
    chains: int = 0
    """How many copies of z a sweep moves by its `feedback`, one a core; 0 if it cannot."""

    @property
    def are_fine(self) -> bool:
        """Whether steps on them near the answer beat those of a Krylov method on all rows."""
        return len(self.runs) > 2 or self.chains > 0

    def step(self, rows: Any, unknowns: int) -> tuple[Any, float]:
        """For so many rows in general position: the best step on them, and the best `feedback`."""
        if not self.chains:
            return 1 / (rows + unknowns), 0
        feedback = 1 / (FEEDBACK_ROWS + unknowns)
        # Each chain removes this share of the error, and the others need not remove it again.
        done = -np.expm1(-feedback * rows / self.chains)
        return feedback / (1 + (self.chains - 1) * done), feedback
