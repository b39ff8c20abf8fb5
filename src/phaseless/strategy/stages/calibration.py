"""x and a model's parameters fitted together: from a first guess, or else from several starts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array, gaussian
from phaseless.conditioning.scaling import diagonally_scaled
from phaseless.data.alignment import relative_error
from phaseless.initializers.nonlinear import SHAPES, guess_of_shape
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.rounds import has_paid, movement, rounds
from phaseless.operators import Operator
from phaseless.problems.joint import JointProblem
from phaseless.strategy.candidate import Candidate
from phaseless.strategy.thresholds import NEAR, ROUGH, UNRELATED

_ROUNDS = 7
_RANGE = 30  # in the logarithm of a positive parameter: single precision holds no wider spread
_SINGLE = 1e-6  # the residual at which single precision ends
_MOST_STARTS = 16  # each shape of guess gets four, and one parameter a scan of eight steps each way
_STRIDE = 1.5  # in a parameter's own scale, about one of which descent can make up for
_FEW = 16  # numbers; longer parameters cannot be searched, and keep their first values
_EXPLAINED = 0.1  # of the amplitudes' variance: local minima leave more, and much alike
_ALIKE = 1.02  # of the least residual: so close a match is no chance
_SYMMETRIC = 3  # so many different x that fit alike show a symmetry of the model


class _End(NamedTuple):
    candidate: Candidate  # with the model and the x that were found
    residual: float
    is_good: bool


def follows_a_guess(candidate: Candidate) -> bool:
    job = candidate.job
    return job.is_joint and candidate.guess is not None and not job.assumed.instrument


def calibrate(candidate: Candidate, systems: Array) -> Candidate:
    """Fit x and the parameters together, and fix what they can trade."""
    candidate, residual, _ = _fitted(candidate)
    assert candidate.guess is not None
    model, x = candidate.fix_gauge(candidate.job.operator, candidate.guess, residual)
    return candidate.with_model(model, guess=x)


def _fitted(candidate: Candidate) -> _End:
    """Descend on the amplitudes in rounds, for each of which the scales are found anew."""
    earlier, x = np.inf, candidate.guess
    assert x is not None
    for steps in rounds(candidate.budget, _ROUNDS):
        problem, before = candidate.pose_jointly(x), x
        method, goal = LBFGS(memory=8, slack=1e-5), np.zeros(1)
        end = iterate(method, problem, problem.to_z(x), goal, steps, ("z", "rss"))
        x, model = problem.to_x(end["z"]), problem.model_at(candidate.job.operator, end["z"])
        residual = np.sqrt(end["rss"][0] / problem.used[0])
        if not (np.isfinite(residual) and _is_in_range(model)):
            return _End(candidate, np.inf, False)
        candidate = candidate.with_model(model, guess=x, moved=movement(problem, x, before))
        done = residual < max(candidate.job.assumed.tol / 10, _SINGLE) or candidate.cut_short
        if done or not has_paid(residual, earlier, jointly=True):
            break
        earlier = residual
    return _End(candidate, residual, residual**2 < _EXPLAINED * problem.spread[0])


def _is_in_range(model: Operator) -> bool:
    """Parameters that trade with x may run off, and would then pass for a fault in the user's A."""
    values = model.parameters
    spreads = [abs(np.log(values[name] / np.median(values[name]))) for name in model.positive]
    finite = all(np.isfinite(value).all() for value in values.values())
    return finite and all((spread < _RANGE).all() for spread in spreads)


def needs_a_start(candidate: Candidate) -> bool:
    return candidate.job.is_joint and candidate.guess is None


def with_start(candidate: Candidate, turn: int = 0) -> Candidate:
    """Return a candidate with the user's start, or else with the usual one for this turn."""
    job, real, model = candidate.job, candidate.hypothesis.real, candidate.job.operator
    if model.is_linear:
        scaled = diagonally_scaled(model, 1, real=real, scale_rows=False, scale_columns=True)
        problem = candidate.pose(scaled)
        return replace(candidate, guess=problem.to_x(job.start(problem, job.rng)))
    x = guess_of_shape(SHAPES[turn % len(SHAPES)], model, candidate.chunk, real, job.rng)
    if job.start_is_given:
        problem = candidate.pose_jointly(x)
        x = problem.to_x(job.start(problem, job.rng))
    return replace(candidate, guess=x)


def several_starts(candidate: Candidate, systems: Array) -> Candidate:
    """Descend from one start after another, until the best end has been reached twice."""
    first = with_start(candidate)
    ends = [_fitted(first)]
    if candidate.job.start_is_given or candidate.job.knowledge.regularisers:
        return replace(ends[0].candidate, moved=None)
    assert first.guess is not None
    scales = first.pose_jointly(first.guess)
    for turn in range(1, _MOST_STARTS):
        best = min(ends, key=lambda end: end.residual)
        # Once a start is good, the others ask whether it is the only one, and so begin near it.
        base = best.candidate if best.is_good else candidate
        moved = _with_other_parameters(base, scales, turn, near=best.is_good)
        shape = ends.index(best) if best.is_good and turn >= len(SHAPES) else turn
        ends.append(_fitted(with_start(moved, shape)))
        best, *others = sorted(ends, key=lambda end: end.residual)
        peers = [end for end in others if end.residual < max(_ALIKE * best.residual, ROUGH)]
        gaps = [_distance(end, best) for end in peers]
        is_exact = best.residual < ROUGH
        symmetric = best.is_good and len(peers) + 1 >= (2 if is_exact else _SYMMETRIC)
        if symmetric or min(gaps, default=UNRELATED) < NEAR or candidate.cut_short:
            break
    found = replace(best.candidate, moved=None)
    if best.is_good and max(gaps, default=0) > (100 * ROUGH if is_exact else NEAR):
        return found.noting("symmetric", error=max(gaps))
    return found.noting("lost", not is_exact and min(gaps, default=UNRELATED) > NEAR, NEAR)


def _distance(end: _End, other: _End) -> float:
    x, near = end.candidate.guess, other.candidate.guess
    assert x is not None and near is not None
    return float(relative_error(other.candidate.job.operator.nearest_twin(x, near), near.ravel()))


def _with_other_parameters(
    candidate: Candidate, problem: JointProblem, turn: int, near: bool
) -> Candidate:
    """Move the short parameters: a lone number outwards by steps, and several at random."""
    joint, model, rng = problem.joint, candidate.job.operator, candidate.job.rng
    short = {k: scale for k, scale in joint.scales.items() if scale.size <= _FEW}
    reach = _STRIDE / 5 if near else _STRIDE * ((turn + 1) // 2) * (-1) ** turn
    lone, moved = sum(scale.size for scale in short.values()) == 1, {}
    for name, scale in short.items():
        value = model.parameters[name]
        change = reach * np.sqrt(problem.unit[0]) * scale
        change = change * (1 if lone else gaussian(rng, scale.shape, float))
        moved[name] = value * np.exp(change) if name in model.positive else value + change
    return candidate.with_model(model.replace(**moved)) if moved else candidate
