"""Reflections with momentum, which shake a spectrogram's phase out of its local minima.

Projections alone freeze vortices into the phase. Here, as in Douglas and Rachford's method, a dual
field piles up what no signal can give, and pushes ever harder where the misfit lasts. Momentum
turns the loud partials, which are heavy. Both fade toward the end of a run, which comes to rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments.framing import Transform
from phaseless.methods.base import Method, State, StoppingRule, unknown
from phaseless.methods.published.griffin_lim import Amplitudes
from phaseless.problems.linear import Problem


class Pace(NamedTuple):
    friction: float  # one less the momentum
    gain: float  # of the dual field; with more than `friction` and `leak`, a run heats up
    leak: float  # of the dual field


# From the first step of a run to its last, as tuned on synthetic speech and music.
BRISK = Pace(0.013, 0.1, 0.022), Pace(0.05, 0.014, 0.03)
"""The best fit in some hundred steps."""
GENTLE = Pace(0.03, 0.05, 0.045), Pace(0.07, 0.006, 0.035)
"""The best fit in under a hundred, from a good one."""
HEAVY = Pace(0.01, 0.012, 0.002), Pace(0.05, 0.04, 0.005)
"""Turns the loud partials against each other, in some thousand steps."""
SHARP = Pace(0.4, 0.4, 0.001), Pace(0.4, 0.4, 0.001)
"""Clears the last small defects."""
_REST, _RESTING = Pace(0.12, 0.002, 0.2), 0.1  # and its share of a run
_MOST_REST = 100  # steps
_OVERSHOOT = 1.25  # of each projection; with momentum, 4/3 would diverge


@dataclass
class Reflecting(State):
    earlier: Array  # z, a step ago
    # The dual field is `field` plus the spectra of `signal`, which spares a transform.
    field: Array
    signal: Array


@dataclass(frozen=True)
class Reflections(Method):
    """One run on one real signal, whose spectra are those of z under `transform`."""

    transform: Transform
    amplitudes: Amplitudes
    paces: tuple[Pace, Pace]
    steps: int
    scale: float = 1
    """Of the problem's amplitudes, over these."""

    def init(self, problem: Problem | None, z: Array) -> Reflecting:
        field = np.zeros(self.amplitudes.least.shape, np.complex64)
        return Reflecting(z, unknown(z), z, field, np.zeros_like(z))

    def step(self, problem: Problem | None, state: Reflecting, iteration: int) -> Reflecting:
        friction, gain, leak = self._pace(iteration)

        def reflect(spectra: Array, frames: slice) -> Array:
            spectra += (field := state.field[:, frames])
            rss = self.amplitudes.impose(spectra, frames)
            field -= gain * spectra
            field *= 1 - leak
            return rss

        ahead = state.z + (1 - friction) * (state.z - state.earlier)
        nearest, misses = self.transform.edit((ahead + state.signal)[0], reflect)
        state.z, state.earlier = ahead + _OVERSHOOT * (nearest - ahead), state.z
        state.signal = (1 - leak) * (state.signal + gain * nearest)
        state.rss = np.sum(misses, axis=0) * self.scale**2
        if problem is not None:
            problem.counters.passes += 1
        return state

    def _pace(self, iteration: int) -> Pace:
        share = iteration / max((1 - _RESTING) * self.steps, self.steps - _MOST_REST)
        if share > 1:
            return _REST
        return Pace(*(a ** (1 - share) * b**share for a, b in zip(*self.paces, strict=True)))

    def stopping_rule(self, problem: Problem, state: Reflecting, goal: Array) -> StoppingRule:
        return _Never()

    def run(self, z: Array) -> Array:
        """Take all the steps unwatched, for a z that is no estimate of the problem's."""
        state = self.init(None, z)
        for iteration in range(1, self.steps + 1):
            state = self.step(None, state, iteration)
        return state.z


class _Never(StoppingRule):
    def finished(self, problem: Problem, state: State, iteration: int) -> None:
        return None
