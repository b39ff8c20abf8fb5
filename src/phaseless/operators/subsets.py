"""Runs of rows: those that are worth a step each, and those that are worked on at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from phaseless.runtime.pointwise import FEEDBACK_ROWS
from phaseless.runtime.threads import split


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


def in_grains(rows: slice, grain: int, parts: int) -> list[slice]:
    """Cut some rows into so many runs, at multiples of `grain`."""
    runs = split(-(-(rows.stop - rows.start) // grain), parts)
    return [
        slice(rows.start + run.start * grain, min(rows.start + run.stop * grain, rows.stop))
        for run in runs
    ]


def merged(blocks: Sequence[slice], most: int) -> list[slice]:
    """Join neighbouring blocks up to so many rows, since a device wants few and large launches."""
    merged = list(blocks[:1])
    for rows in blocks[1:]:
        if merged[-1].stop == rows.start and rows.stop - merged[-1].start <= most:
            rows = slice(merged.pop().start, rows.stop)
        merged.append(rows)
    return merged
