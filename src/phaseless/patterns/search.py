"""Start after start, until enough of them have found one object; then their mean, refined."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.data.alignment import align, relative_error
from phaseless.patterns.annealing import anneal
from phaseless.patterns.pattern import Estimate, Pattern
from phaseless.patterns.shrink_wrap import Recipe, shrink_wrap
from phaseless.priors import Support

# No one threshold suits an even grain, a strained one and an object with faint parts.
_RECIPES = Recipe(0.25), Recipe(0.25, 1.4), Recipe(0.15), Recipe(0.2, 1.5), Recipe(0.08)
_FIXED = Recipe(0), Recipe(0, 1.5)
_STEPS, _LONGER, _LONGEST = 120, 40, 600  # of the first start, more for each lost one, and at most
PASSES = 6000
"""No start is begun after so many, unless the user has set a limit on the steps."""
_HEAT, _ROUNDS = 0.15, 10  # of the annealing of each start
_REHEAT, _LAST_ROUNDS, _TEST_ROUNDS = 0.03, 12, 4  # of their mean, and of the test of a parameter
_OTHER_HALF = 0.02  # its weight, which settles only what a start's own half leaves open
_SAME = 0.25  # two starts that differ by less have found one object; a mix with its twin is further
_VOTES, _VOTES_IN_DOUBT, _MISFIT = 4, 6, 0.02  # more where the best leaves this, beyond the noise
_STRAY = 2  # times as far from the best start as the nearest: it votes, but is not averaged
_HELD = 1 / 7
_GAIN, _CHANCE = 0.003, 10  # a parameter must remove this share of the deviance, and so many units


class End(NamedTuple):
    at: Estimate
    deviance: float
    half: int
    recipe: Recipe


class Outcome(NamedTuple):
    at: Estimate
    spread: float
    """The relative distance of the starts from x. If none agree, that of the nearest two."""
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

    def starts(self, given: Array | None, passes: float) -> Iterator[Estimate]:
        """Try starts until enough agree, or the passes are spent. Yield each that is the best."""
        pattern = self.pattern
        first = self.rng.random(pattern.y.shape) < 0.5
        halves = [pattern.weight * np.where(f, 2, _OTHER_HALF).astype("f4") for f in (first, ~first)]
        for turn in count():
            voters = self._voters()
            if (turn and len(voters) >= self._votes_needed()) or pattern.counters.passes >= passes:
                return
            half = int(2 * sum(end.half for end in voters) < len(voters))
            recipe = self._recipe(turn)
            steps = min(_STEPS + _LONGER * (turn - len(voters)), _LONGEST)
            at = self.first_guess(None if turn else given)
            at = shrink_wrap(pattern, at, self.allowed, recipe, steps)
            at = anneal(pattern, at, self.allowed, halves[half], self.free, _HEAT, _ROUNDS)
            end = End(at, pattern.deviance(pattern.predicted(at), pattern.weight)[0], half, recipe)
            if not self.ends or end.deviance < self.ends[0].deviance:
                self.ends = [end, *(self._aligned(other, at.x) for other in self.ends)]
                yield at
            else:
                self.ends.append(self._aligned(end, self.ends[0].at.x))

    def first_guess(self, x: Array | None) -> Estimate:
        """Begin by default with a random density, whose peak lies where the pattern's does."""
        pattern, model = self.pattern, self.pattern.model
        if x is None:
            x = self.rng.random(model.input_shape) * model.carrier(pattern.centroid)
        x = pattern.in_domain(x * (self.allowed is None or self.allowed))
        return self.ends[0].at._replace(x=x) if self.ends else Estimate(x, model.blur**2)

    def _recipe(self, turn: int) -> Recipe:
        """Take the recipes in turn, and between them the one that has done best."""
        recipes = _RECIPES if self.wrap else _FIXED + _RECIPES[:3] * (self.allowed is None)
        if turn >= len(recipes) and turn % 2:
            return self.ends[0].recipe
        recipe = recipes[(turn if turn < len(recipes) else turn // 2) % len(recipes)]
        if self.wrap and self.wrap.threshold:
            recipe = recipe._replace(threshold=self.wrap.threshold, of_peak=True)
        return recipe._replace(blur=self.wrap and self.wrap.blur)

    def _aligned(self, end: End, near: Array) -> End:
        x = self.pattern.model.nearest_twin(end.at.x, near).reshape(near.shape)
        return end._replace(at=end.at._replace(x=self.pattern.in_domain(align(x, near))))

    def _gap(self, end: End) -> float:
        return float(relative_error(end.at.x, self.ends[0].at.x))

    def _voters(self) -> list[End]:
        return [end for end in self.ends if self._gap(end) < _SAME]

    def _votes_needed(self) -> int:
        shared = self.pattern.misfit(self.pattern.predicted(self.ends[0].at)).shared
        return _VOTES_IN_DOUBT if shared > _MISFIT else _VOTES

    def finished(self) -> Outcome:
        """Average the starts that agree, and fit that mean to all the pixels."""
        pattern, voters, best = self.pattern, self._voters(), self.ends[0]
        nearest = min((self._gap(end) for end in voters if end.half != best.half), default=_SAME)
        peers = [end for end in voters if self._gap(end) <= _STRAY * nearest]
        x = np.mean([end.at.x for end in peers], axis=0) * (self.allowed is None or self.allowed)
        at = self._calibrated(best.at._replace(x=x))
        at = anneal(pattern, at, self.allowed, pattern.weight, self.gains, _REHEAT, _LAST_ROUNDS)
        if len(voters) < 2:
            return Outcome(at, min(map(self._gap, self.ends[1:]), default=1), 1)
        peers = [self._aligned(end, at.x) for end in peers]
        spread = np.sqrt(np.mean([relative_error(end.at.x, at.x) ** 2 for end in peers]))
        sides = [[end.at.x for end in peers if end.half == half] for half in (0, 1)]
        halves = np.array([np.mean(side, axis=0) for side in sides]) if all(sides) else None
        return Outcome(at, float(spread), len(voters), halves)

    def _calibrated(self, at: Estimate) -> Estimate:
        """Keep the blur and the background only if each predicts held-out pixels better."""
        pattern = self.pattern
        held = pattern.weight * (self.rng.random(pattern.y.shape) < _HELD)
        stated = {"blur": {"variance": pattern.model.blur**2}, "background": {"background": 0.0}}

        def tested(start: Estimate, free: Collection[str]) -> tuple[Estimate, float]:
            weight = pattern.weight - held
            end = anneal(pattern, start, self.allowed, weight, free, _REHEAT, _TEST_ROUNDS)
            return end, pattern.deviance(pattern.predicted(end), held)[0]

        free = [*self.free]
        if not free:
            return at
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
