"""For an ill-conditioned model: its own first guess, and descent in rounds."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.conditioning import Prepared
from phaseless.conditioning.scaling import in_pixel_units
from phaseless.conditioning.subspace import on_support
from phaseless.data.measurements import Chunk
from phaseless.likelihoods.noise_law import Estimate as AtFit
from phaseless.likelihoods.residuals import read_residuals
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import reflected, settle
from phaseless.operators import Operator
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate

_AS_GOOD = 1.1  # of the least misfit: the model lists its guesses in the order of their merit
_PART_PASSES, _MOST_PART_STEPS = 12, 150  # on some of the frames, to set the phase for the others
_REFLECTIONS = 20, 40  # which untwist the rim of a scan; the second lot only where it fits closely
_CLOSE_FIT = 0.02
_WINDOW, _AT_REST = 20, 0.995  # passes of a named engine, and the share of the loss that they leave
_MANY, _POISSON = 5, 1.3  # counts, from which noise is Gaussian; a variance that is still theirs
# The closer the fit, the fainter the light in which x can be moved without doing harm. So at each
# of these residuals, the damping of faint entries falls by a factor.
_UNDAMP_AT, _UNDAMPING = (3e-4, 1e-5), 100


def is_ill_conditioned(candidate: Candidate) -> bool:
    model = candidate.job.operator
    return model.ill_conditioned and model.is_linear and not candidate.job.assumed.instrument


def needs_a_guess(candidate: Candidate) -> bool:
    return is_ill_conditioned(candidate) and candidate.guess is None


def frames_of(candidate: Candidate) -> tuple[Array, Array]:
    """Return one system's y, and flags of the entries in use, both in the shape of the output."""
    chunk, shape = candidate.chunk, candidate.job.operator.output_shape
    used = np.ones(shape, bool) if chunk.used is None else chunk.used.reshape(shape)
    return chunk.y.reshape(shape), used


def with_guessed_model(candidate: Candidate) -> Candidate:
    """Leave out the frames that are not in use, and guess the parameters that were not given."""
    (y, used), model = frames_of(candidate), candidate.job.operator
    return candidate.with_model((model.restricted(used) or model).guessed(y, used))


def first_guess(candidate: Candidate, systems: Array) -> Candidate:
    """Take the model's best guess of x, and fit it to more and more of the frames."""
    blind, candidate = candidate.job.operator.missing, with_guessed_model(candidate)
    job, model = candidate.job, candidate.job.operator

    def pose(part: Operator) -> Problem:
        return candidate.pose(Prepared(part).preconditioned(candidate.hypothesis.real, 1))

    problem = pose(model)
    if job.start_is_given:
        return replace(candidate, guess=problem.to_x(job.start(problem, job.rng)))
    guesses = [_scaled(problem, x) for x in model.starts(*frames_of(candidate), job.refine)]
    good = _AS_GOOD * min(misfit for misfit, _ in guesses) + 1e-6
    x = problem.to_x(next((z for misfit, z in guesses if misfit <= good), guesses[0][1]))
    for part, share in model.partial_models():
        x = _improved(pose(part), x, round(min(_PART_PASSES / share, _MOST_PART_STEPS)))
    if model.has_a_rim and not blind:
        z = reflected(problem, problem.to_z(x), _REFLECTIONS[0])
        if problem.residual(z)[0] < _CLOSE_FIT:
            z = reflected(problem, z, _REFLECTIONS[1])
        x = problem.to_x(z)
    return replace(candidate, guess=x)


def descend_in_rounds(candidate: Candidate, systems: Array) -> Candidate:
    """Fit x alone, in ever longer rounds while they pay, and note how far the last one moved it."""
    job, x, model = candidate.job, candidate.guess, candidate.job.operator
    for limit in (*_UNDAMP_AT * model.has_a_rim, 0):
        job = replace(job, prepared=on_support(Prepared(model), job.knowledge.support))
        problem = replace(candidate, job=job).pose()
        x = problem.to_x(job.start(problem, job.rng)) if x is None else x
        x, moved, settled = settle(model, problem, x, job.assumed.tol, until=limit)
        if settled or not limit:
            break
        model = model.replace()
        model.damping /= _UNDAMPING
    assert x is not None
    return after_rounds(replace(candidate, job=job), x, max(moved, candidate.moved or 0), settled)


def after_rounds(candidate: Candidate, x: Array, moved: float, settled: bool) -> Candidate:
    """Hand x on. Outliers are then left out only if asked for, since misfit would pass for them."""
    assumed = candidate.job.assumed
    noise = replace(assumed.noise, outliers=bool(assumed.noise.outliers))
    job = replace(candidate.job, assumed=replace(assumed, noise=noise, instrument=True))
    return replace(candidate, job=job, guess=x, moved=moved, settled=settled)


def _scaled(problem: Problem, x: Array) -> tuple[float, Array]:
    """Return how far the amplitudes of a guess are from y's, and its z, both at the best scale."""
    z = problem.to_z(x.reshape(1, -1))
    z /= norms(z) + TINY
    power = problem.power(z)
    size = np.sqrt(problem.mean(power) + TINY)
    return 1 - float((problem.mean(np.sqrt(power * np.maximum(problem.y, 0))) / size)[0]), z / size


def _improved(problem: Problem, x: Array, steps: int) -> Array:
    """Take a few steps on what these frames see. The rest of x stays."""
    z = problem.to_z(x)
    end = iterate(LBFGS(memory=10, slack=1e-5), problem, z, np.zeros(1), steps)
    return x + problem.to_x(end["z"] - z)


def is_at_rest(losses: list[float]) -> bool:
    """Tell from the loss of each pass so far whether a named engine has stopped gaining."""
    return bool(min(losses[-_WINDOW:]) > _AT_REST * min(losses[:-_WINDOW], default=np.inf))


def less(chunk: Chunk, background: Array) -> Chunk:
    """Take a background off y, as if it had been known."""
    y = chunk.y - background * (1 if chunk.used is None else chunk.used)
    pedestal = background + (0 if chunk.pedestal is None else chunk.pedestal)
    return replace(chunk, y=y, pedestal=pedestal)


def as_fitted(
    candidate: Candidate, x: Array, count: float, predicted: Array | None = None
) -> Candidate:
    """Read the noise from the residuals of x, and leave x as it is."""
    job = candidate.job
    alone = replace(candidate, job=replace(job, refine=()))
    # Pixels keep what a prior has found beyond the frequencies that the frames pass.
    pixels = None if predicted is None else in_pixel_units(job.operator, even_rows=False)
    problem = alone.pose(pixels) if job.operator.is_linear else alone.pose_jointly(x)
    at = AtFit(z := problem.to_z(x), np.zeros(1), np.zeros(problem.y.shape, bool))
    rows = 1 if problem.A.rows is None else problem.A.rows**2
    power = problem.power(z) if predicted is None else predicted * (rows / problem.unit)
    fit = read_residuals(problem, at, power, job.assumed).fit
    mean = power + (0 if problem.pedestal is None else problem.pedestal)
    bright = problem.masked(mean > _MANY * count / problem.unit) > 0
    if count and bright.any():  # a law that is fitted to all pixels is biased by the dark ones
        gain = np.mean((problem.y - power)[bright] ** 2 / mean[bright])
        if gain < _POISSON * count / problem.unit[0]:
            fit = replace(fit, variance=np.array([[0, count / problem.unit[0], 0]]))
    fit = replace(fit, finished=np.array([not candidate.cut_short]))
    return replace(candidate, fitted=(problem, fit), may_retry=False)
