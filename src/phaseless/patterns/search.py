"""Start after start, until enough of them have found one object; then their mean, refined."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import Array, gaussian
from phaseless.data.alignment import align, relative_error
from phaseless.patterns.annealing import anneal
from phaseless.patterns.pattern import Estimate, Pattern
from phaseless.patterns.shrink_wrap import Recipe, outline, shrink_wrap, smoothed
from phaseless.priors import Support

# No one threshold suits an even grain, a strained one and an object with faint parts.
_RECIPES = (
    Recipe(0.25, cap=1.4),
    Recipe(0.25),
    Recipe(0.15, feedback=0.6, relaxation=1),
    Recipe(0.25, cap=1.25),
    Recipe(0.08, feedback=0.6, relaxation=1),
)
_GENTLE = Recipe(0, feedback=0.6, relaxation=1, heat=0.02)
_UNEVEN = _GENTLE._replace(threshold=0.15), _GENTLE._replace(threshold=0.08)  # if those are lost
_FIXED = Recipe(0), _GENTLE, Recipe(0, cap=1.4), _GENTLE  # for a known support
_STEPS, _ROUNDS = 120, 10  # of a start's reflections, and of its annealing
_LONGER, _LONGEST = 0.25, 2.5  # times those: more for each start while votes are rare, and at most
_SOME_BLUR = 0.4  # in square pixels: where starts are lost, every third assumes at least this
_SHAKE, _SHAKE_WIDTH = 0.5, 2  # a random change of x, and the pixels over which it is smooth
# The error of x for each unit of the starts' spread. A start has only half of the pixels, but
# those that began at one x end closer together than independent ones.
_BY_SPREAD = {False: 0.7, True: 1.4}
_AHEAD = 2  # times less deviance than any dissenter: then no chance has made the best start
PASSES = 5000
"""No start is begun after so many, unless the user has set a limit on the steps."""
_REHEAT, _LAST_ROUNDS = 0.03, 12  # of the annealing of the starts' mean
_TEST_ROUNDS = 4  # of the fits with and without a parameter
_OTHER_HALF = 0.02  # its weight, which settles only what a start's own half leaves open
_SAME = 0.3  # two starts that differ by less have found one object; a mix with its twin is further
_VOTES = 4  # which end the search; one fewer will do once every recipe has had its turn
_MISFIT = 0.02  # beyond the noise: if the best start leaves more, every recipe gets its turn
_RIVAL = 1.1, 0.4  # times the best start's deviance, and a distance from it: then they tie
_STRAY = 2  # times as far from the best start as the nearest: it votes, but is not averaged
_FURTHER, _CLOSE = 5, 0.04  # starts within the best one's outline, unless its peers are so close
_OUTLINE = 0.12  # of the typical |x|
_FRACTIONS = np.linspace(-0.5, 0.5, 21)  # of a pixel, among which the sharpest place is sought
_HELD = 1 / 7  # of the pixels, to test the blur and the background on
_GAIN, _CHANCE = 0.003, 10  # a parameter must remove this share of the deviance, and so many units


class End(NamedTuple):
    at: Estimate
    deviance: float
    misfit: float
    half: int
    recipe: Recipe


class Outcome(NamedTuple):
    at: Estimate
    spread: float
    """The error that the starts' spread shows. If none agree, the distance of the nearest."""
    votes: int
    halves: Array | None = None
    """The means of the starts on each half of the pixels."""


@dataclass
class Search:
    """Each start ends by fitting half of the pixels, so that two differ by the noise as well."""

    pattern: Pattern
    allowed: Array | None
    wrap: Support | None
    free: Collection[str]
    rng: np.random.Generator
    ends: list[End] = field(default_factory=list)
    """The best comes first, and the others are aligned with it."""
    gains: dict[str, float] = field(default_factory=dict)
    """The share of the held-out deviance that each of the freed parameters removed."""
    shaken: bool = False
    """Some of the votes are of starts that began at the best one."""

    def run(self, given: Array | None, passes: float) -> Outcome:
        """Try starts until enough of them agree, or the passes are spent."""
        self._try(self.first_guess(given), self._recipe(0), 1, self.allowed)
        while self.pattern.counters.passes < passes:
            turn, votes, best = len(self.ends), len(self._voters()), self.ends[0]
            in_doubt = best.misfit > _MISFIT
            enough = votes >= _VOTES - (turn > len(_RECIPES)) and not self._rivalry()
            enough &= len({end.half for end in self._voters()}) == 2
            if enough and (turn >= len(_RECIPES) or not in_doubt):
                break
            if not in_doubt and self._is_ahead():  # it remains to see what the data leave open
                self.shaken = True
                self._try(self._shaken(best.at), best.recipe, 1, self.allowed)
                continue
            at = self.first_guess(None)
            unblurred = "blur" in self.free and at.variance.max() < _SOME_BLUR / 2
            if unblurred and in_doubt and turn % 3 == 2:
                at = at._replace(variance=np.full(at.x.ndim, _SOME_BLUR))
            length = min(1 + _LONGER * max(turn + 2 - 3 * votes, 0), _LONGEST)
            self._try(at, self._recipe(turn), length, self.allowed)
        if self.pattern.y.ndim == 2 and self._recipe(0).threshold and len(self._voters()) > 1:
            self._within_the_outline()
        return self._averaged()

    def _try(self, at: Estimate, recipe: Recipe, length: float, allowed: Array | None) -> None:
        """Take one start to its end, on the half of the pixels that has had fewer votes."""
        pattern, voters = self.pattern, self._voters()
        half = int(2 * sum(end.half for end in voters) < len(voters))
        weight = pattern.weight * np.where(self._split == half, 2, _OTHER_HALF).astype(np.float32)
        at = shrink_wrap(pattern, at, allowed, recipe, round(_STEPS * length))
        rounds = round(_ROUNDS * length)
        at = anneal(pattern, at, self.allowed, weight, self.free, recipe.heat, rounds)
        mean = pattern.predicted(at)
        scores = pattern.deviance(mean, pattern.weight)[0], pattern.misfit(mean).shared
        end = End(at, *scores, half, recipe)
        if not self.ends or end.deviance < self.ends[0].deviance:
            self.ends = [end, *(self._aligned(other, at.x) for other in self.ends)]
        else:
            self.ends.append(self._aligned(end, self.ends[0].at.x))

    @cached_property
    def _split(self) -> Array:
        return self.rng.random(self.pattern.y.shape) < 0.5

    def _within_the_outline(self) -> None:
        """In two dimensions, a support that moves leaves flaws which only a fixed one clears."""
        for _ in range(_FURTHER):
            peers = self._peers()
            if len(peers) > 2 and max(map(self._gap, peers)) < _CLOSE:
                return
            best = self.ends[0].at
            self._try(self._shaken(best), _GENTLE, _LONGEST, outline(best.x, _OUTLINE))

    def first_guess(self, x: Array | None) -> Estimate:
        """Begin by default with a random density, whose peak lies where the pattern's does."""
        pattern, model = self.pattern, self.pattern.model
        if x is None:
            x = self.rng.random(model.input_shape) * model.carrier(pattern.centroid)
        x = pattern.in_domain(x * (self.allowed is None or self.allowed))
        return self.ends[0].at._replace(x=x) if self.ends else Estimate(x, model.blur**2)

    def _shaken(self, at: Estimate) -> Estimate:
        change = smoothed(gaussian(self.rng, at.x.shape, np.complex64), _SHAKE_WIDTH)
        return at._replace(x=self.pattern.in_domain(at.x * (1 + _SHAKE * change / change.std())))

    def _recipe(self, turn: int) -> Recipe:
        """Take the recipes in turn, and then the best start's as long as others agree with it."""
        recipes = _RECIPES + _UNEVEN if self.wrap or self.allowed is None else _FIXED
        if turn >= len(_RECIPES) and turn % 3 and len(self._voters()) > 1:
            return self.ends[0].recipe
        recipe = recipes[turn % len(recipes)]
        if self.wrap and self.wrap.threshold:
            recipe = recipe._replace(threshold=self.wrap.threshold, of_peak=True)
        return recipe._replace(blur=self.wrap.blur if self.wrap else None)

    def _aligned(self, end: End, near: Array) -> End:
        x = self.pattern.model.nearest_twin(end.at.x, near).reshape(near.shape)
        return end._replace(at=end.at._replace(x=self.pattern.in_domain(align(x, near))))

    def _gap(self, end: End) -> float:
        return float(relative_error(end.at.x, self.ends[0].at.x))

    def _voters(self) -> list[End]:
        return [end for end in self.ends if self._gap(end) < _SAME]

    def _peers(self) -> list[End]:
        voters, half = self._voters(), self.ends[0].half
        nearest = min((self._gap(end) for end in voters if end.half != half), default=_SAME)
        return [end for end in voters if self._gap(end) <= _STRAY * nearest]

    def _rivalry(self) -> float:
        """Return how far off the runner-up lies, if that is another object which fits as well."""
        best, *others = self.ends
        second = min(others, key=lambda end: end.deviance, default=best)
        is_rival = second.deviance < _RIVAL[0] * best.deviance and self._gap(second) > _RIVAL[1]
        return self._gap(second) * is_rival

    def _is_ahead(self) -> bool:
        """Tell whether several starts have ended elsewhere, and all fit far worse than the best."""
        dissenters = [end.deviance for end in self.ends if self._gap(end) >= _SAME]
        return len(dissenters) >= _VOTES and min(dissenters) > _AHEAD * self.ends[0].deviance

    def _averaged(self) -> Outcome:
        """Average the starts that agree, and fit that mean to all the pixels."""
        pattern, voters, best = self.pattern, self._voters(), self.ends[0]
        peers = self._peers()
        x = _sharpest(np.mean([end.at.x for end in peers], axis=0))
        x = pattern.in_domain(x * (self.allowed is None or self.allowed))
        at = self._calibrated(best.at._replace(x=x), [*self.free] * (len(voters) > 1))
        at = anneal(pattern, at, self.allowed, pattern.weight, self.gains, _REHEAT, _LAST_ROUNDS)
        if len(voters) < 2:
            return Outcome(at, min(map(self._gap, self.ends[1:]), default=1), 1)
        peers = [self._aligned(end, at.x) for end in peers]
        spread = np.sqrt(np.mean([relative_error(end.at.x, at.x) ** 2 for end in peers]))
        sides = [[end.at.x for end in peers if end.half == half] for half in (0, 1)]
        halves = np.array([np.mean(side, axis=0) for side in sides]) if all(sides) else None
        spread = max(spread * _BY_SPREAD[self.shaken], self._rivalry())
        return Outcome(at, float(spread), len(voters), halves)

    def _calibrated(self, at: Estimate, free: list[str]) -> Estimate:
        """Keep the blur and the background only if each predicts held-out pixels better."""
        pattern = self.pattern
        held = pattern.weight * (self.rng.random(pattern.y.shape) < _HELD)
        stated: dict[str, Any] = {
            "blur": {"variance": pattern.model.blur**2},
            "background": {"background": 0.0},
        }

        def tested(start: Estimate, free: Collection[str]) -> tuple[Estimate, float]:
            weight = pattern.weight - held
            end = anneal(pattern, start, self.allowed, weight, free, _REHEAT, _TEST_ROUNDS)
            return end, pattern.deviance(pattern.predicted(end), held)[0]

        if not free:
            return at._replace(variance=pattern.model.blur**2, background=0)
        rich, deviance = tested(at, free)
        chance = _CHANCE * pattern.misfit(pattern.predicted(rich)).dispersion
        for name in self.free:
            least = max(_GAIN * deviance, chance)
            without = rich._replace(**stated[name])
            if pattern.deviance(pattern.predicted(without), held)[0] > deviance + least:
                others = [other for other in free if other != name]
                plain = tested(at._replace(**stated[name]), others)[1]
                if plain > deviance + least:
                    self.gains[name] = 1 - deviance / plain
                    continue
            rich, at = without, at._replace(**stated[name])
            free.remove(name)
        return rich

    def interrupted(self) -> Outcome:
        """Return the best that there is when the search is cut short."""
        at = self.ends[0].at if self.ends else self.pattern.latest
        assert at is not None
        return Outcome(at._replace(variance=self.pattern.model.blur**2, background=0), 1, 0)


def _sharpest(x: Array) -> Array:
    """Shift x by the fractions of a pixel at which its edges ring least."""
    for axis, size in enumerate(x.shape):
        lines, turns = np.fft.fft(np.moveaxis(x, axis, -1)), -2j * np.pi * np.fft.fftfreq(size)
        shifted = (np.fft.ifft(lines * np.exp(turns * part).astype("c8")) for part in _FRACTIONS)
        x = np.moveaxis(min(shifted, key=lambda moved: abs(moved).sum()), -1, axis)
    return np.ascontiguousarray(x)
