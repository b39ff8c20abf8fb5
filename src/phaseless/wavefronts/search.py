"""From a start to the finished fit."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phaseless.likelihoods import Noise
from phaseless.wavefronts.choice import Choice, CrossValidation, shared_loss
from phaseless.wavefronts.descent import Descent, Jacobian
from phaseless.wavefronts.detail import Detail
from phaseless.wavefronts.frames import outliers, with_noise_law
from phaseless.wavefronts.problem import StarProblem
from phaseless.wavefronts.unknowns import AMPLITUDE_ORDER, PHASE_ORDER, Estimate

_AHEAD = 2  # radial orders beyond those in use, so that a missing odd or even one hides nothing
_MOST_ROUNDS = 8
_STEPS, _ENOUGH = 8, 1e-3
_FINER, _SCATTERED = 1.15, 1.6  # times the cells that a start needs; the second with fine detail
_SETTLED, _CHANCE = 0.15, 300  # of the misfit, and variances: a round that gains less is the last
_GRID_MISFIT, _FELT = 0.025, 0.25  # of the amplitudes, and of the loss
_ALIKE = 0.2  # in the logarithm: a smaller change of the noise law is not worth a new Jacobian
_SLOWING = 0.8  # of the loss: while Zernike terms leave less, finer detail must wait


class Search:
    """The fit of the sharp frames. It frees the `wanted` groups, and tests the `open_` ones."""

    def __init__(
        self,
        problem: StarProblem,
        wanted: Collection[str],
        open_: Collection[str],
        noise: Noise,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.frames, self.whole = problem, problem.frames, problem.frames.sharp()
        self.descent = Descent(problem, self.whole)
        self.wanted, self.open_, self.noise, self.rng = wanted, open_, noise, rng
        self.detail: Detail | None = None
        self.worst = 0.0  # the misfit before any detail was fitted
        self.jacobian: Jacobian | None = None

    def run(self, at: Estimate) -> None:
        """Choose the unknowns and fit them, by turns, until that gains no more."""
        unknowns = self.problem.unknowns
        moved = at.values != unknowns.stated
        names = {*unknowns.names[moved].tolist()} & {*self.open_} | {*self.wanted}
        orders = [unknowns.order[moved & (unknowns.names == n)] for n in ("phase", "amplitude")]
        self.choice = Choice(frozenset(names), *(int(order.max(initial=0)) for order in orders))
        self._weigh(at)
        for _ in range(_MOST_ROUNDS):
            if not self.problem.goes_on():
                return
            order, loss = self.choice.phase, self.point.loss
            self._choose()
            if self._feels_the_grid():
                self.descent = replace(self.descent, cells=unknowns.model.input_shape[0])
                loss = np.inf
            elif self.choice.phase <= order or self.point.loss > _SLOWING * loss:
                self._add_detail()
            worthwhile = _SETTLED * self._excess + _CHANCE * self.descent.variance(self.point)
            is_settled = loss - self.point.loss < worthwhile and self.choice.phase < order + _AHEAD
            self._weigh(self.point.at)
            if is_settled:
                break
        self._descend()

    @property
    def _excess(self) -> float:
        return shared_loss(self.point.residuals)

    @property
    def _is_close(self) -> bool:
        """The misfit is no more than two ways to draw the aperture's edge would leave."""
        return self._excess < _GRID_MISFIT**2 * self.descent.view.energy

    def _feels_the_grid(self) -> bool:
        """Tell whether the frames are so clean that the fit needs all the cells of x."""
        size = self.problem.unknowns.model.input_shape[0]
        if self.descent.cells >= size or self.detail is not None or not self._is_close:
            return False
        finer = replace(self.descent, cells=size).point(self.point.at)
        return bool(np.sum((finer.residuals - self.point.residuals) ** 2) > _FELT * self.point.loss)

    def _weigh(self, at: Estimate, margin: float = _FINER) -> None:
        """Choose the cells, and find the noise and the outliers, for an estimate."""
        descent = self.descent.on(self.whole, at, margin)
        descent.cells = max(descent.cells, self.descent.cells)
        point = descent.point(at)
        view, self.law = with_noise_law(self.whole, point.light, self.frames.gain_of(self.noise))
        self.outliers = outliers(view, point.light) & (self.noise.outliers is not False)
        if self.jacobian is not None and abs(np.log(view.floor / self.descent.view.floor)) < _ALIKE:
            view = replace(view, floor=self.descent.view.floor)
        else:
            self.jacobian = None
        self.descent = replace(descent, view=replace(view, weight=view.weight * ~self.outliers))
        self.point = self.descent.point(at, point.image)

    def survey(self) -> tuple[Choice, Jacobian, CrossValidation]:
        """Return the widest choice that is worth a look, and the cross-validation within it."""
        descent, order = self.descent, min(self.choice.phase + _AHEAD, PHASE_ORDER)
        widest = Choice(
            frozenset({*self.wanted, *self.open_}),
            order,
            min(self.choice.amplitude + _AHEAD, AMPLITUDE_ORDER),
        )
        self.jacobian = descent.fresh(self.jacobian, self.point, widest.flags(descent.unknowns))
        return (
            widest,
            self.jacobian,
            CrossValidation(descent, self.point, self.jacobian, self.worst),
        )

    def _choose(self) -> None:
        widest, _, tests = self.survey()
        self.choice = tests.best(self.choice, self.open_, widest)
        unknowns, at = self.problem.unknowns, self.point.at
        pinned = np.where(self.choice.flags(unknowns), at.values, unknowns.stated)
        if (pinned != at.values).any():  # the others make up for that, if a linear step can
            ends = (replace(at, values=v) for v in (pinned, at.values + tests.step(self.choice)))
            self.point = min(map(self.descent.point, ends), key=lambda point: point.loss)
        self._descend()

    def _descend(self) -> None:
        free = self.choice.flags(self.problem.unknowns)
        self.point, self.jacobian = self.descent.descend(
            self.point, free, _STEPS, _ENOUGH, self.jacobian
        )

    def _add_detail(self) -> None:
        if len(self.point.light) < 2 or not self.problem.goes_on():
            return
        detail = Detail(self.descent, self.point, self._is_close, self.rng)
        if self.detail is None and detail.is_shown:  # it scatters light further than the rays go
            self.worst = self._excess
            self._weigh(self.point.at, _SCATTERED)
            detail = Detail(self.descent, self.point, self._is_close, self.rng)
        if detail.is_shown or self.detail is not None:
            self.point, self.detail = detail.fitted(self.point, self.detail), detail
