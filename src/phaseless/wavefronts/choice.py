"""Which unknowns to free: those that predict held-out rows of the frames better.

Near a fit, the Jacobian tells where any other fit would end. So every choice is cross-validated
without another pass.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.wavefronts.descent import Descent, Jacobian, Point, bounded_step
from phaseless.wavefronts.unknowns import Unknowns

ALWAYS = "flux", "level"
_RIVALS = {"blur", "fill"}  # more of one is less of the other
# These can stand in for any flaw, so each must remove a good share of the misfit.
_PLIANT, _MAIN_CAUSE = {"na", "bandwidth", "obscuration", "distances", "shifts"}, 0.25
_REMEMBERED = 0.15  # of the misfit that the pupil's cells have taken up, which still counts
_LEAST_GAIN = 6  # variances; one unknown in a hundred gains so much by chance
_GROUP = 3  # times that for a parameter of the instrument, whose stated value is to be believed
_BLOCK = 3  # λ/D, over which the errors of a model hang together


@dataclass(frozen=True)
class Choice:
    """The groups that are free, and the radial orders of the pupil's Zernike terms."""

    names: frozenset[str]
    phase: int
    amplitude: int

    def flags(self, unknowns: Unknowns) -> Array:
        stretch = ["stretch"] * ("distances" in self.names)
        return unknowns.flags([*ALWAYS, *self.names, *stretch], self.phase, self.amplitude)


def dependence(descent: Descent, point: Point) -> float:
    """Return how many residuals move together: 1 for noise, and more for an imperfect model."""
    count, rows, columns = point.residuals.shape
    side = max(min(round(_BLOCK / descent.view.step), rows // 2, columns // 2), 1)
    whole = point.residuals[:, : rows // side * side, : columns // side * side]
    sums = whole.reshape(count, rows // side, side, -1, side).sum(axis=(2, 4))
    return max(float(np.square(sums).sum() / (np.square(whole).sum() + TINY)), 1)


def shared_loss(residuals: Array) -> float:
    """Return the part of the loss that neighbouring pixels clearly share. Noise has none."""
    values = residuals.astype(float)
    pairs = (values[:, 1:], values[:, :-1]), (values[..., 1:], values[..., :-1])
    shared = max(np.vdot(*pair) for pair in pairs)
    return float(max(shared - 2 * np.sqrt(values.size) * np.mean(values**2), 0))


class CrossValidation:
    """The held-out loss of any choice among the columns of a Jacobian."""

    def __init__(self, descent: Descent, point: Point, jacobian: Jacobian, worst: float) -> None:
        self.unknowns, self.values, self.loss = descent.unknowns, point.at.values, point.loss
        self.curvatures, self.gradients = jacobian.curvatures, jacobian.gradients(point.residuals)
        self.variance = descent.variance(point) * dependence(descent, point)
        self.excess = max(shared_loss(point.residuals), _REMEMBERED * worst)
        prior = descent.variance(point) / self.unknowns.spread**2
        self.curvature = self.curvatures.sum(axis=0) + np.diag(prior)
        self.gradient = self.gradients.sum(axis=0) + prior * (self.unknowns.stated - self.values)
        self._known: dict[Choice, float] = {}

    def step(self, choice: Choice) -> Array:
        """Return the step to a choice's fit of all rows."""
        free = choice.flags(self.unknowns)
        return bounded_step(self.unknowns, self.values, self.curvature, self.gradient, free)

    def held_out(self, choice: Choice) -> float:
        if choice not in self._known:
            loss, free = self.loss, choice.flags(self.unknowns)
            for curvature, gradient in zip(self.curvatures, self.gradients, strict=True):
                others = self.curvature - curvature, self.gradient - gradient
                step = bounded_step(self.unknowns, self.values, *others, free)
                loss += step @ curvature @ step - 2 * gradient @ step
            self._known[choice] = loss
        return self._known[choice]

    def _cost(self, choice: Choice) -> float:
        parts = _GROUP * len(choice.names) + choice.phase + choice.amplitude
        cost = _LEAST_GAIN * self.variance * parts + _MAIN_CAUSE * self.excess * len(
            choice.names & _PLIANT
        )
        return self.held_out(choice) + cost

    def best(self, choice: Choice, open_: Collection[str], widest: Choice) -> Choice:
        """Free and fix groups in turn. The second round drops what only stood in for another."""
        for _ in range(3):
            before = choice
            for name in open_:
                names = choice.names ^ {name}
                names -= _RIVALS - {name} if name in _RIVALS else set()
                names |= {"stretch"} if "distances" in names else set()
                choice = min(choice, replace(choice, names=names), key=self._cost)
            phases = (replace(choice, phase=order) for order in range(2, widest.phase + 1))
            choice = min(phases, key=self._cost)
            others = (replace(choice, amplitude=order) for order in range(widest.amplitude + 1))
            if (choice := min(others, key=self._cost)) == before:
                break
        return choice

    def gain(self, choice: Choice, names: Collection[str]) -> float:
        """Return the share of the held-out loss that freeing some groups has removed."""
        without = self.held_out(replace(choice, names=choice.names - {*names}))
        return float(1 - self.held_out(choice) / (without + TINY))
