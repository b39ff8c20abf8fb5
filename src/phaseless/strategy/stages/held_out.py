"""An instrument's fit is judged by frames that it is made to forget."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, power_of
from phaseless.data.counts import count_size
from phaseless.diagnostics.baseline import blank_frames, contrast, unexplained_share, white_share
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import CLOSE, movement
from phaseless.problems.linear import Problem
from phaseless.scans.problem import HELD_EVERY
from phaseless.strategy.candidate import Candidate

_STEPS = 15  # after which little is left of what those frames alone had put into x
_INTO_X = 0.8  # of the root of the unexplained share: the error against the contrast, as simulated
_NO_BETTER = 0.5  # of the variation about a blank: ruined fits leave more, and good ones a tenth
_FAINTEST = 1e-3  # of the mean of y, or one count: darker pixels are not weighted up any further


def has_frames(candidate: Candidate) -> Array | bool:
    """A closer fit has a true model behind it, and is judged by how its descent ended."""
    model, fit = candidate.job.operator, candidate.fit
    framed = model.ill_conditioned and len(model.output_shape) > 1
    framed = framed and not (candidate.cut_short or candidate.judged)
    return framed and (fit.residual > CLOSE) & (fit.freedom > 0)


def hold_out(candidate: Candidate, systems: Array) -> Candidate:
    """Fit on without some frames. Predict those, and take the error from how far x moves."""
    fit, count = candidate.fit, candidate.job.operator.output_shape[0]
    problem = replace(candidate.problem, counters=candidate.problem.counters.aside())
    problem = problem.without(fit.background, fit.outlier)
    used = problem.masked(np.ones(problem.y.shape, np.float32)).reshape(count, -1)
    if problem.censored is not None:
        used *= ~problem.censored.reshape(used.shape)
    if len(frames := candidate.job.rng.permutation(np.flatnonzero(used.any(axis=1)))) < 2:
        return candidate
    if candidate.held_out is None:
        held = np.isin(np.arange(count), frames[::HELD_EVERY])
        training = replace(problem, weight=(used * ~held[:, None]).reshape(1, -1))
        z = iterate(LBFGS(memory=10, slack=1e-6), training, fit.z, np.zeros(1), _STEPS)["z"]
        other, power = problem.to_x(z), problem.power(z)
    else:
        held, other, model = candidate.held_out
        power = power_of(model.apply(other.astype(np.complex64))[None]) / problem.unit
        power *= 1 if problem.A.rows is None else problem.A.rows**2

    unexplained, x = _unexplained(candidate, problem, power, used, held), problem.to_x(fit.z)
    error = error_from_misfit(unexplained, contrast(x, problem.A.seen, candidate.shape))
    if fit.validated.all():  # under a prior, which these steps have left out
        error = np.maximum(error, candidate.own_error)
    else:  # the jackknife
        moved = movement(problem, other, x)
        error = np.maximum(error, moved * np.sqrt(len(frames) / held.sum() - 1))
    error /= problem.magnification(fit.z)
    candidate = candidate.with_fit(replace(fit, error=error, validated=systems))
    return with_prediction(candidate, unexplained, "frames")


def with_prediction(candidate: Candidate, unexplained: float, parts: str) -> Candidate:
    """Note how well some held-out parts of the data were predicted."""
    if unexplained > _NO_BETTER:
        return candidate.noting("unpredicted")
    remark = f"It predicts {1 - unexplained:.1%} of the signal in held-out {parts}."
    candidate = replace(candidate, remarks=(*candidate.remarks, remark))
    return candidate.noting("imperfect", unexplained > _NO_BETTER / 5)


def error_from_misfit(unexplained: float, blank: Array) -> Array:
    """Return the error that a wrong model puts into a picture, given that of a `blank` one."""
    return _INTO_X * np.sqrt(unexplained) * blank


def _unexplained(
    candidate: Candidate, problem: Problem, power: Array, used: Array, held: Array
) -> float:
    """Return the share of the frames' variation that is missed, beyond their noise."""
    fit, rows = candidate.fit, 1 if problem.A.rows is None else problem.A.rows**2
    y, fitted, predicted = (
        (values / rows).reshape(used.shape) for values in (problem.y, problem.power(fit.z), power)
    )
    constant, linear, quadratic = np.nan_to_num(fit.variance[0], posinf=0)
    law = constant + linear * fitted
    scores = used * (y - fitted) / np.sqrt(law + quadratic * fitted**2 + TINY)
    white = white_share(scores.reshape(candidate.job.operator.output_shape))
    known = 0 if problem.pedestal is None else problem.pedestal.reshape(y.shape)
    count = count_size((y + fit.background[0] + known)[used > 0])
    shot = count * (y + fit.background[0] + known)
    blank = blank_frames(y, used)
    weight, frames = (
        used / (blank + max(_FAINTEST * blank.mean(), count) + TINY),
        used.any(axis=1).sum(),
    )
    seen, unseen = (
        min(
            unexplained_share(y[k], guess[k], blank[k], weight[k], v[k], frames)
            for v in (shot, white * law)
        )
        for guess, k in ((fitted, slice(None)), (predicted, held))
    )
    # Among few frames, even a true model predicts one poorly.
    return max(seen, (seen * unseen) ** 0.5)
