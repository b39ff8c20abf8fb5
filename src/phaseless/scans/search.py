"""A scan's x and calibration. A parameter is freed only if held-out frames support it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments.instrument import PER_FRAME
from phaseless.instruments.ptychography import with_modes
from phaseless.scans.descent import EXACT, PACE, Descent
from phaseless.scans.smoothing import Smoothing
from phaseless.scans.steps import Estimate, Frames, sweep, with_background

_EXPLAINED = 0.15  # of the variation about the mean frame, which a wrong start always leaves
_MOST_ROUNDS = 8  # of freeing parameters, each of which may uncover the need for another
_SETTLING = 0.3, 0.2, 0.1  # paces, which end the jitter of the steps
_WEIGHTS = 0.1 * 2.5 ** np.arange(4)  # of a prior, for each unit of the residual
_LAST = 1e-3  # the pace of the last proximal step, which matters only to a constraint
_NEGLIGIBLE = {"shifts": 0.02, "gains": 3e-3, "background": 1e-3, "modes": 4e-3}  # pixels; shares
_OWN_CHANCE = 8  # pixels' worth of misfit
_MOST_MODES, _FURTHER_MODES = 7, 0.05  # each slows all later passes, so it must gain this share
_WORTHWHILE, _CLEAR, _SURE = 0.004, 0.05, 2.5  # shares of the held-out loss; and standard errors


@dataclass
class Search(Descent):
    gains: dict[str, float] = field(default_factory=dict)
    """For what has been freed, the share of the held-out misfit that it removed."""
    stated: dict[str, Array] = field(default_factory=dict)

    def started(self, first: Estimate, others: Iterable[Estimate]) -> Estimate:
        """Descend from the first start. If that explains little, another must be clearly better."""
        self.stated = first.model.parameters
        best = at = self.descended(first)
        roots = self.data.roots if self.data.used is None else self.data.roots * self.data.used
        if self.stopped or at.losses.sum() < _EXPLAINED * roots.var(axis=0).sum() * len(roots):
            return at
        for other in others:
            other = self.descended(other)
            # Among starts that all failed, a few held-out frames may prefer a turned one by chance.
            shares = self.loss(other) / self.loss(best), other.losses.sum() / best.losses.sum()
            if max(shares) < 1 - _CLEAR:
                best = other
            if self.stopped:
                break
        if (best.model.scan_map != at.model.scan_map).any():
            self.gains["scan_map"] = 1 - self.loss(best) / self.loss(at)
            self.free = self.free | {"shifts"}  # the search has the angle only to half a degree
        return best

    def calibrated(self, at: Estimate, open_: Collection[str]) -> Estimate:
        """Free those of the `open_` parameters that the held-out frames support."""
        self.counted = self.residual(at) > EXACT
        at = self.passes(at, [PACE, PACE / 2] * self.counted)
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
            at = self.hurried(at)
        at = self.shaken(at)
        for name in (*PER_FRAME, "background"):
            at = self._pruned(at, name) if name in self.gains and not self.stopped else at
        return self._with_fewest_modes(at) if "modes" in self.gains else at

    def _with_fewest_modes(self, at: Estimate) -> Estimate:
        """Modes come two at a time, and one that is not there fades only slowly."""
        probe = at.model.parameters["probe"]
        _, sizes, modes = np.linalg.svd(probe.reshape(len(probe), -1), full_matrices=False)
        kept = sizes**2 > _NEGLIGIBLE["modes"] * np.sum(sizes**2)
        if kept.all() or kept.sum() < 2 or "probe_drift" in self.free:
            return at
        probe = (sizes[:, None] * modes)[kept].reshape(-1, *probe.shape[1:])
        return self.passes(at._replace(model=at.model.replace(probe=probe)), [PACE / 2])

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
        return self.hurried(self._fixed(at, name))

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

    def _after_trials(self, at: Estimate, names: list[str]) -> tuple[Estimate, list[str]]:
        """Try each of some parameters that x must adapt to, and keep the first that gains."""
        plain = self.tried(at) if names else at
        for name in names:
            start, model = at, at.model
            if name == "modes":
                if model.states >= _MOST_MODES:
                    continue
                probe = with_modes(model.parameters["probe"], model.states + 2)
                start = at._replace(model=model.replace(probe=probe))
            free = self.free | {"probe" if name == "modes" else name}
            least = _FURTHER_MODES if name == "modes" and model.states > 1 else 0
            if self._frees(name, plain, trial := self.tried(start, free), least):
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
            at = self.straightened(at)
        earlier, self.smoothing = self.passes(at, _SETTLING), smoothing
        if smoothing is not None and (insists or len(self.held(earlier))):
            earlier = self._smoothed(earlier, smoothing.stated_weight, insists)
        self.data = replace(self.data, training=len(self.data.y))
        at = self.passes(earlier, (PACE, PACE, PACE / 2, *_SETTLING))
        if smoothing is not None and insists:  # a constraint must hold at the end
            return smoothing(earlier, self.weight, _LAST), smoothing(at, self.weight, _LAST)
        return earlier, at

    def _smoothed(self, plain: Estimate, stated: float, insists: bool) -> Estimate:
        """Hold what the data barely sense by the prior, with the weight that predicts best."""
        best, chosen = plain, 0.0
        for weight in [stated] if stated else _WEIGHTS * self.residual(plain):
            self.weight, is_first = weight, insists and not chosen
            trial = self.hurried(best) if insists else best
            trial = self.passes(trial, (PACE, *_SETTLING[::2]))
            if not (is_first or (len(self.held(trial)) and self.loss(trial) < self.loss(best))):
                break
            best, chosen = trial, weight
        self.weight = chosen if insists or (chosen and self._frees("smoothing", plain, best)) else 0
        return best if self.weight else plain


def _gain(name: str, old: Array, new: Array, data: Frames) -> float:
    """Return the share of the held-out misfit that a parameter removes, or 0 if in doubt."""
    # A frame's own numbers gain by chance, by the misfit of some pixels that have light.
    lit = np.count_nonzero(data.y[data.training :]) / len(old)
    gains = old - new - _OWN_CHANCE * (name in PER_FRAME) * old / max(lit, 1)
    share, sureness = gains.sum() / old.sum(), gains.mean() / gains.std() * len(gains) ** 0.5
    return float(share) if share > _CLEAR or (share > _WORTHWHILE and sureness > _SURE) else 0
