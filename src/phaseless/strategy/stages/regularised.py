"""A prior with a proximal map: its weight falls while held-out measurements gain by that."""

from dataclasses import replace
from math import prod

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.conditioning.scaling import in_pixel_units
from phaseless.conditioning.subspace import on_support
from phaseless.data.alignment import phase_of
from phaseless.initializers.simple import starting_at
from phaseless.jobs.job import Job
from phaseless.likelihoods.fit import Fit
from phaseless.methods.linear import squared_norm
from phaseless.methods.loop import iterate
from phaseless.methods.proximal import Proximal
from phaseless.methods.rounds import movement
from phaseless.priors.knowledge import Knowledge
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.thresholds import LOST

_WEIGHTS = 0.3 * 0.6 ** np.arange(18)  # from one that leaves little but the mean, down to rounding
_STEPS = 20  # for each weight, which starts from the last one's fit
_HELD_OUT = 0.1
_GAIN, _PATIENCE = 0.995, 3  # so many weights in a row that leave this share of the misfit end it
_NEEDLESS = 0.02  # so low a held-out misfit may be exact data, which need no prior
_LEAST_GAP = 0.02  # of that misfit: the fit's own is taken to be at least so much lower
_UNEXPLAINED = 0.4  # of the amplitudes' variance: a prediction that leaves more is no evidence
_FEWEST_HELD = 5
_DIVERGED = 100  # times the norm of z, which no sound fit adds to it
_MOST_HELD = 28  # the weight was chosen on them, so more do not make a comparison any surer
_DRAWN, _FEW, _MOST_DRAWS = 256, 64, 4  # unknowns over all the draws of noise, which average it
_ROUGHER = 1.4  # the truth suits a prior less well than the estimate that the prior has made
_SOFT = 3  # times the held-out error, which does not see an instrument's soft directions


class _Path:
    """Fits of one system under the priors. Its z begins with x, in units that are all alike."""

    def __init__(self, job: Job, problem: Problem, z: Array) -> None:
        self.job, self.shape = job, job.operator.input_shape
        self.root = prod(self.shape) ** 0.5
        unit = float(np.sqrt(problem.unit[0] * problem.A.columns.mean_square)) / self.root
        priors = job.knowledge.regularisers
        self.priors = [(prior.weight, prior.proximal_map(self.shape, unit)) for prior in priors]
        self.pace = float(1 / squared_norm(problem, z)[0])

    def fit(self, problem: Problem, z: Array, weight: float, steps: int = _STEPS) -> Array:
        def shrink(z: Array) -> Array:
            x = z[0, 0, : problem.n] if problem.modes == 1 else z[0, 0] + 1j * z[0, 1]
            x = x.reshape(self.shape) * self.root
            for own, prox in self.priors:
                x = prox(x, max(weight, own or 0) * self.pace * problem.m)
            if self.job.knowledge.support is not None:
                x = x * self.job.knowledge.support
            if self.job.domain == "nonnegative":
                x = np.maximum(x, 0)
            x = x.ravel() / self.root
            z[0, :, : problem.n] = x if problem.modes == 1 else [x.real, x.imag]
            return z

        method = Proximal(shrink, self.pace, self.job.assumed.likelihood)
        end = iterate(method, problem, z, np.full(1, 1e-6), steps)["z"]
        if norms(end)[0] < _DIVERGED * (1 + norms(z)[0]):
            return end
        self.pace /= 4  # a model that is not linear has grown steeper than it was at the start
        return z

    def scatter(self, problem: Problem, z: Array, weight: float, noise: float) -> float:
        """Return the error that this weight leaves, were z the truth and its residuals noise."""
        problem = replace(problem, counters=problem.counters.aside())
        fitted, miss = np.sqrt(problem.power(z)), problem.miss(z)
        miss *= np.sqrt(noise / (problem.size(miss)[0] + TINY))  # between seen and held out
        errors = []
        for _ in range(1 + _DRAWN // problem.unknowns if problem.unknowns > _FEW else _MOST_DRAWS):
            y = np.maximum(fitted + miss * self.job.rng.choice([-1, 1], miss.shape), 0) ** 2
            other = self.fit(replace(problem, y=y), z, weight, 2 * _STEPS)
            errors.append(movement(problem, problem.to_x(z), problem.to_x(other)))
        return _ROUGHER * float(np.sqrt(np.mean(np.square(errors))))


def has_regularisers(candidate: Candidate) -> bool:
    return bool(candidate.job.knowledge.regularisers) and candidate.fitted is None


def regularise(candidate: Candidate, systems: Array) -> Candidate:
    """Fit under the weight that predicts best, and take the evidence from that prediction."""
    job, x = candidate.job, candidate.guess
    if x is not None and job.is_joint:
        problem: Problem = candidate.pose_jointly(x, in_pixels=True)
    else:
        core = job.prepared.core if x is None else job.operator
        problem = candidate.pose(in_pixel_units(core, even_rows=x is None))
    used = problem.masked(np.ones(problem.y.shape, np.float32))
    held = job.rng.permutation(problem.m) < _HELD_OUT * problem.m
    training, testing = (replace(problem, weight=used * flags) for flags in (~held, held))
    starts = [job.start(training, job.rng) if x is None else problem.to_z(x)]
    path = _Path(job, problem, starts[0])
    if x is None and not job.start_is_given:
        starts.append(np.ones(problem.shape) / path.root + 0.01 * problem.random(job.rng))
    if problem.is_linear and (candidate.hypothesis.real or not job.start_is_given):
        starts = [z * phase_of(z.sum()).conj() for z in starts]  # as priors expect a picture
    fits = (path.fit(training, z, _WEIGHTS[0]) for z in starts)
    z = min(fits, key=lambda z: testing.residual(z)[0])

    stated = [prior.weight for prior in job.knowledge.regularisers]
    lowest = min(filter(None, stated)) if all(stated) else 0
    best, chosen, missed, patience = z, _WEIGHTS[0], np.inf, 0
    for weight in (*_WEIGHTS[lowest < _WEIGHTS], *[lowest] * bool(lowest)):
        z = path.fit(training, z, weight)
        now = testing.residual(z)[0]
        patience = 0 if now < _GAIN * missed or lowest else patience + 1
        if now < missed or lowest:
            best, chosen, missed = z, weight, now
        if patience == _PATIENCE or candidate.cut_short:
            break
    fitted, z = training.residual(best)[0], path.fit(problem, best, chosen, 2 * _STEPS)
    if missed < _NEEDLESS and not lowest and (free := _without_priors(candidate, problem, z)):
        return free

    # A fit is about as far below the noise on its own measurements as above it on others.
    error = np.sqrt(problem.parts * missed * max(missed - fitted, _LEAST_GAP * missed))
    error = max(error / (norms(z)[0] + 1e-30), path.scatter(problem, z, chosen, missed))
    explains = missed**2 < _UNEXPLAINED * problem.spread[0] and testing.used[0] >= _FEWEST_HELD
    sound, sensed = bool(explains and error < LOST), None
    if candidate.moved is not None:
        error = min(np.hypot(error, 2 * candidate.moved), _SOFT * error)
        sensed = candidate.prepared.preconditioned(candidate.hypothesis.real, 1)
    freedom = np.minimum(testing.used, _MOST_HELD)
    fit = Fit.of_prediction(z, problem.residual(z), error, freedom, missed, problem.m)
    remarks = (f"The prior has a weight of {chosen:.2g}.",)
    changes = {"may_retry": False, "findings": {}, "remarks": remarks, "sensed": sensed}
    found = replace(candidate, fitted=(problem, fit), **changes)  # type: ignore[arg-type]
    return found.noting("unfounded", not sound, 2 * missed)


def _without_priors(candidate: Candidate, problem: Problem, z: Array) -> Candidate | None:
    """Return the plain fit from z, if that is exact."""
    job, support = candidate.job, candidate.job.knowledge.support
    model = problem.model_at(job.operator, z)
    prepared = on_support(job.prepared, support) if candidate.guess is None else None
    free = replace(candidate, job=replace(job, knowledge=Knowledge(support)))
    free = (
        replace(free, job=replace(free.job, prepared=prepared))
        if prepared
        else free.with_model(model)
    )
    x = problem.to_x(z)
    free = advance(free.afresh(starting_at(x), guess=x), Effort.DESCENT)
    return free if free.fit.exact.all() and free.accepted.all() else None
