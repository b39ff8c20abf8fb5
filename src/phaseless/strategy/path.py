"""Fits of one system under its priors, with the noise read again as they go."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import TINY, Array, norms
from phaseless.jobs.job import Job
from phaseless.likelihoods.deviance import Deviance, Poisson
from phaseless.likelihoods.least_squares import background_scale
from phaseless.likelihoods.noise_law import Estimate
from phaseless.likelihoods.residuals import Reading, read_residuals
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.linear import inner
from phaseless.methods.loop import iterate
from phaseless.methods.proximal import ADMM, Split
from phaseless.problems.linear import Problem

_PENALTY = 1.1  # times the one that message passing would take, at which the prior sees white noise
_LEAST_SLACK = 0.25  # with a weaker penalty, the steps swing
_LEAST_LEVERAGE = 0.05  # held-out data cannot show less, and it keeps dark entries' weights finite
_SETTLED, _MOST_STEPS = 0.03, 20  # a move of this share of the noise in x is the last
_ALIGNED, _MOMENTUM = 0.7, 0.9  # moves at such a cosine follow a soft direction, and are carried on
_CALLS = 5  # of an iterative proximal map in each step


@dataclass(frozen=True)
class Point:
    """A fit at some weight, and what its residuals say of the noise."""

    split: Split
    predicted: Array
    """The intensities, with the background."""
    noise: Reading
    weight: float = 0
    """Of the priors."""
    tie: float = 1
    """The penalty that holds the priors' x to the data's, as a share of the data's curvature."""
    is_weighted: bool = False
    """Its loss is the likelihood of that noise, and no longer that of the amplitudes."""
    fitted: float = 1
    missed: float = 1
    """The root mean square misfits of the training and of the held-out measurements."""

    @property
    def z(self) -> Array:
        return self.split.z

    @property
    def slack(self) -> float:
        """The share of its error that a measurement keeps when it is fitted: 1 − its leverage."""
        return float(np.clip(np.nan_to_num(self.fitted / (self.missed + TINY)), _LEAST_SLACK, 1))


class Path:
    """Takes steps on one system, whose z begins with x in units that are all alike."""

    def __init__(self, job: Job, problem: Problem, held: Array) -> None:
        self.job, self.problem, self.shape = job, problem, job.operator.input_shape
        used = problem.masked(np.ones(problem.y.shape, np.float32))
        self.training, self.testing = (replace(problem, weight=used * f) for f in (~held, held))
        self.root = prod(self.shape) ** 0.5
        unit = float(np.sqrt(problem.unit[0] * problem.A.columns.mean_square)) / self.root
        self.priors = [(p, p.proximal_map(self.shape, unit)) for p in job.knowledge.regularisers]
        # Counts have a variance equal to their mean, so the law of the noise is their likelihood.
        stated = job.assumed.likelihood
        self.own = None if stated is None or isinstance(stated, Poisson) else Deviance(stated)
        self.steps = 0

    def begin(self, z: Array) -> Point:
        z, none = z.astype(self.problem.dtype), np.zeros(self.problem.y.shape, bool)
        at = Estimate(z, np.zeros(1), none, unknowns=1)
        return self.scored(Point(Split.at(z, at.background), *self._read(at)))

    def scored(self, point: Point) -> Point:
        miss = self.misfit(point, point.predicted)
        fitted, missed = (float(part.size(miss)[0]) for part in (self.training, self.testing))
        return replace(point, fitted=fitted, missed=missed)

    def misfit(self, point: Point, predicted: Array) -> Array:
        """Return by how much some intensities miss y under the noise of a point, as amplitudes."""
        problem = self.problem
        if not point.is_weighted:
            miss = np.sqrt(np.maximum(predicted, 0)) - problem.amplitudes
            miss *= ~point.noise.fit.outlier
        else:
            miss = np.sqrt(point.noise.weight) * (predicted - problem.intensities)
        return miss if problem.censored is None else miss * ~(problem.censored & (miss > 0))

    def noise_in_x(self, point: Point) -> float:
        """Return the size of the noise that the priors are given, as a share of the size of x."""
        problem = self.problem
        return point.missed * (problem.parts * problem.unknowns / problem.m) ** 0.5

    def matched_weight(self, point: Point) -> float:
        """Return the weight at which the priors are told the true size of that noise."""
        return self.noise_in_x(point) * _PENALTY * point.slack / self.problem.parts

    def settle(self, problem: Problem, point: Point, most: int = _MOST_STEPS) -> Point:
        """Step on the training data or on all, until z stays or merely trembles."""
        earlier, carried = np.zeros_like(point.z), 0.0
        for turn in range(most):
            if problem.counters.budget.iterations_left <= 0:
                break
            last, ahead = point.split, carried * earlier
            split = self.step(
                problem, point, replace(last, z=last.z + ahead, free=last.free + ahead)
            )
            point, self.steps = self.moved_to(point, split), self.steps + 1
            point = self.scored(point) if problem is self.training else point
            move = point.z - last.z
            size = float(norms(move)[0])
            cosine = inner(move, earlier)[0] / (size * float(norms(earlier)[0]) + TINY)
            if cosine < 0 or (turn and not size > _SETTLED * self.noise_in_x(point)):
                break
            earlier, carried = move, _MOMENTUM * bool(cosine > _ALIGNED)
        return point

    def moved_to(self, point: Point, split: Split, leverage: float | None = None) -> Point:
        """Return a point at another z, at which a measurement has so much `leverage`."""
        leverage = max(1 - point.slack, _LEAST_LEVERAGE) if leverage is None else leverage
        noise, unknowns = point.noise, max(leverage * self.problem.used[0], 1)
        weights = noise.weight if point.is_weighted else None
        predicted, noise = self._read(
            Estimate(split.z, split.background, noise.fit.outlier, weights, unknowns)
        )
        return replace(point, split=split, predicted=predicted, noise=noise)

    def step(self, problem: Problem, point: Point, split: Split, own: bool = True) -> Split:
        """Take one step under a point's loss: with `own`, a likelihood that the user has stated."""
        share = float(problem.used[0] / self.problem.used[0])
        penalty = _PENALTY * point.tie * share * problem.m / problem.parts
        # The noise pulls as the root of the number of measurements, and the prior must match it.
        step = share**0.5 * problem.m / penalty

        def shrink(z: Array) -> Array:
            x = z[0, 0, : problem.n] if problem.modes == 1 else z[0, 0] + 1j * z[0, 1]
            x = x.reshape(self.shape) * self.root
            for prior, prox in self.priors:
                noise = step * max(point.weight, prior.weight or 0)
                x = [prox(x, noise) for _ in range(_CALLS**prior.is_iterative)][-1]
            if self.job.knowledge.support is not None:
                x = x * self.job.knowledge.support
            if self.job.domain == "nonnegative":
                x = np.maximum(x, 0)
            x = x.ravel() / self.root
            z[0, :, : problem.n] = x if problem.modes == 1 else [x.real, x.imag]
            return z

        method = ADMM(shrink, penalty, self._data_fit(problem, point, split, own), split)
        names = tuple(vars(split))
        end = iterate(method, problem, split.z, np.zeros(1), 1, names)
        return Split(*(end[name] for name in names))

    def _data_fit(self, problem: Problem, point: Point, split: Split, own: bool) -> LBFGS:
        noise, background, sweep, lever = point.noise, split.background, None, None
        weight = problem.masked(noise.weight if point.is_weighted else ~noise.fit.outlier)
        if not point.is_weighted:
            stage = likelihoods.amplitude(problem, weight)
        elif own and self.own is not None:
            stage, sweep = self.own.stage(problem, point.z, background), self.own.sweep
        else:
            stage = likelihoods.intensity(problem, weight, background)
        # Behind an instrument, a background would stand in for the contrast that the prior takes.
        shown = noise.fit.has_background[0] and not self.job.assumed.instrument
        if point.is_weighted and (shown or background.any()):
            lever = lambda part: background_scale(part, weight)  # noqa: E731
        return LBFGS(lambda _: stage, lever=lever, sweep=sweep)

    def _read(self, at: Estimate) -> tuple[Array, Reading]:
        problem, rows = self.problem, self.problem.A.rows
        power = problem.power(at.z)
        flat = problem.working(at.background * (1 if rows is None else rows**2))
        return power + flat, read_residuals(problem, at, power, self.job.assumed)
