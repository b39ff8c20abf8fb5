"""The default strategy for an instrument: its own start, frames by stages, then its parameters."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, norms
from phaseless.auto.choice import simplest_model
from phaseless.auto.run import Run, lit_part
from phaseless.conditioning import Prepared
from phaseless.diagnostics.verdict import Status
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget, Meter
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.refinement import descend
from phaseless.metrics import relative_error
from phaseless.operators.instrument import Instrument
from phaseless.operators.joint import PER_FRAME, Joint
from phaseless.problem import Problem

_STAGE_PASSES = 12
_ROUNDS = 20, 40, 80, 160, 320, 640, 1280, 1280  # each as long as all before it
_WORTHWHILE = 0.85  # of the loss, which a round must get below to earn another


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
        instrument, x, unsettled = _refined(instrument, x, sorted(names), problem, chunk)
        answers.operator = instrument.replace(np.ones_like(instrument.in_use))
        problem = pose(instrument)
    x, moved, finished = _settled(problem, x, job.assumed.tol)
    job = replace(job, prepared=Prepared(instrument))
    run = Run(job, answers.model, chunk, budget, lambda part, rng: part.to_z(x))
    run.write(answers)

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


def _movement(problem: Problem, x: Array, earlier: Array) -> float:
    return float(relative_error(earlier[:, problem.frame.seen], x[:, problem.frame.seen]))


def _settled(problem: Problem, x: Array, tol: float) -> tuple[Array, float, bool]:
    """x, how far the last round moved it, and whether the loss has stopped falling."""
    z, goal, residual = problem.to_z(x), np.full(1, tol / 10), np.full(1, np.inf)
    method = LBFGS(memory=10, slack=1e-6)
    for steps in _ROUNDS:
        end = descend(problem, z, goal, steps, lambda *stage: method, residual)
        x, earlier = problem.to_x(end.z), x
        # A fit this close has a true model behind it, and is worth the wait.
        worthwhile = _WORTHWHILE if end.residual[0] > 0.01 else 0.97
        finished = end.finished[0] or end.residual[0] ** 2 > worthwhile * residual[0] ** 2
        if finished:
            break
        z, residual = end.z, end.residual
    return x, _movement(problem, x, earlier), bool(finished)


def _improved(problem: Problem, x: Array, steps: int) -> Array:
    """A few steps on what these frames see; the rest of x stays."""
    z = problem.to_z(x)
    end = iterate(LBFGS(memory=10, slack=1e-5), problem, z, np.zeros(1), steps)
    return x + problem.to_x(end["z"] - z)


def _refined(
    instrument: Instrument, x: Array, names: Collection[str], posed: Problem, chunk: Chunk
) -> tuple[Instrument, Array, float]:
    """x and the parameters together; and how far the last round moved x."""
    root, earlier = np.sqrt(posed.unit[0]), np.inf
    core, fourier = instrument.in_own_basis()
    assert isinstance(core, Instrument)
    z = (x if fourier is None else fourier.forward(x))[0] / root
    for steps in _ROUNDS[:6]:  # the scales of the unknowns are found anew for each
        before = z
        joint = Joint(core, z, names)
        frame = replace(posed.frame, exact=joint, fast=joint)
        # Whoever watches expects estimates of x, which this vector is not.
        budget = posed.meter.budget
        quiet = Budget(budget.iterations_left, meters=budget.meters)
        problem = replace(posed, frame=frame, dtype=joint.dtype, meter=Meter(chunk.systems, quiet))
        end = iterate(
            LBFGS(memory=8, slack=1e-5),
            problem,
            np.zeros((1, 1, joint.shape[1])),
            np.zeros(1),
            steps,
            ("z", "rss"),
        )
        budget.iterations_left, problem.meter.budget = quiet.iterations_left, budget
        core, z = joint.at(end["z"])
        if not 1e-11 * posed.m < end["rss"][0] < _WORTHWHILE * earlier:
            break
        earlier = end["rss"][0]

    pair = np.stack([z, before]) * root
    pair = pair if fourier is None else fourier.inverse(pair)
    x, moved = pair[0].reshape(instrument.input_shape), _movement(posed, pair[:1], pair[1:])
    fitted = {name: core.parameters[name] for name in names}
    if "gains" in names:
        typical = np.exp(np.log(fitted["gains"][instrument.in_use]).mean())
        fitted["gains"], x = fitted["gains"] / typical, x * np.sqrt(typical)
    for name in set(PER_FRAME) & set(names):
        fitted[name] = _interpolated(fitted[name], instrument.in_use)
    instrument, x = instrument.replace(**fitted).gauged(x, names)
    return instrument, x.reshape(1, -1), moved


def _interpolated(values: Array, known: Array) -> Array:
    """Along the frames' own order, which is usually that of time."""
    index = np.arange(len(known))
    columns = [np.interp(index, index[known], c[known]) for c in values.reshape(len(known), -1).T]
    return np.transpose(columns).reshape(values.shape)
