"""A scan's x and calibration. A parameter is freed only if held-out frames support it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments.ptychography import with_modes
from phaseless.operators.probing import well_lit
from phaseless.runtime import memory
from phaseless.scans.reflections import reflections
from phaseless.scans.smoothing import Smoothing
from phaseless.scans.steps import (
    PER_FRAME,
    Estimate,
    Frames,
    ahead,
    sweep,
    with_background,
    with_even_rim,
)

_EARLY, _TRIAL = 3, 6  # passes: before x is fit to judge positions; and to try a parameter
_SOFT, _STRAIGHT = 80, 1e-4  # passes for the scan's stretch to settle; and a change that is none
_RISE, _UNSTABLE = 1.05, 1.5  # of the loss: the momentum has overshot; the steps are too long
_CAUTION = 0.7  # which then shortens them
_EXPLAINED = 0.15  # of the variation about the mean frame, which a wrong start always leaves
_PACE, _MOMENTUM = 0.7, 0.85
_MOST_PASSES, _PATIENCE = 80, 4
_ROUGHLY, _PROGRESS = 0.9, 0.993  # of the loss: when so many passes leave that, a descent ends
_MOST_ROUNDS = 8  # of freeing parameters, each of which may uncover the need for another
_SETTLING = 0.3, 0.2, 0.1  # paces, which end the jitter of the steps
_WEIGHTS = 0.1 * 2.5 ** np.arange(4)  # of a prior, for each unit of the residual
_LAST = 1e-3  # the pace of the last proximal step, which matters only to a constraint
_NEGLIGIBLE = {"shifts": 0.02, "gains": 3e-3, "background": 1e-3, "modes": 4e-3}  # pixels; shares
_PATCHY, _TRUE_MODEL = 1.7, 0.05  # times the median loss; a residual beyond which that is misfit
_SHAKES, _REFLECTIONS, _BYTES_A_FIELD = 2, 25, 64
_AT_REST = 0.03  # radians of coarse phase in those passes, for each unit of the residual
_OWN_CHANCE = 8  # pixels' worth of misfit
_MOST_MODES, _FURTHER_MODES = 7, 0.05  # each slows all later passes, so it must gain this share
_WORTHWHILE, _CLEAR, _SURE = 0.004, 0.05, 2.5  # shares of the held-out loss; and standard errors
EXACT = 4e-3  # so small a residual may be only the slow end of a descent, and frees nothing


@dataclass
class Search:
    data: Frames
    rng: np.random.Generator
    watch: Callable[[Estimate], bool]
    """Is told of each pass. It returns False to end the search."""
    free: set[str]
    gains: dict[str, float] = field(default_factory=dict)
    """For what has been freed, the share of the held-out misfit that it removed."""
    stated: dict[str, Array] = field(default_factory=dict)
    smoothing: Smoothing | None = None
    weight: float = 0
    caution: float = 1
    stopped: bool = False
    counted: bool = False
    """The loss is the Poisson likelihood by now, and no longer that of the amplitudes."""

    def passes(self, at: Estimate, paces: Iterable[float], free: Any = None) -> Estimate:
        for pace in paces:
            if self.stopped:
                break
            batches = self.data.batches(at.model)
            training = len(batches) - len(self.data.held_batches)
            batches[:training] = [batches[i] for i in self.rng.permutation(training)]
            start = self.smoothing(at, self.weight, pace) if self.smoothing and self.weight else at
            start = start if self.counted else with_even_rim(start, self.data)
            new = sweep(
                start,
                self.data,
                self.free if free is None else free,
                batches,
                pace * self.caution,
                self.counted,
            )
            at = new if np.isfinite(new.losses.sum() + new.x.sum()) else at
            self.stopped = not self.watch(at)
        return at

    def started(self, first: Estimate, others: Iterable[Estimate]) -> Estimate:
        """Descend from the first start. If that explains little, another must be clearly better."""
        self.stated = first.model.parameters
        best = at = self._descended(first)
        roots = self.data.roots if self.data.used is None else self.data.roots * self.data.used
        if self.stopped or at.losses.sum() < _EXPLAINED * roots.var(axis=0).sum() * len(roots):
            return at
        for other in others:
            if self._loss(other := self._descended(other)) < (1 - _CLEAR) * self._loss(best):
                best = other
        if (best.model.scan_map != at.model.scan_map).any():
            self.gains["scan_map"] = 1 - self._loss(best) / self._loss(at)
            self.free = self.free | {"shifts"}  # the search has the angle only to half a degree
        return best

    def _descended(self, start: Estimate) -> Estimate:
        """A blank x says nothing of the probe, nor a rough one of the positions."""
        at = self.passes(start, [1], set())
        at = self.passes(at, [1] * _EARLY, self.free & {"probe"})
        return self.hurried(at, _MOST_PASSES, self.free)

    def _loss(self, at: Estimate) -> float:
        return self.held(at).sum() or at.losses.sum()

    def held(self, at: Estimate) -> Array:
        return at.losses[self.data.training :]

    def residual(self, at: Estimate) -> float:
        return float(np.sqrt(at.losses.sum() / np.vdot(self.data.roots, self.data.roots)))

    def hurried(self, at: Estimate, count: int, free: set[str], until: Any = None) -> Estimate:
        """Take passes with momentum `until` the latest few are done; by default, gain no more."""
        past, run = [at], 0
        for taken in range(1, count + 1):
            run += 1
            if taken > 2 and (rise := self._loss(at) / self._loss(past[-2])) > _RISE:
                run = 0
                if rise > _UNSTABLE:
                    at = min(past, key=self._loss)
                    past, self.caution = [at], self.caution * _CAUTION
            start = ahead(at, past[-min(len(past), 2)], min(run / (run + 2), _MOMENTUM), free)
            past = [
                *past[-_PATIENCE:],
                at := self.passes(start, [_PACE / (1 + self.counted / 2)], free),
            ]
            done = len(past) > _PATIENCE and (until or self._has_stalled)(past)
            if self.stopped or done or self.residual(at) < EXACT / 2:
                break
        return self.passes(at, [_PACE / 2], free)

    def _has_stalled(self, past: list[Estimate]) -> bool:
        share = _PROGRESS if self.counted else _ROUGHLY
        first, *later = np.array([(self._loss(at), at.losses.sum()) for at in past])
        stalled = (np.min(later, axis=0) > first * share ** np.array([1, 2])).all()
        return bool(
            stalled
            and not (
                self.counted and _twist(past[0], past[-1]) > self.residual(past[-1]) * _AT_REST
            )
        )

    def _is_straight(self, past: list[Estimate]) -> bool:
        """The scan's stretch trades with the probe's astigmatism, and so settles last."""
        places = past[0].model.places
        moved = past[-1].model.places - places
        stretch = np.linalg.lstsq(places - places.mean(axis=0), moved)[0]
        return bool(abs(stretch).max() < _STRAIGHT) and self._has_stalled(past)

    def calibrated(self, at: Estimate, open_: Collection[str]) -> Estimate:
        """Free those of the `open_` parameters that the held-out frames support."""
        self.counted = self.residual(at) > EXACT
        at = self.passes(at, [_PACE, _PACE / 2] * self.counted)
        wanted = [name for name in open_ if name not in self.free and len(self.held(at))]
        for round_ in range(_MOST_ROUNDS):
            if self.stopped or self.residual(at) < EXACT:
                break
            cheap = [name for name in wanted if name in (*PER_FRAME, "background")]
            freed = [name for name in cheap if self._frees(name, *self._on_held(at, name))]
            if not freed and round_:
                at, freed = self._after_trials(at, [name for name in wanted if name not in cheap])
                wanted = [name for name in wanted if name in cheap or name in freed or freed]
                if not freed:
                    break
                # What has gained less than this may only have stood in for it, and is tried anew.
                for name in ("shifts", "gains", "background"):
                    if self.gains.get(name, 1) < self.gains[freed[0]]:
                        at, wanted = self._fixed(at, name), [name, *wanted]
            wanted = [name for name in wanted if name not in freed or name == "modes"]
            at = self.hurried(at, _MOST_PASSES, self.free)
        at = self._shaken(at)
        for name in (*PER_FRAME, "background"):
            at = self._pruned(at, name) if name in self.gains and not self.stopped else at
        return self._with_fewest_modes(at) if "modes" in self.gains else at

    def _shaken(self, at: Estimate) -> Estimate:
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
            shaken = self.hurried(shaken, _MOST_PASSES, self.free)
            if self.stopped or not shaken.losses.sum() < at.losses.sum():
                break
            at = shaken
        return at

    def _with_fewest_modes(self, at: Estimate) -> Estimate:
        """Modes come two at a time, and one that is not there fades only slowly."""
        probe = at.model.parameters["probe"]
        _, sizes, modes = np.linalg.svd(probe.reshape(len(probe), -1), full_matrices=False)
        kept = sizes**2 > _NEGLIGIBLE["modes"] * np.sum(sizes**2)
        if kept.all() or kept.sum() < 2 or "probe_drift" in self.free:
            return at
        probe = (sizes[:, None] * modes)[kept].reshape(-1, *probe.shape[1:])
        return self.passes(at._replace(model=at.model.replace(probe=probe)), [_PACE / 2])

    def _pruned(self, at: Estimate, name: str) -> Estimate:
        """Fix a parameter again if it has come out negligible, or gains nothing any more."""
        without, model = self._as_stated(at, name), at.model
        if name == "background":
            size = 0 if model.background is None else model.background.mean()
        else:
            size = np.std(model.parameters[name] - without.model.parameters[name])
        held = [self.held(self.judged(estimate)) for estimate in (without, at)]
        if size > _NEGLIGIBLE[name] and _gain(name, held[0], held[1], self.data):
            return at
        return self.hurried(self._fixed(at, name), _MOST_PASSES, self.free)

    def _fixed(self, at: Estimate, name: str) -> Estimate:
        self.free, _ = self.free - {name}, self.gains.pop(name)
        return at._replace(model=at.model.replace(**{name: self.stated.get(name)}))

    def _as_stated(self, at: Estimate, name: str) -> Estimate:
        stated = self.stated.get(name)
        if name == "shifts":  # their mean has moved the probe, and stays
            stated = stated + np.mean(at.model.parameters[name] - stated, axis=0)
        return at._replace(model=at.model.replace(**{name: stated}))

    def _on_held(self, at: Estimate, name: str) -> tuple[Estimate, Estimate]:
        """Return the held-out frames' misfit without and with a parameter that needs no new x."""
        batches = self.data.held_batches
        new = with_background(at, self.data) if name == "background" else at
        for _ in range(3 * (name in PER_FRAME)):
            new = sweep(new, self.data, [name], batches, counted=True)
        return self.judged(at), self.judged(new)

    def judged(self, at: Estimate) -> Estimate:
        return sweep(at, self.data, (), self.data.held_batches)

    def _after_trials(self, at: Estimate, names: list[str]) -> tuple[Estimate, list[str]]:
        """Try each of some parameters that x must adapt to, and keep the first that gains."""
        plain = self.hurried(at, _TRIAL, self.free, until=lambda past: False) if names else at
        for name in names:
            start, model = at, at.model
            if name == "modes":
                if model.states >= _MOST_MODES:
                    continue
                probe = with_modes(model.parameters["probe"], model.states + 2)
                start = at._replace(model=model.replace(probe=probe))
            free = self.free | {"probe" if name == "modes" else name}
            least = _FURTHER_MODES if name == "modes" and model.states > 1 else 0
            if self._frees(
                name,
                plain,
                trial := self.hurried(start, _TRIAL, free, until=lambda past: False),
                least,
            ):
                self.free = free
                return trial, [name]
        return plain, []

    def _frees(self, name: str, plain: Estimate, trial: Estimate, least: float = 0) -> bool:
        share = _gain(name, self.held(plain), self.held(trial), self.data)
        if self.stopped or share <= least:
            return False
        self.gains[name] = 1 - (1 - self.gains.get(name, 0)) * (1 - share)
        self.free = self.free | {name}
        return True

    def finished(
        self, at: Estimate, smoothing: Smoothing | None, insists: bool = False
    ) -> tuple[Estimate, Estimate]:
        """Take the held-out frames in. Returns the last estimate without them, and that with.

        Unless the user `insists` on it, the smoothing is kept only if those frames gain by it.
        """
        if self.counted and "shifts" in self.free:
            at = self.hurried(at, _SOFT, self.free, until=self._is_straight)
        earlier, self.smoothing = self.passes(at, _SETTLING), smoothing
        if smoothing is not None and (insists or len(self.held(earlier))):
            earlier = self._smoothed(earlier, smoothing.stated_weight, insists)
        self.data = replace(self.data, training=len(self.data.y))
        at = self.passes(earlier, (_PACE, _PACE, _PACE / 2, *_SETTLING))
        if smoothing is not None and insists:  # a constraint must hold at the end
            return smoothing(earlier, self.weight, _LAST), smoothing(at, self.weight, _LAST)
        return earlier, at

    def _smoothed(self, plain: Estimate, stated: float, insists: bool) -> Estimate:
        """Hold what the data barely sense by the prior, with the weight that predicts best."""
        best, chosen = plain, 0.0
        for weight in [stated] if stated else _WEIGHTS * self.residual(plain):
            self.weight, is_first = weight, insists and not chosen
            trial = self.hurried(best, _MOST_PASSES, self.free) if insists else best
            trial = self.passes(trial, (_PACE, *_SETTLING[::2]))
            if not (is_first or (len(self.held(trial)) and self._loss(trial) < self._loss(best))):
                break
            best, chosen = trial, weight
        self.weight = chosen if insists or (chosen and self._frees("smoothing", plain, best)) else 0
        return best if self.weight else plain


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


def _gain(name: str, old: Array, new: Array, data: Frames) -> float:
    """Return the share of the held-out misfit that a parameter removes, or 0 if in doubt."""
    # A frame's own numbers gain by chance, and more so in its few bright pixels.
    gains = old - new - _OWN_CHANCE * (name in PER_FRAME) * old / data.y.shape[1]
    share, sureness = gains.sum() / old.sum(), gains.mean() / gains.std() * len(gains) ** 0.5
    return float(share) if share > _CLEAR or (share > _WORTHWHILE and sureness > _SURE) else 0
