"""What a finished search shows: its misfit, its error bars, and whether a twin fits as well."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.instruments import pupil
from phaseless.wavefronts.choice import shared_loss
from phaseless.wavefronts.descent import solved
from phaseless.wavefronts.frames import View
from phaseless.wavefronts.search import Search
from phaseless.wavefronts.unknowns import GROUPS, PER_FRAME, PHASE_ORDER, term_count

_LAW_DOUBT = 0.05  # of the noise's variance, which its fitted law may miss
_AS_GOOD = 25  # variances: a twin that fits worse by less is not ruled out
_MOVED, _DEFOCUS = 0.3, 0.5  # of the planes' spacing, and radians rms: no stage errs by both
_SWAPPED = 0.15  # of the misfit, which an exchange of two frames must remove
_FEWEST_FRAMES, _LOW_ORDER = 3, 4  # for a jackknife; and the radial order that any two frames fix
_PINNED = 100  # times a frame's own curvature


class Assessment:
    """Errors are relative, or in radians."""

    def __init__(self, search: Search) -> None:
        self.search, self.descent, self.point = search, search.descent, search.point
        self.problem, self.unknowns, self.view = (
            search.problem,
            self.descent.unknowns,
            self.descent.view,
        )
        _, self.jacobian, self.tests = search.survey()

    def gain(self, parameter: str) -> float:
        """Return the share of the held-out loss that freeing a parameter has removed."""
        groups = [group for group, name in GROUPS.items() if name == parameter]
        return self.tests.gain(self.search.choice, groups)

    @property
    def law(self) -> tuple[float, float]:
        """The variance of a dark pixel, and the gain, in the user's units."""
        unit, binned = self.search.frames.unit, self.search.frames.binning**2
        return self.search.law[0] * unit**2 * binned, self.search.law[1] * unit * binned

    @property
    def outliers(self) -> Array:
        down, across = self.view.mixes
        return down.T @ self.search.outliers @ across > 0

    @property
    def residual(self) -> float:
        dark = self.unknowns.dark[:, None, None]
        measured, predicted = (
            np.sqrt(np.maximum(light + dark, 0))[self.view.weight > 0]
            for light in (self.view.y, self.point.light)
        )
        return float(np.linalg.norm(predicted - measured) / (np.linalg.norm(measured) + TINY))

    @cached_property
    def _plain(self) -> View:
        return replace(self.view, about=None)

    def misfit(self, frames: slice = slice(None)) -> float:
        """Return the error of some frames' predicted amplitudes, beyond the noise."""
        view, light = self._plain, self.point.light
        misses = view.residuals(light)[frames].astype(float)
        noise = self.search.law[1] / 4 * np.count_nonzero(view.weight[frames])  # the root evens it
        # Neighbouring pixels share a misfit, unless they are very coarse.
        excess = max(
            shared_loss(misses),
            np.sum(misses**2) - (1 + _LAW_DOUBT) * noise - 3 * noise * (2 / misses.size) ** 0.5,
        )
        signal = np.sum((2 * view.slope(light) * self.point.image.frames)[frames] ** 2, dtype=float)
        return float(np.sqrt(excess / (signal + excess + TINY)))

    def misplaced(self) -> Array:
        """Flag the frames that have moved far, or fit better in another's place or past an end."""
        depths = self.unknowns.model.parameters["distances"]
        spacing = np.ptp(depths) / max(len(np.unique(depths)) - 1, 1)
        moves = abs(self.unknowns.of(self.point.at, "distances"))
        moved = moves > max(_MOVED * spacing / self.unknowns.depth, _DEFOCUS)

        image, ends = self.point.image, [depths.argmin(), depths.argmax()]
        sag = self.unknowns.instrument(self.point.at).sag(self.descent.cells)
        phases = (image.phases[ends] + np.multiply.outer([-spacing, spacing], sag)).astype("f4")
        beyond = replace(image, phases=phases, down=image.down[ends], across=image.across[ends])
        losses = self._losses(np.concatenate([image.frames, beyond.frames]))
        gains, past = np.split(np.diag(losses)[:, None] - losses, [len(depths)], axis=1)
        least = _AS_GOOD * self.tests.variance + _SWAPPED * shared_loss(self.point.residuals)
        return moved | (np.hstack([gains + gains.T, past]) > least).any(axis=1)

    def _losses(self, predicted: Array) -> Array:
        """Return each frame's loss against each prediction, at the best gain and background."""
        y, weight, models = (
            a.reshape(len(a), -1).astype(float)
            for a in (self.view.y, self.view.slope(self.view.y) ** 2, predicted)
        )
        total = weight.sum(axis=1, keepdims=True) + TINY
        y -= np.sum(weight * y, axis=1, keepdims=True) / total
        spread = weight @ models.T**2 - (weight @ models.T) ** 2 / total
        explained = np.maximum((weight * y) @ models.T, 0) ** 2 / (spread + TINY)
        return np.sum(weight * y**2, axis=1, keepdims=True) - explained

    @cached_property
    def disagreement(self) -> float:
        """The wavefront's error by the jackknife: how far it moves as each frame is left out."""
        jacobian, unknowns, count = self.jacobian, self.unknowns, len(self.point.light)
        if count < _FEWEST_FRAMES:
            return 0
        own = slice(np.count_nonzero(unknowns.flags([], min(self.search.choice.phase, _LOW_ORDER))))
        columns = jacobian.columns[:, own].reshape(count, own.stop, -1)
        curvatures = (columns @ columns.mT).astype(float)
        gradients = np.vecdot(columns, self.point.residuals.reshape(count, 1, -1))
        whole = curvatures.sum(axis=0) + np.diag(self.tests.variance / unknowns.spread[own] ** 2)
        moves = [
            solved(whole - h, gradients.sum(axis=0) - g)
            for h, g in zip(curvatures, gradients, strict=True)
        ]
        return float(np.sqrt((count - 1) * np.var(moves, axis=0)[2:].sum()))

    @cached_property
    def _covariance(self) -> Array:
        """That of all unknowns. One that is fixed gets what a fit of it alone would give."""
        curvature, free = self.tests.curvature.copy(), self.search.choice.flags(self.unknowns)
        for name in PER_FRAME:  # their means belong to the pupil, or to the common background
            for own in self.unknowns.places[name].reshape(len(self.point.light), -1).T:
                curvature[np.ix_(own, own)] += _PINNED * curvature[own, own].mean() / len(own)
        inverse = np.diag(1 / np.diag(curvature))
        inverse[np.ix_(free, free)] = solved(curvature[np.ix_(free, free)], np.eye(free.sum()))
        return self.tests.variance * inverse

    @property
    def covariance(self) -> Array:
        """That of the phase's terms from Noll's first, as far as they were examined."""
        own = np.flatnonzero(self.jacobian.free & (self.unknowns.names == "phase"))
        return np.pad(self._covariance[np.ix_(own, own)], (1, 0))

    @cached_property
    def _light(self) -> Array:
        light = self.point.image.amplitude.astype(float) ** 2
        return light / (light.sum() + TINY)

    @property
    def error(self) -> float:
        """The relative error of x that the noise causes."""
        basis = pupil.terms(term_count(PHASE_ORDER), self.descent.cells)[1:].reshape(
            -1, self._light.size
        )
        basis = basis - (basis @ self._light.ravel())[:, None]
        overlaps, free, total = (
            (basis * self._light.ravel()) @ basis.T,
            self.search.choice.flags(self.unknowns),
            0.0,
        )
        for name in ("phase", "amplitude"):
            own = np.flatnonzero(free & (self.unknowns.names == name))
            total += np.vdot(self._covariance[np.ix_(own, own)], overlaps[: len(own), : len(own)])
        if self.search.detail is not None:  # it may be anything where no ray reaches a frame
            rays, (first, last) = (
                self.descent.rays(self.point.at),
                self.view.bounds.T[..., None, None],
            )
            lost = ((rays < first) | (rays > last)).any(axis=0).all(axis=0)
            total += self.search.detail.error**2 + 2 * lost.mean()
        return float(abs(total) ** 0.5)

    @cached_property
    def twin(self) -> float:
        """How far off the pupil's conjugate mirror image is, if it fits as well; else 0."""
        image, light = self.point.image, self._light
        mean = image.phases.mean(axis=0)
        change = -(mean + mean[::-1, ::-1])
        other = replace(image, phases=image.phases + change)
        aperture = self.unknowns.instrument(self.point.at).transmission(len(mean))
        amplitude = self.unknowns.maps(self.point.at, len(mean))[0]
        other.amplitude = (amplitude[::-1, ::-1] * aperture).astype("f4")
        loss = self.descent.point(self.point.at, other).loss
        apart = np.sqrt(max(2 - 2 * abs(np.sum(light * np.exp(1j * change))), 0))
        is_rival = loss - self.point.loss < _AS_GOOD * self.tests.variance
        return float(apart) if is_rival and apart > 3 * self.error else 0
