"""The quickest way first, then other ways for only the systems that need them."""

from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.auto import retries
from phaseless.auto.attempt import attempt, conclude, magnification
from phaseless.auto.retries import CAREFUL, Retry
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.noise_law import OUTLIERS_FROM, Assumptions
from phaseless.diagnostics.verdict import is_accepted
from phaseless.initializers import Flat, Random, Start
from phaseless.methods.refinement import Descent
from phaseless.metrics import mode_distance
from phaseless.problem import Problem


class Search:
    def __init__(
        self,
        problem: Problem,
        assumed: Assumptions,
        start: Start,
        rng: np.random.Generator,
        hasty: bool = False,
    ) -> None:
        self.problem, self.assumed, self.rng = problem, assumed, rng
        self.fit = attempt(problem, start(problem, rng), assumed, hasty)
        # Matrices without structure rarely take so long, or need a second try.
        self.was_hard = np.full(len(problem.y), problem.meter.iterations > 70)
        self.hopeless = self.fit.spare <= 0
        self.effort = 0

    @property
    def cut_short(self) -> bool:
        return self.problem.meter.budget.iterations_left <= 0

    def doubtful(self) -> Array:
        """Systems for which a better fit may exist."""
        margin = np.where(self.fit.spare < 200, 0.4, 0.8)
        return ~is_accepted(self.fit, margin) & ~self.fit.exact & ~self.hopeless

    def escalate(self, effort: int = 2) -> None:
        """Effort 1 is the retries that usually succeed; 2 is all of them."""
        for ladder in (self._likely, self._unlikely)[self.effort : effort]:
            if not self.fit.exact.all():
                ladder()
        self.effort = max(self.effort, effort)

    def _likely(self) -> None:
        problem, stated = self.problem, bool(self.assumed.noise.outliers)
        if self.assumed.fit_background and problem.frame.rows is not None:
            self._retry(retries.above_floor)  # dim rows were scaled up, and their background too
        if problem.modes > 1:
            self._retry(retries.drop_weakest_mode, retries.has_a_faint_mode(self.fit))
            missed = retries.has_a_faint_mode(self.fit) | retries.may_hide_a_mode(self.fit)
            self._retry(retries.renew_weakest_mode, missed & ~self.hopeless | self.doubtful())
        self._robustly(CAREFUL, 1, self.fit.heavy_tailed | stated)
        if problem.frame.white:
            self._retry(retries.pass_messages(CAREFUL), self.doubtful() & (self.fit.error > 0.2))
        self._retry(retries.restart(CAREFUL, Flat(), Random()))
        if problem.modes > 1 and not problem.separate:
            few = self.fit.spare < 2.5 * problem.unknowns
            loose = retries.has_a_loose_mode(self.fit) & (few | self.fit.heavy_tailed)
            self._retry(retries.vary_weakest_mode, loose & ~self.hopeless)

    def _unlikely(self) -> None:
        if self.assumed.fit_background and self.problem.frame.rows is None:
            self._retry(retries.above_floor)
        stated = bool(self.assumed.noise.outliers)
        turns = 2 if self.problem.parts == 1 else 4  # two parts make the weaker start
        for turn, brightest in enumerate((0.7, 0.6, 0.8, 0.5, 0.65, 0.75)):
            junk = self.fit.heavy_tailed & (self.fit.error > 0.1)
            wanted = (junk | self.doubtful()) if stated or turn == 0 else junk & (turn < turns)
            self._robustly(CAREFUL, brightest, wanted)
        # With ample equations, a fit that is still this poor is no local minimum.
        promising = (self.fit.error < 0.35) | (self.fit.spare < 3 * self.problem.unknowns)
        self._retry(retries.restart(*[Random()] * 6), self.doubtful() & promising)
        if self.problem.frame.white:
            for boldness in (1.4, 1.8) if self.problem.m < 2 * self.problem.unknowns else ():
                self._retry(retries.pass_messages(Random(), boldness))

    def _robustly(self, start: Start, brightest: float, wanted: Array) -> None:
        if self.assumed.noise.outliers is not False:
            roomy = self.problem.used >= OUTLIERS_FROM * self.problem.unknowns
            wanted = wanted & roomy & ~self.fit.exact & ~self.hopeless
            self._retry(retries.robust(start, brightest), wanted)

    def continue_from(self, z: Array, other: Fit, retry: Retry = retries.RESUME) -> None:
        """Try z, with the background and the outliers of another model's fit."""
        systems = ~self.fit.exact
        hint = replace(other, z=z, background=other.background * other.has_background)
        self._retry(lambda part, old, *rest: retry(part, hint.take(systems), *rest), systems)

    def _retry(self, retry: Retry, wanted: Array | None = None) -> None:
        systems = np.flatnonzero(self.doubtful() if wanted is None else wanted)
        if not len(systems) or self.cut_short:
            return
        old = self.fit.take(systems)
        new = retry(self.problem.take(systems), old, self.assumed, self.rng)
        if new is None:
            return
        same = mode_distance(new.z, old.z) < np.minimum(old.error, new.error)
        better = new.score < old.score
        new.votes = np.where(same, np.maximum(old.votes, new.votes), new.votes)
        self.fit.votes[systems[same]] = new.votes[same]
        self.fit.put(systems[better], new.take(better))
        self.was_hard[systems[better & ~same]] = True

    def sharpen(self) -> Array:
        """Carry exact fits on until x, not just z, is within tol. Returns the error of x."""
        fit, problem = self.fit, self.problem
        gain = magnification(problem, fit.z)
        blunt = fit.exact & (fit.error * gain > self.assumed.tol) & (fit.spare > 0) & ~fit.rival
        if blunt.any() and not self.cut_short:
            part, old = problem.take(blunt), fit.take(blunt)
            excess = np.maximum(gain, fit.error * gain / (fit.residual + 1e-17))[blunt].max()
            tighter = replace(self.assumed, tol=self.assumed.tol / (2 * excess))
            start = Descent(old.z, old.residual, old.error, old.error, old.finished)
            new = conclude(part, start, tighter, old.background, old.outlier)
            fit.z[blunt], fit.residual[blunt], fit.error[blunt] = new.z, new.residual, new.error
            fit.background[blunt] = new.background
            gain = magnification(problem, fit.z)
        return fit.error * gain
