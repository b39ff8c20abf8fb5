"""Passes over a scan's frames, with momentum, until they gain no more."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.operators.probing import well_lit
from phaseless.runtime import memory
from phaseless.scans.reflections import reflections
from phaseless.scans.smoothing import Smoothing
from phaseless.scans.steps import Estimate, Frames, ahead, sweep, with_even_rim

_EARLY, _TRIAL = 3, 6  # passes: before x is fit to judge positions; and to try a parameter
_SOFT, _STRAIGHT = 80, 1e-4  # passes for the scan's stretch to settle; and a change that is none
_RISE, _UNSTABLE = 1.05, 1.5  # of the loss: the momentum has overshot; the steps are too long
_CAUTION = 0.7  # which then shortens them
PACE, _MOMENTUM = 0.7, 0.85
_MOST_PASSES, _PATIENCE = 80, 4
_ROUGHLY, _PROGRESS = 0.9, 0.993  # of the loss: when so many passes leave that, a descent ends
_PATCHY, _TRUE_MODEL = 1.7, 0.05  # times the median loss; a residual beyond which that is misfit
_SHAKES, _REFLECTIONS, _BYTES_A_FIELD = 2, 25, 64
_AT_REST = 0.03  # radians of coarse phase in those passes, for each unit of the residual
EXACT = 4e-3  # so small a residual may be only the slow end of a descent, and frees nothing


@dataclass
class Descent:
    data: Frames
    rng: np.random.Generator
    watch: Callable[[Estimate], bool]
    """Is told of each pass. It returns False to end the descent."""
    free: set[str]
    smoothing: Smoothing | None = None
    weight: float = 0
    caution: float = 1
    stopped: bool = False
    counted: bool = False
    """The loss is the Poisson likelihood by now, and no longer that of the amplitudes."""

    def passes(self, at: Estimate, paces: Iterable[float], free: Any = None) -> Estimate:
        free = self.free if free is None else free
        for pace in paces:
            if self.stopped:
                break
            batches = self.data.batches(at.model)
            training = len(batches) - len(self.data.held_batches)
            batches[:training] = [batches[i] for i in self.rng.permutation(training)]
            start = self.smoothing(at, self.weight, pace) if self.smoothing and self.weight else at
            start = start if self.counted else with_even_rim(start, self.data)
            new = sweep(start, self.data, free, batches, pace * self.caution, self.counted)
            at = new if np.isfinite(new.losses.sum() + new.x.sum()) else at
            self.stopped = not self.watch(at)
        return at

    def descended(self, start: Estimate) -> Estimate:
        """A blank x says nothing of the probe, nor a rough one of the positions."""
        at = self.passes(start, [1], set())
        at = self.passes(at, [1] * _EARLY, self.free & {"probe"})
        return self.hurried(at)

    def loss(self, at: Estimate) -> float:
        return self.held(at).sum() or at.losses.sum()

    def held(self, at: Estimate) -> Array:
        return at.losses[self.data.training :]

    def residual(self, at: Estimate) -> float:
        return float(np.sqrt(at.losses.sum() / np.vdot(self.data.roots, self.data.roots)))

    def straightened(self, at: Estimate) -> Estimate:
        return self.hurried(at, count=_SOFT, until=self._is_straight)

    def tried(self, at: Estimate, free: Any = None) -> Estimate:
        """Take as many passes as show what a parameter is worth."""
        return self.hurried(at, free, _TRIAL, until=lambda past: False)

    def hurried(
        self, at: Estimate, free: Any = None, count: int = _MOST_PASSES, until: Any = None
    ) -> Estimate:
        """Take passes with momentum `until` the latest few are done; by default, gain no more."""
        past, run, free = [at], 0, self.free if free is None else free
        for taken in range(1, count + 1):
            run += 1
            if taken > 2 and (rise := self.loss(at) / self.loss(past[-2])) > _RISE:
                run = 0
                if rise > _UNSTABLE:
                    at = min(past, key=self.loss)
                    past, self.caution = [at], self.caution * _CAUTION
            start = ahead(at, past[-min(len(past), 2)], min(run / (run + 2), _MOMENTUM), free)
            at = self.passes(start, [PACE / (1 + self.counted / 2)], free)
            past = [*past[-_PATIENCE:], at]
            done = len(past) > _PATIENCE and (until or self._has_stalled)(past)
            if self.stopped or done or self.residual(at) < EXACT / 2:
                break
        return self.passes(at, [PACE / 2], free)

    def _has_stalled(self, past: list[Estimate]) -> bool:
        share = _PROGRESS if self.counted else _ROUGHLY
        first, *later = np.array([(self.loss(at), at.losses.sum()) for at in past])
        if not (np.min(later, axis=0) > first * share ** np.array([1, 2])).all():
            return False
        return not (self.counted and _twist(past[0], past[-1]) > self.residual(past[-1]) * _AT_REST)

    def _is_straight(self, past: list[Estimate]) -> bool:
        """The scan's stretch trades with the probe's astigmatism, and so settles last."""
        places = past[0].model.places
        moved = past[-1].model.places - places
        stretch = np.linalg.lstsq(places - places.mean(axis=0), moved)[0]
        return bool(abs(stretch).max() < _STRAIGHT) and self._has_stalled(past)

    def shaken(self, at: Estimate) -> Estimate:
        """A few frames that fit far worse than the rest mark a patch of x in a local minimum."""
        for _ in range(_SHAKES * (not self.stopped)):
            losses = at.losses[: self.data.training]
            patchy = np.sort(losses)[-2:].mean() > _PATCHY * np.median(losses)
            fits = memory.fits(_BYTES_A_FIELD * at.model.states * self.data.y.size)
            if not (patchy and fits and at.model.is_linear) or self.residual(at) > _TRUE_MODEL:
                break
            for shaken in islice(reflections(at, self.data, 0), _REFLECTIONS):
                if not self.watch(shaken):
                    self.stopped = True
                    return at
            shaken = self.hurried(shaken)
            if self.stopped or not shaken.losses.sum() < at.losses.sum():
                break
            at = shaken
        return at

    def judged(self, at: Estimate) -> Estimate:
        return sweep(at, self.data, (), self.data.held_batches)


def _twist(old: Estimate, new: Estimate) -> float:
    """Return the change in coarse phase but for a ramp. In dim light, the loss barely shows it."""
    from scipy.ndimage import gaussian_filter

    model = new.model
    light = new.light.reshape(model.grid_shape)
    products = light * model.projected(new.x) * model.projected(old.x).conj()
    lit = well_lit(light)
    turns = np.angle(gaussian_filter(products, model.reach())[lit] * products.sum().conj())
    places = np.column_stack([*np.nonzero(lit), np.ones(len(turns))])
    return float(np.std(turns - places @ np.linalg.lstsq(places, turns)[0]))
