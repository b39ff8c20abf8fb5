"""A prior with a proximal map, at the weight that predicts held-out measurements best."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.conditioning.scaling import in_pixel_units
from phaseless.conditioning.subspace import on_support
from phaseless.data.alignment import phase_of
from phaseless.data.counts import count_size
from phaseless.data.measurements import Chunk
from phaseless.initializers.simple import starting_at
from phaseless.likelihoods.fit import Fit
from phaseless.methods.proximal import Split
from phaseless.methods.rounds import movement
from phaseless.priors.knowledge import Knowledge
from phaseless.problems.linear import Problem
from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import advance
from phaseless.strategy.path import Path, Point
from phaseless.strategy.prior_weight import annealed, at_best_weight, on_all_data
from phaseless.strategy.thresholds import LOST

_HELD_OUT, _AMPLE = (0.1, 0.2), 1.5  # shares; the larger from so many equations for each unknown
_NEEDLESS = 0.02  # so low a held-out misfit may be exact data, which need no prior
_UNEXPLAINED = 0.4  # of the variance of y: a prediction that leaves more is no evidence
_FEWEST_HELD = 5
_MANY_HELD, _DOUBT = 200, 3  # measurements, and standard errors, to tell a signal from its noise
_MOST_HELD = 28  # the weight was chosen on them, so more do not make a comparison any surer
_DRAWN, _FEW, _MOST_DRAWS = 256, 64, 4  # unknowns over all the draws of noise, which average it
_DRAW_STEPS = 3  # where equations are ample
# The two estimates of the error, scaled to the errors of simulated solves.
_BY_LEVERAGE, _BY_DRAWS = 0.9, 1.25
_SOFT = 3  # times the held-out error, which does not see an instrument's soft directions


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
    share = _HELD_OUT[bool(problem.used[0] >= _AMPLE * problem.unknowns)]
    path = Path(job, problem, job.rng.permutation(problem.m) < share * problem.m)
    starts = [job.start(path.training, job.rng) if x is None else problem.to_z(x)]
    if x is None and not job.start_is_given:
        starts.append(np.ones(problem.shape) / path.root + 0.01 * problem.random(job.rng))
    if problem.is_linear and (candidate.hypothesis.real or not job.start_is_given):
        starts = [z * phase_of(z.sum()).conj() for z in starts]  # as priors expect a picture

    stated = [prior.weight for prior in job.knowledge.regularisers]
    lowest = min(filter(None, stated)) if all(stated) else None
    first = annealed(path, starts, is_soft=x is not None and not job.operator.rugged)
    tested = at_best_weight(path, first, lowest)
    end, missed = on_all_data(path, tested), tested.missed
    if missed < _NEEDLESS and not lowest and (free := _without_priors(candidate, problem, end.z)):
        return free

    leverage = _leverage(path, tested, end)
    error = missed * np.sqrt(problem.parts * leverage) / (norms(end.z)[0] + TINY)
    error = max(_BY_LEVERAGE * error, _BY_DRAWS * _scatter(path, end))
    sound = error < LOST and not candidate.cut_short and _predicts(path, tested, candidate.chunk)
    sensed = None
    if candidate.moved is not None:
        error = min(np.hypot(error, 2 * candidate.moved), _SOFT * error)
        sensed = candidate.prepared.preconditioned(candidate.hypothesis.real, 1)
    noise = path.moved_to(end, end.split, leverage).noise.fit
    freedom = np.minimum(path.testing.used, _MOST_HELD)
    fit = replace(
        Fit.of_prediction(end.z, noise.residual, error, freedom, missed, problem.m),
        variance=noise.variance,
        floor=noise.floor,
        background=end.split.background,
        outlier=noise.outlier & (path.own is None),
    )
    remarks = (f"The prior has a weight of {tested.weight:.2g}.",)
    changes = {"may_retry": False, "findings": {}, "remarks": remarks, "sensed": sensed}
    found = replace(candidate, fitted=(problem, fit), **changes)  # type: ignore[arg-type]
    return found.noting("unfounded", not sound, 2 * missed)


def _leverage(path: Path, tested: Point, end: Point) -> float:
    """Return the share of their misfit that the held-out measurements lost by being fitted."""
    kept = ~tested.noise.fit.outlier
    before, after = (path.misfit(end, point.predicted) * kept for point in (tested, end))
    lost = path.testing.mean(before * (before - after)) / (path.testing.mean(before**2) + TINY)
    return float(np.clip(np.nan_to_num(lost[0]), 0, 1))


def _scatter(path: Path, end: Point) -> float:
    """Return the error that the weight leaves, were the fit the truth and its residuals noise."""
    problem, errors = path.problem, []
    gap = (problem.y - end.predicted) / end.slack**0.5
    for _ in range(1 + _DRAWN // problem.unknowns if problem.unknowns > _FEW else _MOST_DRAWS):
        y = end.predicted + gap * path.job.rng.choice([-1, 1], gap.shape)
        y = y if problem.censored is None else np.where(problem.censored, problem.y, y)
        other = replace(problem, y=y, counters=problem.counters.aside())
        split = Split.at(end.z, end.split.background)
        for _ in range(round(_DRAW_STEPS / end.slack)):
            split = path.step(other, end, split, own=False)
        errors.append(movement(problem, problem.to_x(end.z), problem.to_x(split.z)))
    return float(np.sqrt(np.mean(np.square(errors))))


def _predicts(path: Path, tested: Point, chunk: Chunk) -> bool:
    """Tell whether a fit predicts most of what varies in the held-out y, but for its noise."""
    testing, sound = path.testing, ~tested.noise.fit.outlier
    kept = testing.masked(sound) > 0
    if kept.sum() < _FEWEST_HELD:
        return False
    if tested.missed**2 < _UNEXPLAINED * testing.amplitudes[path.problem.masked(sound) > 0].var():
        return True
    # In dim light or above a background, most of that variance is noise of a known size.
    stated, rows = path.job.assumed.noise, testing.A.rows
    light = chunk.y + (0 if chunk.pedestal is None else chunk.pedestal)
    noise = (stated.gain or count_size(light)) * light + (stated.read_noise or 0) ** 2
    predicted = tested.predicted * testing.unit / (1 if rows is None else rows**2)
    y, missed = chunk.y[kept], (chunk.y - predicted)[kept] ** 2
    gained, left = (y - y.mean()) ** 2 - missed, np.mean(missed - noise[kept])
    is_clear = len(y) >= _MANY_HELD and gained.mean() > _DOUBT * gained.std() / len(y) ** 0.5
    return bool(is_clear and left < _UNEXPLAINED * (left + gained.mean()))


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
