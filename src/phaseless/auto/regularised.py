"""A smoothing prior: lower its weight step by step, while held-out measurements gain by that."""

from dataclasses import replace
from math import prod

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import Array, norms
from phaseless.auto.record import record
from phaseless.auto.run import Run
from phaseless.conditioning.frame import pixel_frame
from phaseless.conditioning.subspace import on_support
from phaseless.diagnostics.verdict import Status
from phaseless.initializers.simple import starting_at
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.methods.linear import squared_norm
from phaseless.methods.loop import iterate
from phaseless.methods.proximal import Proximal
from phaseless.problem import Problem

_WEIGHTS = 0.3 * 0.6 ** np.arange(18)
_STEPS = 20
_HELD_OUT = 0.1


class _Path:
    """Fits of one system under the priors. Its z is a picture, in units that are all alike."""

    def __init__(self, job: Job, problem: Problem) -> None:
        self.job, self.shape = job, job.operator.input_shape
        self.root = prod(self.shape) ** 0.5
        unit = float(np.sqrt(problem.unit[0] * problem.frame.columns.mean_square)) / self.root
        self.priors = [(p.weight, p.shrinker(self.shape, unit)) for p in job.knowledge.smoothers]
        self.pace = float(1 / squared_norm(problem)[0])

    def fit(self, problem: Problem, z: Array, weight: float, steps: int = _STEPS) -> Array:
        def shrink(z: Array) -> Array:
            x = (z[0, 0] if problem.modes == 1 else z[0, 0] + 1j * z[0, 1]).reshape(self.shape)
            x = x * self.root
            for own, shrinker in self.priors:
                x = shrinker(x, max(weight, own or 0) * self.pace * problem.m)
            if self.job.knowledge.support is not None:
                x = x * self.job.knowledge.support
            if self.job.domain == "nonnegative":
                x = np.maximum(x, 0)
            x = x.reshape(1, 1, -1) / self.root
            return x if problem.modes == 1 else np.concatenate([x.real, x.imag], axis=1)

        return iterate(Proximal(shrink, self.pace), problem, z, np.full(1, 1e-6), steps)["z"]


def solve_regularised(job: Job, chunk: Chunk, x: Array | None, answers: Answers) -> None:
    """x is an estimate that the operator's own search has found, if it has one."""
    model, budget, system = answers.model, job.budget(), chunk.systems[0]
    problem = model.pose(job, pixel_frame(job.prepared.core, even_rows=x is None), chunk, budget)
    used = problem.masked(np.ones(problem.y.shape, np.float32))
    held = job.rng.permutation(problem.m) < _HELD_OUT * problem.m
    training, testing = (replace(problem, weight=used * flags) for flags in (~held, held))
    path = _Path(job, problem)

    if x is not None:
        starts = [problem.to_z(x)]
    else:
        starts = [job.start(training, job.rng)]
        if not job.start_is_given:
            starts.append(np.ones(problem.shape) / path.root + 0.01 * problem.random(job.rng))
    starts = [z * (-1 if model.real and z.sum() < 0 else 1) for z in starts]
    z = min(
        (path.fit(training, z, _WEIGHTS[0]) for z in starts), key=lambda z: testing.residual(z)[0]
    )

    stated = [prior.weight for prior in job.knowledge.smoothers]
    lowest = min(filter(None, stated)) if all(stated) else 0
    best, chosen, missed, patience = z, _WEIGHTS[0], np.inf, 0
    for weight in (*_WEIGHTS[lowest < _WEIGHTS], *[lowest] * bool(lowest)):
        z = path.fit(training, z, weight)
        now = testing.residual(z)[0]
        patience = 0 if now < 0.995 * missed or lowest else patience + 1
        if now < missed or lowest:
            best, chosen, missed = z, weight, now
        if patience == 3:
            break
    fitted = training.residual(best)[0]
    z = path.fit(problem, best, chosen, 2 * _STEPS)

    x = problem.to_x(z)
    if missed < 0.02 and not lowest:  # so close a fit may need no prior
        free = replace(job, prepared=on_support(job.prepared, job.knowledge.support))
        run = Run(free, model, chunk, budget, starting_at(x))
        if run.search.fit.exact.all() and run.accepted.all():
            record(run, answers)
            return
    # A fit is about as far below the noise on its own measurements as above it on others.
    error = np.sqrt(problem.parts * missed * max(missed - fitted, 0.02 * missed)) / (
        norms(z)[0] + 1e-30
    )
    sound = missed**2 < 0.4 * problem.spread[0] and error < 0.3 and testing.used[0] >= 5
    if job.assumed.instrument:  # held-out measurements do not see its soft directions either
        error = max(error, min(answers.error[system], 3 * error))
    else:
        answers.seen = problem.frame.seen
    answers.status[system], answers.error[system] = Status.FITTED, min(error, 2**0.5)
    if budget.iterations_left <= 0:
        answers.status[system] = Status.MAX_ITER
    elif not sound:
        answers.status[system], answers.error[system] = (
            Status.STALLED,
            min(max(error, missed * 2), 2**0.5),
        )
        answers.findings.add("unfounded")
    answers.set_x(chunk.systems, x)
    answers.used[system] = problem.used[0]
    answers.residual[system] = problem.residual(z)[0]
    if not job.measurements.layout.batch:
        answers.remarks[:] = [f"The prior has a weight of {chosen:.2g}."]
    budget.book(answers.iterations, answers.passes)
