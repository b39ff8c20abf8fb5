"""A microscope's x, its calibration and the weight of its prior, each chosen on held-out tiles."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import relative_error
from phaseless.instruments.microscope import Microscope
from phaseless.microscopes.descent import EXACT, Descent
from phaseless.microscopes.evidence import Residuals
from phaseless.microscopes.objective import Estimate, knobs_of, sweep, weighted
from phaseless.microscopes.unknowns import Picture
from phaseless.priors.base import Prior, converged

_PART, _ROUND = 8, 12  # steps: on the frames that come first, and on all
_FIRST_NOISE = 0.02  # of the brightest frame's root; the first misfit is no measure of the noise
_SEAM = 1.7  # times the misfit inside a frame: more at its edge, and the specimen goes on there
_EXPLAINED, _CLEAR = 0.04, 0.9  # of the frames' variation, left by a good start; of its misfit
_ROUGHLY, _CLOSELY = 0.7, 0.9  # of the misfit: a round that leaves more is the last
_WORTHWHILE, _SURE = 0.01, 4  # a share of the held-out misfit, and standard errors
_RAMP = 0.25  # turns of phase across the frame, which are more than a specimen's own
_AT_REST = 0.1  # of the contrast, by which x may still move in the last round
_MAY_BE_EXACT = 0.01  # of the brightest frame's root: the prior alone leaves no larger misfit
_TRIES = 2  # other starts, of which one must gain before more are tried
_OUTLIER = 3  # times the misfit that a tenth of a frame exceeds, which is five standard deviations
_TURNS = 3  # of testing a tier's freedoms, each of which may uncover the need for another
_RUNGS, _STRIDE = 4, 2.5  # on the ladder of the prior's strength
_NEGLIGIBLE = 1e-3  # of the brightest frame's root: so small an effect was only slow descent


@dataclass
class Search(Descent):
    gains: dict[str, float] = field(default_factory=dict)
    """For what has been freed, the share of the held-out misfit that it removed."""

    def begun(self, start: Estimate, guessed: Estimate | None = None) -> tuple[Estimate, bool]:
        """Fit x alone to more and more of the frames. Also tell whether the `guessed` model won.

        It must do better on the first frames. Their edges also tell whether x needs a margin.
        """
        at = plain = self._opened(start)
        if guessed is not None:
            at = self._better(
                plain, self._opened(_widened(guessed) if at.model.has_margin else guessed)
            )
        has_won = at is not plain
        model = at.model.replace(start.model.in_use)
        for part, _ in islice(model.partial_models(), 1, None):
            at = self.round(at._replace(model=part), _PART, _FIRST_NOISE, ())
        at = self.judged(at._replace(model=model))
        return self.round(at, _ROUND, min(self.noise(at) / 3, _FIRST_NOISE), ()), has_won

    def _opened(self, start: Estimate) -> Estimate:
        at = self._first(start)
        if at.model.has_margin or not Residuals.of(at, self.data).at_edges() > _SEAM:
            return at
        return self._first(_widened(start))

    def _first(self, at: Estimate) -> Estimate:
        part = next(at.model.partial_models(), None)
        return self.round(at._replace(model=part[0]), _PART, _FIRST_NOISE, ()) if part else at

    def _better(self, plain: Estimate, other: Estimate) -> Estimate:
        """Compare two fits on the frames that both have taken in, and trust."""
        if not (plain.losses.size and other.losses.size):
            return other
        trust = np.minimum(*(at.trust * at.model.in_use for at in (plain, other)))
        misfits = [
            (at.losses[1] if at.losses[1].any() else at.losses[0]) @ trust for at in (plain, other)
        ]
        return other if misfits[1] < misfits[0] else plain

    def calibrated(self, at: Estimate, tiers: Iterable[Collection[str]]) -> Estimate:
        """Free, tier by tier, what the held-out tiles support."""
        at = at if at.model.has_margin else self.settled(at, _ROUGHLY)
        for tier in tiers:
            for _ in range(_TURNS):
                names = [name for name in tier if name not in self.free]
                if self.is_over(at):
                    break
                promised = self._promising(at := self.trusting(at), names)
                if at.model.tilts in names and abs(at.model.ramp_of(at.x)).max() > _RAMP:
                    promised.setdefault(at.model.tilts, _WORTHWHILE)  # x has stood in for it
                if not promised:
                    break
                self.free |= {*promised}
                earlier, at = at, self.settled(at, _ROUGHLY)
                gain = 1 - self.held(at._replace(trust=earlier.trust)) / self.held(earlier)
                total = sum(promised.values())
                self.gains |= {name: max(gain, 0) * p / total for name, p in promised.items()}
        return at

    def is_over(self, at: Estimate) -> bool:
        return self.stopped or self.noise(at) < EXACT or not self.data.counts[1].any()

    def held(self, at: Estimate) -> float:
        return float(self.variances(at)[1])

    def is_explained(self, at: Estimate) -> bool:
        return (
            self.is_over(at) or Residuals.of(at, self.data).unexplained(held_out=False) < _EXPLAINED
        )

    def best_of(self, at: Estimate, others: Iterable[Estimate]) -> tuple[Estimate, float]:
        """Try other starts, of which one must be clearly better to be taken.

        Also returns how far from the best the others lie that fit as well.
        """
        ends = []
        for other in takewhile(lambda _: not self.stopped, others):
            self._last.clear()
            ends.append(self.settled(self.begun(other)[0], _ROUGHLY))
            if len(ends) == _TRIES and min(map(self.held, ends)) > _CLEAR * self.held(at):
                break
        if not ends:
            return at, 0
        self._last.clear()
        ends.append(at := self.settled(at, _ROUGHLY))
        misfits = np.array([self.held(end._replace(trust=at.trust)) for end in ends])
        alike = [
            end for end, own in zip(ends, misfits, strict=True) if _CLEAR * own <= misfits.min()
        ]
        if alike[-1] is at:
            return at, 0
        best = ends[misfits.argmin()]
        xs = [end.model.crop(end.x) for end in (best, *alike)]
        return best, max(float(relative_error(x, xs[0])) for x in xs)

    def focused(self, at: Estimate) -> Estimate:
        """Take a sharper x at other distances, if the prior then predicts better."""
        if self.is_over(at) or not (sharper := at.model.refocused(at.x)):
            return at
        plain, trial = (
            self.round(e, _ROUND) for e in (at, at._replace(model=sharper[0], x=sharper[1]))
        )
        if (gain := 1 - self.held(trial) / self.held(plain)) < _WORTHWHILE:
            return plain
        self.free |= {"distances"}
        self.gains["distances"] = 1 - (1 - gain) * (1 - self.gains.get("distances", 0))
        return trial

    def _gain(self, at: Estimate, fitted: Array, held: Array) -> float:
        """Return the share of the held-out misfit that a step removes, or 0 if in doubt.

        The step is minus `fitted`, and `held` is the gradient of that misfit, at unit curvature.
        """
        ratio = self.data.counts[1].sum() / self.data.counts[0].sum()
        slope, bend = float(fitted @ held), ratio * float(fitted @ fitted)
        share = (2 * slope - bend) / (at.losses[1] @ at.trust)
        return share if share > _WORTHWHILE and slope**2 > _SURE**2 * bend * self.held(at) else 0

    def _promising(self, at: Estimate, names: list[str]) -> dict[str, float]:
        if not names:
            return {}
        knobs = knobs_of(at, self.data, names)
        wanted = {knob.parameter for knob in knobs.values()}
        both = [sweep(at, self.data, wanted, weight)[1] for weight in (None, self.data.held)]
        self.counters.passes += 2
        gains = {
            k: self._gain(at, *(v.pulled(g[v.parameter]) for g in both)) for k, v in knobs.items()
        }
        return {name: gain for name, gain in gains.items() if gain}

    def smoothed(self, at: Estimate) -> Estimate:
        """Make the prior stronger or weaker while that predicts the held-out tiles better."""
        at = self.settled(at, _CLOSELY, _AT_REST)
        for _ in range(_RUNGS):
            if self.is_over(at) or (factor := self._better_strength(at)) == 1:
                break
            self.strength *= factor
            trial = self.settled(at, _CLOSELY, _AT_REST)
            if self.held(trial._replace(trust=at.trust)) > self.held(at):
                self.strength /= factor
                break
            at = trial
        return at

    def _better_strength(self, at: Estimate) -> float:
        _, smoothing, stiffness = self.prior(at, self.noise(at))(at.x)
        picture, turn = Picture(weighted(at), at.x, stiffness), np.ones_like(at.x)
        both = smoothing, sweep(at, self.data, (), self.data.held)[1]["x"]
        self.counters.passes += 1
        pull, held = (picture.pulled(gradient, at.x, turn)[0] for gradient in both)
        return max((1, _STRIDE, 1 / _STRIDE), key=lambda k: self._gain(at, (k - 1) * pull, held))

    def exactly(self, at: Estimate) -> Estimate | None:
        """Return a fit without the prior, if the misfit was only the prior's and no noise."""
        if self.stopped or self.noise(at) < EXACT:
            return None if self.stopped else at
        if self.noise(at) > _MAY_BE_EXACT or self.data.is_noisy:
            return None
        freedoms = at.model.freedoms()  # exact data need no pins that only guard against a misfit
        moving = {freedoms[name].parameter for name in self.free}
        free = self.free | {
            k for k, way in freedoms.items() if way.parameter in moving and way.terms is not None
        }
        bare = Descent(self.data.whole(), self.counters, self.watch, free, strength=0)
        end = bare.settled(bare.judged(at), _CLOSELY)
        # What exact data leave lies at the frames' edges, where x is barely sensed.
        miss = Residuals.of(end, bare.data).miss.reshape(bare.data.weight.shape)
        typical = np.median(abs(miss[bare.data.weight > 0]))
        return end if typical < 2 * EXACT else None

    def pruned(self, at: Estimate, stated: Microscope) -> Estimate:
        """Put back what was freed while exact data were still being fitted."""
        freedoms = at.model.freedoms()
        for parameter in {freedoms[name].parameter for name in self.gains}:
            value = stated.parameters.get(parameter)
            without = self.judged(at._replace(model=at.model.replace(**{parameter: value})))
            if self.noise(without) < self.noise(self.judged(at)) + _NEGLIGIBLE:
                names = {name for name in self.gains if freedoms[name].parameter == parameter}
                self.gains = {name: self.gains[name] for name in self.gains.keys() - names}
                at, self.free = without, self.free - names
        return at

    def without_outliers(self, at: Estimate) -> Estimate:
        """Leave out the pixels that miss by far more than the rest of their frame."""
        whole = self.data
        for _ in range(_TURNS):
            miss = abs(Residuals.of(at, whole).miss).reshape(whole.weight.shape)
            kept = miss < _OUTLIER * np.quantile(miss, 0.9, axis=1, keepdims=True) + EXACT
            self.data = replace(whole, weight=whole.weight * kept, held=whole.held * kept)
            at = self.round(self.trusting(self.judged(at)), _ROUND)
        return at

    def finished(self, at: Estimate, priors: Collection[Prior] = ()) -> Estimate:
        """Take the held-out tiles in. The user's own `priors` act between short rounds."""
        noise, self.data = self.noise(at), self.data.whole()
        at = self.round(self.levelled(at), _ROUND, noise)
        maps = [prior.proximal_map(at.x.shape, self.data.unit**0.5) for prior in priors]
        for turn in range(_TURNS * bool(priors)):
            at = self.round(at, _PART // 2, noise) if turn else at
            for prior, prox in zip(priors, maps, strict=True):
                x = converged(prior, prox, at.x, prior.weight or noise)
                at = at._replace(x=x.astype(np.complex64))
        return at


def _widened(at: Estimate) -> Estimate:
    model = at.model if at.model.has_margin else at.model.widened()
    return at._replace(model=model, x=model.extended(at.x))
