"""The one driver, which takes a candidate through a table of stages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.strategy.candidate import Candidate, Effort


def _doubtful(candidate: Candidate) -> Array:
    return candidate.doubtful


@dataclass(frozen=True)
class Stage:
    """One step of the strategy. By default it is a retry, for the systems that are in doubt."""

    name: str
    run: Callable[[Candidate, Array], Candidate]
    """From a candidate and flags of the systems to work on, to the next candidate."""
    when: Callable[[Candidate], Any] = _doubtful
    """Whether it is wanted: one flag for all the systems, or one for each."""
    effort: Effort = Effort.LIKELY


def advance(candidate: Candidate, effort: Effort) -> Candidate:
    """Run the stages of the job's table that have not had their turn, up to an effort."""
    if (done := candidate.effort) >= effort:
        return candidate
    for stage in candidate.job.stages:
        if not done < stage.effort <= effort:
            continue
        is_retry = Effort.DESCENT < stage.effort < Effort.EVIDENCE
        if is_retry and (candidate.cut_short or candidate.fit.exact.all()):
            continue
        wanted = stage.when(candidate)
        if wanted is not False and np.any(
            wanted := wanted & (candidate.may_retry if is_retry else True)
        ):
            candidate = stage.run(candidate, wanted & np.ones(len(candidate.chunk.y), bool))
    return replace(candidate, effort=effort)
