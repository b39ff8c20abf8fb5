"""The search for the weight of a prior, in few calls of it."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.methods.proximal import Split
from phaseless.strategy.path import Path, Point

_LEAST, _MOST = 5e-5, 1  # from rounding to a weight that leaves little but the mean
_STRONG = 0.3  # a weight that flattens what an instrument barely senses
_GAIN, _PATIENCE, _MOST_STEPS = 0.98, 10, 200  # a step must leave at most this share of the misfit
_DARK = 0.4  # with this share of y at zero, its amplitudes say nothing of the brightness
_STRIDE = 1.4  # from one weight to the next
_UNMOVED = 0.06  # of the noise in x: a stride that matters moves x by more
_FINER_UNTIL, _STIFFER_UNTIL = 22, 25  # steps, so that a plain problem ends within 40 in all
_STIFFER, _STIFFER_STEPS = 2, 4  # times the penalty, and the steps that it gets to show a gain
_LAST_STEPS = 2  # where equations are ample
_SWEPT = 0.87, 0.95, 1.05, 1.15  # times the best weight: all are about as good


def annealed(path: Path, starts: list[Array], is_soft: bool) -> Point:
    """Go from the best of some starts to a fit of the likelihood, as the noise in x falls.

    With `is_soft`, the start may be far off along directions that the data barely sense.
    """
    points = [path.begin(z) for z in starts]
    if path.problem.mean(path.problem.y == 0)[0] > _DARK:
        points = [_weighted(path, point) for point in points]
    points = [_matched_step(path, _matched_step(path, point)) for point in points]
    point, weight = max(points, key=lambda point: _correlation(path, point)), _STRONG
    while is_soft and weight > 2 * max(path.matched_weight(point), _LEAST):
        point, weight = _settled_at(path, point, weight), weight / 2
    if not point.is_weighted:
        point = _weighted(path, _while_it_gains(path, point))
    return _while_it_gains(path, point)


def _weighted(path: Path, point: Point) -> Point:
    return path.scored(replace(point, is_weighted=True))


def _matched_step(path: Path, point: Point) -> Point:
    weight = float(np.clip(np.nan_to_num(path.matched_weight(point)), _LEAST, _MOST))
    return path.settle(path.training, replace(point, weight=weight, tie=point.slack), 1)


def _while_it_gains(path: Path, point: Point) -> Point:
    least, idle = point.missed, 0
    for _ in range(_MOST_STEPS):
        point = _matched_step(path, point)
        least, idle = (point.missed, 0) if point.missed < _GAIN * least else (least, idle + 1)
        if idle >= max(1, round(_PATIENCE * (1 - point.slack))):  # scarce data make slow steps
            break
    return point


def _correlation(path: Path, point: Point) -> float:
    """Unlike the misfit, this does not favour a start that merely mimics a background."""
    kept = path.testing.masked(~point.noise.fit.outlier) > 0
    if kept.sum() < 3:
        return -point.fitted
    pair = np.sqrt(np.maximum(point.predicted[kept], 0)), path.problem.amplitudes[kept]
    return float(np.nan_to_num(np.corrcoef(*pair)[0, 1], nan=-1))


def _settled_at(path: Path, point: Point, weight: float) -> Point:
    tie = (point.tie * point.slack) ** 0.5  # half way, lest the two chase each other
    return path.settle(path.training, replace(point, weight=weight, tie=tie))


def _misfits(path: Path, judge: Point, points: list[Point]) -> list[float]:
    """Return held-out mean squares under one point's noise, so that they can be compared."""
    return [float(path.testing.size(path.misfit(judge, p.predicted))[0]) ** 2 for p in points]


def at_best_weight(path: Path, point: Point, stated: float | None) -> Point:
    """Return the fit that predicts the held-out data best, or the one at a `stated` weight."""
    if stated is not None:
        while point.weight > _STRIDE * stated:
            point = _settled_at(path, point, point.weight / _STRIDE)
        return _settled_at(path, point, stated)

    first, gap = point.weight, 1.0
    fits = {0.0: _settled_at(path, point, first)}  # by their strides from the first weight
    best, lower = 0.0, -1.0
    while _is_heuristic(path) and first * _STRIDE**lower > _LEAST:
        fits[lower] = _settled_at(path, fits[best], first * _STRIDE**lower)
        if norms(fits[lower].z - fits[best].z)[0] > _UNMOVED * path.noise_in_x(point):
            break
        # Above some noise, a denoiser does all that it can. The search begins where that ends.
        full = replace(fits[lower], weight=first)
        fits, best, lower = {lower + k: full for k in (0, 0.5, 1)}, lower, lower - 2
    while True:
        misfits = dict(zip(fits, _misfits(path, fits[best], [*fits.values()]), strict=True))
        best = min(misfits, key=misfits.__getitem__)
        untried = [k for k in (best - gap, best + gap) if k not in fits]
        if within := [k for k in untried if _LEAST < first * _STRIDE**k < _MOST]:
            fits[within[0]] = _settled_at(path, fits[best], first * _STRIDE ** within[0])
        elif gap == 1 and _is_heuristic(path) and path.steps < _FINER_UNTIL:
            gap /= 2  # a denoiser may do well only in a narrow range
        else:
            break
    point = fits[best]
    if not untried:  # the vertex of the parabola through three
        low, middle, high = (misfits[best + k] for k in (-gap, 0, gap))
        shift = np.nan_to_num(gap * (low - high) / (2 * (low + high - 2 * middle) + TINY))
        point = replace(point, weight=point.weight * _STRIDE ** float(shift))
    if _is_heuristic(path) and point.weight > first / _STRIDE**0.75 and path.steps < _STIFFER_UNTIL:
        # A denoiser smooths only so much in one call. Shorter steps on the data get more from it.
        stiffer = replace(point, tie=_STIFFER * point.tie, weight=_STIFFER**0.25 * point.weight)
        points = [point, path.settle(path.training, stiffer, _STIFFER_STEPS)]
        point = points[int(np.argmin(_misfits(path, point, points)))]
    return point


def on_all_data(path: Path, point: Point) -> Point:
    """Take in the held-out data. A denoiser's results at some like weights are averaged."""
    if not _is_heuristic(path):
        return path.settle(path.problem, point)
    first, *others = (point.weight * factor for factor in _SWEPT)
    steps = round(_LAST_STEPS / point.slack**2)
    ends = [path.settle(path.problem, replace(point, weight=first), steps)]
    for weight in others:
        ends.append(path.settle(path.problem, replace(ends[-1], weight=weight), 1))
    mean = Split.at(np.mean([end.z for end in ends], axis=0), ends[-1].split.background)
    return path.moved_to(replace(ends[-1], weight=point.weight), mean)


def _is_heuristic(path: Path) -> bool:
    return all(prior.is_heuristic for prior, _ in path.priors)
