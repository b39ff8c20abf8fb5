"""The verdict on an x that a search of its own has found, where other starts would mean nothing."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import Array
from phaseless.auto.record import record
from phaseless.auto.run import Run
from phaseless.diagnostics.verdict import Status
from phaseless.initializers.simple import starting_at
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget
from phaseless.methods.rounds import CLOSE


def record_settled(
    job: Job, chunk: Chunk, budget: Budget, x: Array, moved: float, finished: bool, answers: Answers
) -> None:
    """For one system of an ill-conditioned A, whose x has lately `moved` so far."""
    noise = job.assumed.noise
    noise = replace(noise, outliers=bool(noise.outliers))  # only if asked: misfit would pass for it
    job = replace(job, assumed=replace(job.assumed, noise=noise, instrument=True))
    run = Run(job, answers.model, chunk, budget, starting_at(x))
    record(run, answers)

    # The usual estimate takes A to be well conditioned. Along its soft directions, x is still
    # about as far from the answer as it came in the latter half of the work.
    system = chunk.systems[0]
    if answers.status[system] is not Status.EXACT:
        answers.error[system] = min(np.hypot(answers.error[system], 2 * moved), 2**0.5)
        if moved > 0.1:
            answers.findings.add("loose")
        # Noise is spread out, and an imperfect model leaves far more than this.
        fit = run.search.fit
        patchy = fit.heavy_tailed[0] and max(1e-5, 10 * job.assumed.tol) < fit.residual[0] < CLOSE
        patchy &= not np.array_equal(chunk.y, np.rint(chunk.y))  # few counts have long tails too
        finished &= answers.status[system] is not Status.STALLED or fit.residual[0] > 1e-3
        if (patchy or not finished) and answers.status[system] in (Status.FITTED, Status.STALLED):
            answers.status[system] = Status.STALLED
            answers.error[system] = max(answers.error[system], fit.residual[0] ** 0.5)
            answers.findings.add("patchy" if finished else "slow")
