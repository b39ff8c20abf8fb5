"""Behind real patterns, give the systems of a batch one conjugation where they show which."""

import numpy as np

from phaseless.diagnostics.conjugation import find_conjugations
from phaseless.jobs.job import Job
from phaseless.jobs.solutions import Solutions

_FEWEST = 16  # systems; fewer cannot show what a correlation by chance is
_MOST = 0.5  # of the systems: a group of fewer is of little use


def share_conjugation(job: Job, solutions: Solutions) -> None:
    """Conjugate the systems that disagree with their neighbours, and say how many now agree."""
    is_open = solutions.hypothesis.conjugates(job) and not job.start_sets_phase
    if not is_open or len(solutions.x) < _FEWEST:
        return
    usable = np.array([status.converged for status in solutions.status])
    flipped, groups = find_conjugations(solutions.x, usable)
    for values in (solutions.x, solutions.reference):
        np.conjugate(values.T, out=values.T, where=flipped)
    share = np.count_nonzero(usable & (groups == 0)) / max(usable.sum(), 1)
    if share > _MOST:
        remark = f"Neighbours correlate, so {share:.0%} of the systems now share one conjugation."
    elif len(job.measurements.layout.batch) > 1 and usable.any():
        remark = "Neighbouring pixels correlate too little to share one conjugation for sure."
    else:
        return
    solutions.remarks = [*solutions.remarks, remark]
