"""Rounds of L-BFGS on a microscope, for each of which the noise and the scales are found anew."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.data.alignment import relative_error
from phaseless.methods import LBFGS
from phaseless.methods.loop import iterate
from phaseless.microscopes.frames import Frames
from phaseless.microscopes.objective import Estimate, Objective, Variation, sweep
from phaseless.problems.counters import Budget, Counters

_CORNER, _KNEE = 0.4, 3  # of the noise: steps in x from which the prior is linear, and flattens
_OUTLYING = 2  # times the usual variance, from which a frame counts less
_DISTRUST = 2 / 3  # its exponent: at 1, a few bright frames no longer set the contrast of x
_MEMORY, _SLACK = 6, 1e-4  # steps that L-BFGS keeps; the share of the loss that is worth another
_LEVEL = 0.05  # turns across the frame, which the eye does not see
_STEPS, _MOST_STEPS = 12, 60  # of the first round and of the last
_NO_GAIN = 0.995  # of the misfit: an x that still moves then only drifts
EXACT = 2e-4  # of the brightest frame's root: no camera is so quiet, so the data are exact


@dataclass
class Descent:
    data: Frames
    counters: Counters
    watch: Callable[[Estimate], object]
    """Is told of each step, and counts it."""
    free: frozenset[str] = frozenset()
    strength: float = 1
    """The weight of the prior, for each unit of the noise."""
    _last: dict[Any, Any] = field(default_factory=dict)  # what the last round did, by its settings

    @property
    def stopped(self) -> bool:
        return self.counters.budget.iterations_left <= 0

    def judged(self, at: Estimate) -> Estimate:
        self.counters.passes += 1
        return at._replace(losses=sweep(at, self.data, ())[0])

    def variances(self, at: Estimate) -> Array:
        """Return the mean square misfit in the fit and in the test."""
        counts = self.data.counts @ at.model.in_use
        both = at.losses @ at.trust / np.maximum(counts, 1)
        return both if counts[1] else both[[0, 0]]

    def noise(self, at: Estimate) -> float:
        """Return the noise of the median frame.

        A fit's own misfit is below it by about as much as the test's is above it.
        """
        seen, unseen = at.losses / np.maximum(self.data.counts, 1)
        unseen = np.where(self.data.counts[1] > 0, unseen, seen)
        return float(np.median((seen * unseen)[at.model.in_use]) ** 0.25)

    def prior(self, at: Estimate, noise: float) -> Variation:
        coarser = at.model.padded[0] / at.model.grid_shape[0]
        step = noise * coarser + 1e-9
        return Variation(self.strength * noise, _CORNER * step, _KNEE * step)

    def trusting(self, at: Estimate) -> Estimate:
        """Let the frames that fit far worse than most count less."""
        variances = at.losses.sum(axis=0) / np.maximum(self.data.counts.sum(axis=0), 1)
        usual = _OUTLYING * np.median(variances[at.model.in_use]) + 1e-20
        return at._replace(
            trust=at.model.trust() * (usual / np.maximum(variances, usual)) ** _DISTRUST
        )

    def levelled(self, at: Estimate) -> Estimate:
        """Hand a phase ramp in x over to the calibration, if that is free to take it."""
        if at.model.tilts not in self.free or abs(turns := at.model.ramp_of(at.x)).max() < _LEVEL:
            return at
        model, x = at.model.levelled(at.x, turns)
        return at._replace(model=model, x=x)

    def settled(self, at: Estimate, share: float, rest: float = np.inf) -> Estimate:
        """Take rounds until one leaves more than a `share` of the misfit, and x is at `rest`.

        It is once it moves by less than so much of its contrast.
        """
        for steps in range(_STEPS, _MOST_STEPS, _STEPS // 3):
            left, moved = self._last.get((self.free, self.strength), (0, 0))
            is_done = left > _NO_GAIN or (left > share and moved < rest)
            if self.stopped or is_done or self.noise(at) < EXACT:
                break
            earlier = self.trusting(self.levelled(at))
            at = self.round(earlier, steps)
            old, new = (at.model.crop(estimate.x) for estimate in (earlier, at))
            moved = relative_error(old, new) * np.sqrt(abs2(new).mean() / (new.var() + 1e-30))
            left = (self.noise(at) / self.noise(earlier)) ** 2
            self._last = {(self.free, self.strength): (left, moved)}
        return at

    def round(
        self, at: Estimate, steps: int, noise: float | None = None, free: Any = None
    ) -> Estimate:
        if self.stopped:
            return self.judged(at)
        prior = self.prior(at, self.noise(at) if noise is None else noise)
        objective = Objective(at, self.data, self.free if free is None else free, prior)

        def loss(problem: Any, z: Array, stage: Any) -> tuple[Array, Array]:
            self.counters.passes += 1
            value, gradient = objective(z[0, 0])
            return gradient[None, None], np.array([[value]])

        def stepped(*_: Any) -> None:
            self.watch(objective.best[1])
            budget.iterations_left = self.counters.budget.iterations_left

        budget, start = Budget(watch=stepped), np.zeros((1, 1, objective.cuts[-1]), np.float32)
        problem: Any = _Vector(Counters(np.zeros(1, int), budget))
        iterate(LBFGS(_no_loss, _MEMORY, _SLACK, sweep=loss), problem, start, np.zeros(1), steps)
        return objective.best[1]


@dataclass
class _Vector:
    """What L-BFGS asks of a problem, for one real vector in which the loss has unit curvature."""

    counters: Counters
    dtype = np.dtype(np.float32)
    parts = modes = m = unknowns = 1
    used = np.ones(1)

    def placed(self, z: Array) -> Array:
        return z


def _no_loss(problem: Any) -> Any:
    """The objective has its own."""
