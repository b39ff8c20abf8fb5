"""The default strategy for an instrument: its own start, frames by stages, then its parameters."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, norms
from phaseless.auto.choice import simplest_model
from phaseless.auto.record import record
from phaseless.auto.run import Run, lit_part
from phaseless.conditioning import Prepared
from phaseless.diagnostics.verdict import Status
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Meter
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import settle, settle_jointly
from phaseless.operators.instrument import Instrument
from phaseless.problem import Problem

_STAGE_PASSES = 12


def solve_instrument(job: Job, instrument: Instrument) -> Answers:
    noise = job.assumed.noise
    noise = replace(noise, outliers=bool(noise.outliers))  # only if asked: misfit would pass for it
    job = replace(job, assumed=replace(job.assumed, noise=noise, instrument=True))
    answers = Answers.blank(job, simplest_model(job))
    for system in range(job.measurements.systems):
        chunk = lit_part(job, np.array([system]))
        if chunk is not None:
            _solve_one(job, instrument, chunk, answers)
        job.monitor.finished = system + 1
    return answers


def _solve_one(job: Job, instrument: Instrument, chunk: Chunk, answers: Answers) -> None:
    budget, real = job.budget(), answers.model.real
    used = np.ones(chunk.y.shape, bool) if chunk.used is None else chunk.used
    frames = chunk.y.reshape(instrument.output_shape), used.reshape(instrument.output_shape)
    instrument = instrument.restricted(used)
    instrument, unknown = instrument.guessed(*frames)

    def pose(part: Instrument) -> Problem:
        frame = Prepared(part).frame(real, 1)
        return Problem.pose(frame, chunk, real, 1, Meter(chunk.systems, budget))

    problem = pose(instrument)
    if job.start_is_given:
        x = problem.to_x(job.start(problem, job.rng))
    else:
        z = problem.to_z(instrument.start(*frames, job.refine).reshape(1, -1))
        z /= norms(z) + TINY
        x = problem.to_x(z / np.sqrt(problem.mean(problem.power(z)) + TINY))
        for stage in instrument.stages():
            if share := np.sum(stage & instrument.in_use) / instrument.in_use.sum():
                steps = round(min(_STAGE_PASSES / share, 150))
                x = _improved(pose(instrument.replace(stage & instrument.in_use)), x, steps)
    unsettled = 0.0
    if names := {*job.refine, *unknown}:
        instrument, x, unsettled = settle_jointly(instrument, x, sorted(names), problem)
        answers.operator = instrument.replace(np.ones_like(instrument.in_use))
        problem = pose(instrument)
    x, moved, finished = settle(problem, x, job.assumed.tol)
    job = replace(job, prepared=Prepared(instrument))
    run = Run(job, answers.model, chunk, budget, lambda part, rng: part.to_z(x))
    record(run, answers)

    # The usual estimate takes A to be well conditioned. Along its soft directions, x is still
    # about as far from the answer as it came in the latter half of the work.
    system = chunk.systems[0]
    if answers.status[system] is not Status.EXACT:
        answers.error[system] = min(
            np.hypot(answers.error[system], 2 * max(moved, unsettled)), 2**0.5
        )
        if max(moved, unsettled) > 0.1:
            answers.findings.add("loose")
        # Noise is spread out, and an imperfect model leaves far more than this.
        fit = run.search.fit
        patchy = fit.heavy_tailed[0] and max(1e-5, 10 * job.assumed.tol) < fit.residual[0] < 3e-3
        if (patchy or not finished) and answers.status[system] is Status.FITTED:
            answers.status[system] = Status.STALLED
            answers.findings.add("patchy" if finished else "slow")


def _improved(problem: Problem, x: Array, steps: int) -> Array:
    """A few steps on what these frames see; the rest of x stays."""
    z = problem.to_z(x)
    end = iterate(LBFGS(memory=10, slack=1e-5), problem, z, np.zeros(1), steps)
    return x + problem.to_x(end["z"] - z)
