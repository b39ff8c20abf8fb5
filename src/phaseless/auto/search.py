"""The default strategy: the quickest way first, then other ways for the systems that need them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from phaseless.arrays import TINY, Array, norms
from phaseless.auto.attempt import MOST_ITERATIONS, attempt, conclude, goal_for, magnification
from phaseless.diagnostics.fit import Fit
from phaseless.diagnostics.residuals import OUTLIERS_FROM, Assumptions
from phaseless.diagnostics.verdict import is_accepted
from phaseless.initializers import Flat, Optimal, Random, Start
from phaseless.methods import VAMP
from phaseless.methods.loop import iterate
from phaseless.methods.refinement import Descent, descend
from phaseless.methods.robust import quantile, robust_search
from phaseless.metrics import mode_distance
from phaseless.problem import Problem

_TOGETHER = 1 << 21  # measurements, over all the starts that run as one batch
_CAREFUL = Optimal(angle=0.1)


class Search:
    def __init__(
        self, problem: Problem, assumed: Assumptions, start: Start, rng: np.random.Generator
    ) -> None:
        self.problem, self.assumed, self.rng = problem, assumed, rng
        self.fit = attempt(problem, start(problem, rng), assumed)
        self.was_hard = problem.meter.iterations > 70  # as few matrices without structure are
        self.hopeless = self.fit.spare <= 0
        self.escalated = False

    @property
    def cut_short(self) -> bool:
        return self.problem.meter.budget.iterations_left <= 0

    def doubtful(self) -> Array:
        """Systems for which a better fit may exist."""
        return ~is_accepted(self.fit) & ~self.fit.exact & ~self.hopeless

    def escalate(self) -> None:
        if self.escalated:
            return
        self.escalated = True
        noise, problem = self.assumed.noise, self.problem
        if self.fit.exact.all():
            return
        if problem.modes > 1:
            self._retry(self._merge_modes, ~self.fit.exact & self._nearly_one_mode())
        if noise.outliers is not False:
            roomy = (problem.used >= OUTLIERS_FROM * problem.unknowns) & ~self.hopeless
            suspect = self.fit.heavy_tailed | self.doubtful() | bool(noise.outliers)
            self._retry(self._robust(_CAREFUL), roomy & suspect & ~self.fit.exact)
        self._retry(self._restart(_CAREFUL, Flat(), Random()))
        if self.assumed.fit_background:
            self._retry(self._above_floor)
        if problem.frame.white:
            self._retry(self._pass_messages(_CAREFUL))
        if noise.outliers is not False:
            for _ in range(4 if noise.outliers else 1):
                suspect = self.doubtful() | (self.fit.heavy_tailed & bool(noise.outliers))
                self._retry(self._robust(Random()), roomy & suspect)
        self._retry(self._restart(*[Random()] * 6))
        if problem.frame.white:
            for _ in range(2):
                self._retry(self._pass_messages(Random()))

    def continue_from(self, z: Array) -> None:
        """Try a hint, for the systems that are not exact."""
        self._retry(lambda part, systems: attempt(part, z[systems], self.assumed), ~self.fit.exact)

    def sharpen(self) -> Array:
        """Carry exact fits on until x, not just z, is within tol. Returns the error of x."""
        fit, problem = self.fit, self.problem
        gain = magnification(problem, fit.z)
        blunt = np.flatnonzero(fit.exact & (fit.error * gain > self.assumed.tol) & (fit.spare > 0))
        if len(blunt) and not self.cut_short:
            part, old = problem.take(blunt), fit.take(blunt)
            tighter = replace(self.assumed, tol=self.assumed.tol / (2 * gain[blunt].max()))
            start = Descent(old.z, old.residual, old.error, old.error, old.finished)
            new = conclude(part, start, tighter, old.background, old.outlier)
            fit.z[blunt], fit.residual[blunt], fit.error[blunt] = new.z, new.residual, new.error
            gain = magnification(problem, fit.z)
        return fit.error * gain

    def look_for_rivals(self, systems: Array) -> None:
        """Where the structure of A might allow two answers, see whether other starts find one."""
        fit = self.fit.take(systems)
        part = self.problem.take(systems)
        part = replace(part, meter=part.meter.aside()).without(fit.background, fit.outlier)
        goal = np.full(len(systems), max(goal_for(part, self.assumed)[0], 1e-7))
        own = descend(part, fit.z, goal, MOST_ITERATIONS)
        nearby: Start = lambda problem, rng: own.z + 0.3 * problem.random(rng)  # noqa: E731
        for end in self._ends(part, [nearby] + [Random()] * (7 if part.n <= 256 else 1), goal):
            as_good = end.residual**2 <= own.residual**2 * (1 + 6 / fit.spare) + 100 * goal**2
            apart = mode_distance(end.z, own.z)
            rival = as_good & (apart > np.maximum(3 * fit.error, 1e-3))
            self.fit.rival[systems[rival]] = True
            self.fit.error[systems[rival]] = np.maximum(self.fit.error[systems], apart)[rival]

    def _retry(
        self, way: Callable[[Problem, Array], Fit | None], wanted: Array | None = None
    ) -> None:
        systems = np.flatnonzero(self.doubtful() if wanted is None else wanted)
        if not len(systems) or self.cut_short:
            return
        new = way(self.problem.take(systems), systems)
        if new is None:
            return
        old = self.fit.take(systems)
        same = mode_distance(np.nan_to_num(new.z), old.z) < np.minimum(old.error, new.error)
        better = new.score < old.score
        new.votes = np.where(same, np.maximum(old.votes, new.votes), new.votes)
        self.fit.votes[systems[same]] = new.votes[same]
        self.fit.put(systems[better], new.take(better))
        self.was_hard |= bool((better & ~same).any())

    def _ends(self, problem: Problem, starts: list[Start], goal: Array) -> list[Descent]:
        """Fits of amplitudes from each start; small problems run them as one batch."""
        k, ends = len(problem.y), []
        group = max(1, _TOGETHER // problem.y.size)
        for first in range(0, len(starts), group):
            z = np.concatenate(
                [start(problem, self.rng) for start in starts[first : first + group]]
            )
            copies = np.arange(len(z)) % k
            end = descend(problem.take(copies), z, goal[copies], MOST_ITERATIONS)
            ends += [Descent(*(v[i : i + k] for v in end)) for i in range(0, len(z), k)]
        return ends

    def _restart(self, *starts: Start) -> Callable[[Problem, Array], Fit]:
        def way(problem: Problem, systems: Array) -> Fit:
            old = self.fit.take(systems)
            clean = problem.without(old.background, old.outlier)
            level = clean.mean(np.maximum(clean.y, 0)) + TINY
            root = np.sqrt(level)[:, None, None]
            known: Start = lambda problem, rng: old.z / root  # noqa: E731
            goal = np.full(len(systems), 1e-4)
            ends = self._ends(clean.in_units_of(level), [known, *starts], goal)
            residuals = np.nan_to_num([end.residual for end in ends], nan=np.inf)
            index = residuals.argmin(axis=0), np.arange(len(systems))
            best = Descent(*(np.array(values)[index] for values in zip(*ends, strict=True)))
            new = conclude(
                problem, best._replace(z=best.z * root), self.assumed, old.background, old.outlier
            )
            agree = [mode_distance(np.nan_to_num(end.z), best.z) < new.error for end in ends]
            new.votes = agree[0] * old.votes + np.sum(agree[1:], axis=0)
            return new

        return way

    def _robust(self, start: Start) -> Callable[[Problem, Array], Fit]:
        def way(problem: Problem, systems: Array) -> Fit:
            end, outlier = robust_search(problem, start, self.rng)
            return conclude(problem, end, self.assumed, np.zeros(len(systems)), outlier)

        return way

    def _above_floor(self, problem: Problem, systems: Array) -> Fit | None:
        """A strong background hides the dark entries, on which the start and the search rely."""
        floor = quantile(problem, problem.y, 0.04)
        if not (floor > 0.15).any():
            return None
        raised = replace(problem, y=problem.y - floor[:, None])
        level = raised.mean(np.maximum(raised.y, 0)) + TINY
        raised = raised.in_units_of(level)
        end = descend(raised, _CAREFUL(raised, self.rng), np.full(len(floor), 1e-3), 100)
        end = end._replace(z=end.z * np.sqrt(level)[:, None, None])
        return conclude(problem, end, self.assumed, floor, np.zeros(problem.y.shape, bool))

    def _pass_messages(self, start: Start) -> Callable[[Problem, Array], Fit]:
        def way(problem: Problem, systems: Array) -> Fit:
            goal = np.full(len(systems), 1e-3)
            z = iterate(VAMP(), problem, start(problem, self.rng), goal, 500)["z"]
            return attempt(problem, np.nan_to_num(z), self.assumed)

        return way

    def _nearly_one_mode(self) -> Array:
        sizes = np.linalg.svd(np.nan_to_num(self.fit.z), compute_uv=False)
        return sizes[:, 1] < 0.02 * sizes[:, 0]

    def _merge_modes(self, problem: Problem, systems: Array) -> Fit:
        """A mode that should vanish does so only slowly; once zero, it stays zero."""
        z = self.fit.z[systems]
        leading = np.linalg.svd(z, full_matrices=False)[2][:, 0]
        merged = np.zeros_like(z)
        merged[:, 0] = leading * norms(z)[:, None]
        return attempt(problem, merged, self.assumed)
