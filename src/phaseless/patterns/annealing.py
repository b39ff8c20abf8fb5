"""From a rough object to the likeliest one, under a total variation whose weight falls.

Reflections leave the phases of the faint, fine fringes in one of countless local minima. A strong
prior of even density and sharp edges wipes those out, and they grow back in step with the outline.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, flat_real
from phaseless.methods import LBFGS
from phaseless.patterns.pattern import Estimate, Pattern, around
from phaseless.patterns.shrink_wrap import outline, smoothed, typical

_STEPS = 10  # between two updates of the prior's weights
# The last weight of the total variation, against the typical |x|: so many times the relative noise
# in one entry of x, and so many times the square of the misfit that is no noise.
_BY_NOISE, _BY_MISFIT = 0.15, 2
_MOST_COOLING = 1e-3  # in one annealing; a quicker fall would freeze the stripes in
_EMPTINESS = 0.15  # the weight of log |x|², which clears the space around x, against that weight
_ROUNDED, _EMPTY = 3e-4, 1e-7  # of the typical |x|²: they round off the two penalties at zero
_TWIST_BLUR = 0.55  # pixels, over which the step in phase is averaged
_FAINT, _MARGIN = 0.03, 2  # of the typical |x|, and pixels beyond that: there x is fitted
_LEAST_VARIANCE = 1e-3  # a blur of a thirtieth of a pixel, which is not worth its cost


def anneal(
    pattern: Pattern,
    at: Estimate,
    allowed: Array | None,
    weight: Array,
    free: Collection[str],
    heat: float,
    rounds: int,
) -> Estimate:
    """Fit x, and the "blur" and "background" if they are `free`, to the pixels that have a weight.

    `heat` is the first weight of the total variation, against the typical |x|.
    """
    first = heat
    for left in reversed(range(rounds)):
        mean = pattern.predicted(at)
        dispersion, shared = pattern.misfit(mean)
        last = _BY_NOISE * dispersion**0.5 / typical(abs(at.x)) + _BY_MISFIT * shared**2
        last = min(max(last, first * _MOST_COOLING), heat)
        if left < rounds - 1:
            heat *= (last / heat) ** (1 / (left + 1))
        at = _Round(pattern, at, mean, allowed, weight, free, heat).descended()
    return at


@dataclass
class _Prior:
    """The quadratic that bounds both penalties at an x (iteratively reweighted least squares)."""

    voids: Array
    edges: Array
    twists: list[Array]
    """The local step in phase along each axis. It is strain, or a tilt, and so costs nothing."""

    @staticmethod
    def at(x: Array, heat: float) -> "_Prior":
        level = typical(abs(x)) ** 2
        ahead = [np.roll(x, -1, axis) for axis in range(x.ndim)]
        twists = [np.exp(1j * np.angle(smoothed(next_ * x.conj(), _TWIST_BLUR))) for next_ in ahead]
        steps = sum(abs2(a - twist * x) for a, twist in zip(ahead, twists, strict=True)) / x.ndim
        voids = _EMPTINESS * heat / (smoothed(abs2(x), 0.5) / level + _EMPTY)
        return _Prior(voids, heat / np.sqrt(steps / level + _ROUNDED), twists)

    @property
    def curvature(self) -> Array:
        return self.voids + 2 * len(self.twists) * self.edges

    def pull(self, x: Array) -> Array:
        """Return half the gradient. Its product with x is the penalty."""
        pull = self.voids * x
        for axis, twist in enumerate(self.twists):
            step = self.edges * (np.roll(x, -1, axis) - twist * x)
            pull += np.roll(step, 1, axis) - twist.conj() * step
        return pull


class _Round:
    """The loss as `LBFGS` takes it: of one real vector, whose entries have a curvature of 1."""

    modes, parts, used, dtype = 1, 1, np.ones(1), np.dtype(np.float32)

    def __init__(
        self,
        pattern: Pattern,
        at: Estimate,
        mean: Array,
        allowed: Array | None,
        weight: Array,
        free: Collection[str],
        heat: float,
    ) -> None:
        self.pattern, self.start, self.weight = pattern, at, weight
        self.window = around(outline(at.x, _FAINT), _MARGIN)
        self.prior = _Prior.at(x := at.x[self.window], heat)
        self.scale = (2 * (float(weight.mean()) + self.prior.curvature)) ** -0.5
        self.first = flat_real((x / self.scale)[None])[0]
        if allowed is not None:
            self.scale *= allowed[self.window]

        # The variances, and then the background. One that is 0 is freed only if it would rise.
        self.values, self.levers = np.append(at.variance, at.background), np.zeros(x.ndim + 1)
        slope = pattern.deviance(mean, weight)[1]
        for k, name in enumerate(["blur"] * x.ndim + ["background"]):
            if name in free:
                change = _diffusion(mean, k) if name == "blur" else np.ones_like(mean)
                curvature = float(np.vdot(change * weight, change / mean))
                rise = -float(np.vdot(slope, change)) / (curvature or np.inf)
                if curvature and (self.values[k] or rise > _LEAST_VARIANCE * (name == "blur")):
                    self.levers[k] = curvature**-0.5

    def _estimate(self, z: Array) -> Estimate:
        """Return the estimate within the window."""
        count, point = len(self.values), z.ravel()
        x = point[:-count].view(np.complex64).reshape(self.scale.shape) * self.scale
        values = np.maximum(self.values + self.levers * point[-count:], 0)
        return Estimate(x, values[:-1], float(values[-1]))

    def sweep(self, z: Array, stage: None) -> tuple[Array, Array]:
        pattern, at = self.pattern, self._estimate(z)
        mean, pullback = pattern.linearize(at, blurs=bool(self.levers[:-1].any()))
        loss, slope = pattern.deviance(mean, self.weight)
        (gradient, widening), pull = pullback(slope), self.prior.pull(at.x)
        gradient = pattern.in_domain(self.scale * (gradient + 2 * pull))
        loss += float(np.sum((at.x.conj() * pull).real, dtype=float))
        others = self.levers * np.append(widening, slope.sum())
        others *= self.values + self.levers * z.ravel()[-len(others) :] >= 0
        return np.append(flat_real(gradient[None]), others.astype("f4"))[None, None], np.array(
            [[loss]]
        )

    def descended(self) -> Estimate:
        problem: Any = self
        method = LBFGS(lambda _: None, memory=_STEPS)  # type: ignore[arg-type, return-value]
        point = np.append(self.first, np.zeros(len(self.values), np.float32))
        state = method.init(problem, point[None, None])
        self.pattern.counters.passes += 1
        for step in range(_STEPS):
            state = method.step(problem, state, step)
            at, x = self._estimate(state.z), np.zeros_like(self.start.x)
            x[self.window] = at.x
            self.pattern.took_a_pass(at := at._replace(x=x), state.rss[0] / (2 * self.pattern.m))
        return at


def _diffusion(mean: Array, axis: int) -> Array:
    """Return about how fast a pattern changes with the variance of its blur along an axis."""
    return (np.roll(mean, 1, axis) + np.roll(mean, -1, axis)) / 2 - mean
