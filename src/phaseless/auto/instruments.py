"""The default strategy for an instrument: its own start, frames by stages, then its parameters."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, norms
from phaseless.auto.settled import record_settled
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import on_support
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import reflected, settle, settle_jointly
from phaseless.operators.instrument import Instrument
from phaseless.problem import Problem

_STAGE_PASSES = 12
_REFLECTIONS = 20, 40  # the second lot only where the model fits closely


def solve_instrument(job: Job, instrument: Instrument, chunk: Chunk, answers: Answers) -> None:
    budget, real = job.budget(), answers.model.real
    used = np.ones(chunk.y.shape, bool) if chunk.used is None else chunk.used
    frames = chunk.y.reshape(instrument.output_shape), used.reshape(instrument.output_shape)
    instrument = instrument.restricted(used)
    instrument, unknown = instrument.guessed(*frames)

    def pose(part: Instrument) -> Problem:
        return answers.model.pose(job, Prepared(part).frame(real, 1), chunk, budget)

    problem = pose(instrument)
    if job.start_is_given:
        x = problem.to_x(job.start(problem, job.rng))
    else:
        guesses = [_scaled(problem, x) for x in instrument.starts(*frames, job.refine)]
        good = 1.1 * min(misfit for misfit, _ in guesses) + 1e-6
        x = problem.to_x(next((z for misfit, z in guesses if misfit <= good), guesses[0][1]))
        for stage in instrument.stages():
            if share := np.sum(stage & instrument.in_use) / instrument.in_use.sum():
                steps = round(min(_STAGE_PASSES / share, 150))
                x = _improved(pose(instrument.replace(stage & instrument.in_use)), x, steps)
        if instrument.has_a_rim and not unknown:
            z = reflected(problem, problem.to_z(x), _REFLECTIONS[0])
            if problem.residual(z)[0] < 0.02:
                z = reflected(problem, z, _REFLECTIONS[1])
            x = problem.to_x(z)
    unsettled = 0.0
    if names := set(job.refine):
        instrument, x, unsettled = settle_jointly(
            instrument, x, sorted(names), problem, job.assumed.tol
        )
        answers.operator = instrument.replace(np.ones_like(instrument.in_use))
    # The closer the fit, the fainter the light in which x can be moved without doing harm.
    for limit in (3e-4, 1e-5, 0) if instrument.has_a_rim else (0,):
        job = replace(job, prepared=on_support(Prepared(instrument), job.knowledge.support))
        problem = answers.model.pose(job, job.prepared.frame(real, 1), chunk, budget)
        x, moved, finished = settle(instrument, problem, x, job.assumed.tol, until=limit)
        if finished or not limit:
            break
        instrument = instrument.replace()
        instrument.damping /= 100
    record_settled(job, chunk, budget, x, max(moved, unsettled), finished, answers)


def _scaled(problem: Problem, x: Array) -> tuple[float, Array]:
    """How far the amplitudes of a guess are from y's, and its z, both at the best scale."""
    z = problem.to_z(x.reshape(1, -1))
    z /= norms(z) + TINY
    power = problem.power(z)
    size = np.sqrt(problem.mean(power) + TINY)
    return 1 - float((problem.mean(np.sqrt(power * np.maximum(problem.y, 0))) / size)[0]), z / size


def _improved(problem: Problem, x: Array, steps: int) -> Array:
    """A few steps on what these frames see; the rest of x stays."""
    z = problem.to_z(x)
    end = iterate(LBFGS(memory=10, slack=1e-5), problem, z, np.zeros(1), steps)
    return x + problem.to_x(end["z"] - z)
