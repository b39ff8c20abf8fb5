"""Levenberg–Marquardt steps on the unknowns, with the Jacobian written out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from phaseless.arrays import Array
from phaseless.instruments import pupil
from phaseless.instruments.star_image import StarImage
from phaseless.runtime import memory
from phaseless.wavefronts.frames import View
from phaseless.wavefronts.problem import StarProblem
from phaseless.wavefronts.unknowns import PER_FRAME, PHASE_ORDER, Estimate, Unknowns, term_count

FOLDS = 4
_DIFFERENCES = {"na": 1e-3, "blur": 2e-3, "fill": 0.05, "bandwidth": 1e-3, "obscuration": 0.01}
_ROUNDING = 1e-5  # of the roots: single precision cannot fit more closely
_STALE = 0.25  # relative; after a smaller change of the pupil, the old Jacobian still serves
_FEWEST_CELLS, _MOST_CELLS = 32, 1.5  # the second times those of x
_STRAY, _TAILS = 1e-3, 8  # the share of rays that may wrap; and λ/D of diffraction about the others
_TRIES = 6  # of ever shorter steps


class Point(NamedTuple):
    """An estimate with the frames that it predicts."""

    at: Estimate
    image: StarImage
    light: Array
    residuals: Array

    @property
    def loss(self) -> float:
        return float(np.square(self.residuals).sum(dtype=float))


@dataclass
class Jacobian:
    """The slopes of the residuals. Each frame has the shared columns, and some of its own."""

    image: StarImage
    free: Array
    columns: Array
    """(frames, columns, rows, pixels of a row)."""
    places: Array
    """(frames, columns), in the vector of unknowns."""
    band: int
    """Rows that lie together in one fold."""

    def _folds(self, frame: int) -> Array:
        return (np.arange(self.columns.shape[2]) // self.band + frame) % FOLDS

    @cached_property
    def curvatures(self) -> Array:
        """JᵀJ of each fold."""
        total = np.zeros((FOLDS, len(self.free), len(self.free)))
        for frame, (columns, places) in enumerate(zip(self.columns, self.places, strict=True)):
            for fold in range(FOLDS):
                part = columns.compress(self._folds(frame) == fold, axis=1).reshape(len(places), -1)
                total[fold, places[:, None], places] += part @ part.T
        return total

    def gradients(self, residuals: Array) -> Array:
        """Return Jᵀr of each fold."""
        total, by_row = (
            np.zeros((FOLDS, len(self.free))),
            np.vecdot(self.columns, residuals[:, None]),
        )
        for frame, places in enumerate(self.places):
            total[:, places] += (np.arange(FOLDS)[:, None] == self._folds(frame)) @ by_row[frame].T
        return total


def solved(matrix: Array, vector: Array) -> Array:
    """Solve with a curvature whose rounding errors may outweigh its softest directions."""
    scale = np.diag(matrix) ** -0.5
    matrix = matrix * scale * scale[:, None]
    for ridge in (1e-6, 1e-4, 1e-2):
        try:
            factor = cho_factor(matrix + ridge * np.eye(len(scale)), check_finite=False)
            return (scale * cho_solve(factor, (scale * vector.T).T, check_finite=False).T).T
        except np.linalg.LinAlgError:
            continue
    return np.zeros_like(vector)


@dataclass
class Descent:
    """The fit of one view of the frames."""

    problem: StarProblem
    view: View
    cells: int = 48
    """Across the pupil. With fewer, its rim would be too coarse for frames that are sharp."""

    @property
    def unknowns(self) -> Unknowns:
        return self.problem.unknowns

    def rays(self, at: Estimate) -> Array:
        """Return where an estimate's rays land (2, frames, rays), in λ/D from the axis."""
        model, size = self.unknowns.instrument(at), _FEWEST_CELLS
        phases = self.unknowns.smooth(at, size)[1] + model.known_phases(size)
        inside = pupil.radii(size) < 1
        whole = inside[:-1, :-1] & inside[1:, :-1] & inside[:-1, 1:]
        steps = np.array([phases[:, 1:, :-1], phases[:, :-1, 1:]]) - phases[:, :-1, :-1]
        shifts = model.parameters["shifts"].T[..., None] * model.step
        return steps[..., whole] * size / (2 * np.pi) + shifts

    def on(self, view: View, at: Estimate, margin: float = 1) -> "Descent":
        """Return the fit of a view, with so many cells that no ray of an estimate wraps into it."""
        low, high = np.quantile(self.rays(at).reshape(2, -1), [_STRAY, 1 - _STRAY], axis=1)
        first, last = view.bounds.T
        needed = max(_FEWEST_CELLS, *last - first, *high - first + _TAILS, *last - low + _TAILS)
        most = _MOST_CELLS * self.unknowns.model.input_shape[0]
        return replace(self, view=view, cells=pupil.quick_size(min(margin * needed, most)))

    def image(self, at: Estimate, camera: tuple[Array, Array, Array] | None = None) -> StarImage:
        model, size = self.unknowns.instrument(at), self.cells
        self.problem.spend(0.5)
        return model.image(
            *self.unknowns.maps(at, size), camera or model.camera(size, self.view.mixes)
        )

    def point(self, at: Estimate, image: StarImage | None = None) -> Point:
        image = image or self.image(at)
        light = image.frames + self.unknowns.floor(at)
        return Point(at, image, light, self.view.residuals(light))

    def stepped(self, point: Point) -> bool:
        """Count a step, and tell whether another may follow."""
        return self.problem.took_a_step(point.at, point.loss / self.view.energy)

    def variance(self, point: Point) -> float:
        """Return the mean squared residual, which stands for the noise."""
        return point.loss / self.view.count + _ROUNDING**2

    def jacobian(self, point: Point, free: Array) -> Jacobian:
        unknowns, at, image, size = self.unknowns, point.at, point.image, self.cells
        model, (count, *shape) = unknowns.instrument(at), point.light.shape
        places = {
            name: own.reshape(count, -1)
            if name in PER_FRAME
            else np.tile(own[free[own]], (count, 1))
            for name, own in unknowns.places.items()
            if free[own].any() or name == "amplitude"
        }
        edges = np.cumsum([own.shape[1] for own in places.values()])
        memory.require(4 * int(edges[-1]) * point.light.size, "The Jacobian of so many frames")
        columns = np.zeros((count, edges[-1], *shape), "f4")
        parts = dict(zip(places, np.split(columns, edges[:-1], axis=1), strict=True))

        if (colours := max(len(image.colours) // 3, 1)) < len(image.colours):  # enough for slopes
            image = self.image(at, model.camera(size, self.view.mixes, colours))
        basis = pupil.terms(term_count(PHASE_ORDER), size)[1:]
        phases, amplitudes = (basis[: parts[name].shape[1]] for name in ("phase", "amplitude"))
        image.add_tangents(phases, amplitudes, columns[:, : edges[1]])
        if "stretch" in parts:
            image.add_tangents(model.sag(size).astype("f4")[None], basis[:0], parts["stretch"])
            if "distances" in parts:
                parts["distances"][:] = parts["stretch"] * unknowns.depth
            parts["stretch"] *= unknowns.model.parameters["distances"][:, None, None, None]
        self.problem.spend(edges[1] / 2)
        for name, part in parts.items():
            if name in ("flux", "gains"):
                part[:, 0] = point.image.frames
            elif name in ("level", "background"):
                part[:] = 1
            elif name == "shifts":  # a shift is a tilt
                part[:] = parts["phase"][:, 1::-1] * (np.pi * model.step / 2)
            elif name in _DIFFERENCES:
                part[:, 0] = self._difference(
                    at, name, point.image if name == "bandwidth" else image
                )
        columns *= self.view.slope(point.light)[:, None]
        band = max(round(1 / self.view.step), 1)
        return Jacobian(point.image, free, columns, np.hstack([*places.values()]), band)

    def _difference(self, at: Estimate, name: str, image: StarImage) -> Array:
        step = _DIFFERENCES[name] * (
            -1 if name == "fill" and self.unknowns.of(at, name) > 0.5 else 1
        )
        moved = self.unknowns.changed(at, **{name: self.unknowns.of(at, name) + step})
        colours = max(len(image.colours), 2 * (name == "bandwidth"))
        camera = self.unknowns.instrument(moved).camera(self.cells, self.view.mixes, colours)
        return (self.image(moved, camera).frames - image.frames) / step

    def fresh(self, old: Jacobian | None, point: Point, free: Array) -> Jacobian:
        """Return a Jacobian for a point: the old one, if it still serves."""
        if old is None or (free & ~old.free).any() or point.image.distance(old.image) > _STALE:
            return self.jacobian(point, free)
        return old

    def descend(
        self, point: Point, free: Array, steps: int, enough: float, jacobian: Jacobian | None = None
    ) -> tuple[Point, Jacobian | None]:
        """Step until less than a share `enough` of the loss is left to gain."""
        unknowns, damping = self.unknowns, 1e-4
        for _ in range(steps if self.problem.goes_on() else 0):
            jacobian = self.fresh(jacobian, point, free)
            prior, values = self.variance(point) / unknowns.spread**2, point.at.values
            curvature = jacobian.curvatures.sum(axis=0) + np.diag(prior)
            gradient = jacobian.gradients(point.residuals).sum(axis=0)
            gradient += prior * (unknowns.stated - values)
            before = point.loss + prior @ (values - unknowns.stated) ** 2
            for _ in range(_TRIES):
                damped = curvature + np.diag(damping * np.diag(curvature))
                change = bounded_step(unknowns, values, damped, gradient, free)
                trial = self.point(replace(point.at, values=values + change))
                gain = before - trial.loss - prior @ (trial.at.values - unknowns.stated) ** 2
                if gain > 0 or gradient @ change < enough * before:
                    break
                damping = max(10 * damping, 1e-2)
            if not gain > 0:
                break
            point, damping = trial, damping / 10
            if not self.stepped(point) or gain < enough * before:
                break
        return point, jacobian


def bounded_step(
    unknowns: Unknowns, values: Array, curvature: Array, gradient: Array, free: Array
) -> Array:
    """Return Newton's step. What is not free returns to its stated value, and bounds hold."""
    change, free = np.where(free, 0, unknowns.stated - values), free.copy()
    least, most = unknowns.least - values, unknowns.most - values
    while True:
        pull = (gradient - curvature @ (change * ~free))[free]
        change[free] = solved(curvature[np.ix_(free, free)], pull)
        if not (beyond := free & ((change < least) | (change > most))).any():
            return change
        change, free = np.clip(change, least, most), free & ~beyond
