"""What follows a search: the verdict on a y of zeros, the global phase, and x ≥ 0."""

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, norms
from phaseless.diagnostics.verdict import Status
from phaseless.errors import InputError
from phaseless.job import Job
from phaseless.metrics import phase_of
from phaseless.operators import MatrixStack


def judge_zero(job: Job, answers: Answers) -> None:
    """A single y of zeros has the exact answer x = 0, if A x = 0 has no other."""
    if isinstance(job.operator, MatrixStack):
        return
    frame = job.prepared.frame(answers.model.real, 1)  # checks A, which nothing has yet used
    chunk = job.measurements.chunk(np.arange(1))
    used = job.measurements.m if chunk.used is None else np.count_nonzero(chunk.used)
    answers.seen, answers.used[0] = frame.seen, used
    if chunk.y.max() <= 0 > chunk.y.min():
        raise InputError(
            "Nothing is left to fit: no intensity is above zero. If y is in dB, pass "
            "10 ** (y / 10); otherwise check the background that was taken off."
        )
    if not job.measurements.layout.batch and not chunk.y.any():
        answers.status[0] = (
            Status.EXACT if frame.determined and used >= frame.columns.width else Status.AMBIGUOUS
        )


def centre_phases(job: Job, answers: Answers) -> None:
    """Give each x a positive sum. At a chance phase, its picture may wrap at ±π or be negative."""
    if job.method is not None or job.start_is_given or job.knowledge.may_set_phase:
        return
    for part in job.measurements.parts():
        rows = slice(part[0], part[-1] + 1)
        turn = phase_of(answers.x[rows].sum(axis=-1, keepdims=True)).conj()
        answers.x[rows] = answers.x[rows] * turn + 0  # the angle of −0 is π
        if answers.model.reference:
            answers.reference[rows] *= turn[:, 0]


def clip_negatives(job: Job, answers: Answers) -> None:
    """Project onto x ≥ 0, which can only bring x closer to a truth that lies there."""
    for part in job.measurements.parts():
        x = answers.x[part] * np.where(answers.x[part].sum(axis=1, keepdims=True) < 0, -1, 1)
        moved = norms(np.minimum(x, 0)) / (norms(x) + TINY)
        wrong = moved > 3 * np.maximum(answers.error[part], job.assumed.tol)
        answers.x[part] = np.maximum(x, 0)
        if wrong.any():
            answers.status[part[wrong]], answers.error[part[wrong]] = Status.STALLED, moved[wrong]
            answers.findings.add("negative")
