"""What Zernike terms cannot hold, such as a spider or a polishing mark, cell by cell.

The prior's spectrum is measured: only what the frames agree on counts as the pupil's.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion

from phaseless.arrays import TINY, Array
from phaseless.wavefronts.choice import dependence
from phaseless.wavefronts.descent import Descent, Point
from phaseless.wavefronts.unknowns import cosines

_FIRST_RING, _WIDENING = 6, 2**0.5  # in half periods across the pupil
_DRAWS = 2  # of noise, which give the curvature of a ring
_FOUND, _KEPT = 5, 2.5  # standard errors, for some ring to start a fit, and for each to join it
_NEEDED = 3.5  # takes the place of the first where the fit clearly lacks something
_LARGEST = 0.3**2  # of a ring's variance, up to which the frames are about linear in it
_EDGE = 3  # cells
_SENSED = 0.03  # of the largest curvature: finer terms send their light past the frames
_STEPS, _ENOUGH = 25, 5e-5


class Detail:
    """Cosine terms of the phase and of the amplitude, in rings of like frequency.

    Arrays have an axis for those two kinds, and then one for the rings.
    """

    def __init__(
        self, descent: Descent, point: Point, is_close: bool, rng: np.random.Generator
    ) -> None:
        self.descent, size = descent, descent.cells
        self.noise = descent.variance(point) * dependence(descent, point)
        self.basis = cosines(size, size)
        frequency = np.maximum(np.hypot(*np.indices((size, size))) / _FIRST_RING, 0.9)
        self.ring = np.floor(np.log(frequency) / np.log(_WIDENING)).astype(int) + 1
        self.sizes = np.bincount(self.ring.ravel())

        # White noise, pulled back, has the curvature as its variance.
        draws = rng.standard_normal((_DRAWS, *point.light.shape), "f4")
        each = self._means(np.mean([self._gradients(point, v) ** 2 for v in draws], axis=0))
        self.curvature = each.sum(axis=1) + TINY
        pairs = np.maximum(self.curvature**2 - np.sum(each**2, axis=1), 0.05 * self.curvature**2)

        # No two grids draw an edge alike, so in a close fit the cells beside one prove nothing.
        aperture = descent.unknowns.instrument(point.at).transmission(size)
        inner = binary_erosion(aperture > aperture.max() / 2, iterations=_EDGE)
        pulls = self._gradients(point, point.residuals, inner if is_close else 1)
        scatter = self._means(np.sum(pulls**2, axis=1))
        agreed = self._means(pulls.sum(axis=1) ** 2) - scatter
        sureness = (
            agreed
            / np.maximum(scatter, descent.variance(point) * self.curvature)
            * (self.sizes / 2) ** 0.5
        )
        sureness *= self.curvature > _SENSED * self.curvature.max()
        self.is_shown = bool(sureness.max() > (_FOUND if is_close else _NEEDED))
        # Either kind passes in part for the other, so the clearer one goes first.
        kind = np.arange(2)[:, None] == np.maximum(sureness, 0).sum(axis=1).argmax()
        self.power = agreed / pairs * (sureness > _KEPT) * kind * self.is_shown

    def _means(self, values: Array) -> Array:
        sums = [np.bincount(self.ring.ravel(), one) for one in values.reshape(-1, self.ring.size)]
        return np.reshape(sums, (*values.shape[:-2], -1)) / self.sizes

    def _gradients(self, point: Point, residuals: Array, where: Any = 1) -> Array:
        """Return each frame's Jᵀr, as (2, frames, terms, terms)."""
        descent, size = self.descent, self.descent.cells
        descent.problem.spend(0.5)
        maps = point.image.pullback(residuals * descent.view.slope(point.light))
        maps[1] *= descent.unknowns.smooth(point.at, size)[0]
        maps[1] *= descent.unknowns.instrument(point.at).transmission(size)
        return self.basis.T @ (maps * where) @ self.basis

    @property
    def _known(self) -> Array:
        """The share of each ring's power that the frames determine."""
        return self.power * self.curvature / (self.power * self.curvature + self.noise)

    @property
    def error(self) -> float:
        """The relative error that is left in these terms, and in all finer ones."""
        rings = self.power * self.sizes
        # Those that are too fine to be seen are taken to hold as much as the finest that is.
        unseen = sum(kind[kind > 0][-1:].sum() for kind in rings)
        return float(np.sqrt(np.sum(rings * (1 - self._known)) + unseen))

    def fitted(self, point: Point, earlier: "Detail | None") -> Point:
        """Return the most probable terms, by L-BFGS in coordinates of equal curvature."""
        from scipy.optimize import minimize

        first = np.zeros((2, *self.ring.shape))
        if earlier is not None and point.at.detail is not None:
            size, rings = len(earlier.ring), len(earlier.sizes)
            first[:, :size, :size] = point.at.detail
            # MacKay's estimate of the power that has been fitted, and so no longer shows.
            self.power[:, :rings] += earlier._means(point.at.detail**2) / (earlier._known + TINY)
        # Coarse terms have no less power than fine ones, though Zernike terms may hide it.
        self.power = np.minimum(self.power, _LARGEST / self.sizes)
        self.power = np.maximum.accumulate(self.power[:, ::-1], axis=1)[:, ::-1]

        descent, free = self.descent, (self.power > 0)[:, self.ring]
        prior = self.noise / self.power[:, self.ring][free]
        scale = np.sqrt(self.noise / (self.curvature[:, self.ring][free] + prior))
        camera, latest = (point.image.colours, point.image.down, point.image.across), point

        def loss(z: Array) -> tuple[float, Array]:
            nonlocal latest
            terms = np.zeros(free.shape, "f4")
            terms[free] = values = z * scale
            at = replace(point.at, detail=terms)
            latest = descent.point(at, descent.image(at, camera))
            pull = self._gradients(latest, latest.residuals).sum(axis=1)[free] - prior * values
            return (latest.loss + prior @ values**2) / self.noise / 2, -scale * pull / self.noise

        def watch(z: Array) -> None:
            if not descent.stepped(latest):
                raise StopIteration

        options = {"maxiter": _STEPS, "ftol": _ENOUGH}
        z = first[free] / scale
        loss(minimize(loss, z, jac=True, method="L-BFGS-B", callback=watch, options=options).x)
        return latest
