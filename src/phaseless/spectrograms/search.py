"""One search for a real signal: a start, then ever longer runs of reflections, each polished."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.diagnostics.patchiness import is_patchy, is_peaked
from phaseless.instruments.framing import Transform
from phaseless.instruments.optics import unit_phasors
from phaseless.methods import LBFGS
from phaseless.methods.descent import Descent, descend
from phaseless.methods.loop import iterate
from phaseless.methods.preconditioners import Preconditioner
from phaseless.methods.published.griffin_lim import Amplitudes, spectrogram_of
from phaseless.methods.rounds import movement
from phaseless.problems.linear import Problem
from phaseless.spectrograms.phase_gradient import integrated_phase
from phaseless.spectrograms.reflections import BRISK, Pace, Reflections
from phaseless.spectrograms.ties import looseness
from phaseless.spectrograms.twists import twists

# Sound has most of its energy at low frequencies, where a step on 1/k of the band costs 1/k.
_BANDS, _BAND_PASSES = (8, 4, 2), 50
_FEWEST_BINS, _LOUD = 32, 0.5  # of a band that is worth a run; and its share of the energy
_SEAM = 2  # bins at the top of a band, which feel its false mirror image
_POLISHES = 20, 40, 80, 160, 320  # steps
_REFIT = 40  # steps, in which the twists come to rest
_SLACK = 1e-6  # of the loss: a slow twist hardly shows in it
_SOFT = 100  # times the residual: the error that a twist can hide
_LOOSEST = 1e-5  # a looser fit may have a wall in a quiet place, whatever `tol` allows
_SILENT = 1e-10  # of the loudest frequency's energy: the misfit of a fainter one tells nothing
_PAYS = 0.7  # of the residual before a round of them: a local minimum gains far less


class End(NamedTuple):
    x: Array  # (1, samples), in the user's units
    residual: float
    error: float = 0  # that the residual leaves along the softest direction which descent has met


@dataclass(frozen=True)
class Search:
    """The steps of a search on one spectrogram."""

    plain: Problem
    """Its z is x in other units, as reflections need."""
    white: Problem
    """The same, in the coordinates that suit descent."""
    tol: float

    @cached_property
    def _units(self) -> tuple[Transform, float]:
        return spectrogram_of(self.plain)  # type: ignore[return-value]

    @cached_property
    def _amplitudes(self) -> Amplitudes:
        return Amplitudes.of(self.plain, *self._units)

    @cached_property
    def _filled(self) -> Array:
        """The amplitudes, where those that are missing are the mean of their neighbours."""
        from scipy.ndimage import uniform_filter

        least, most = self._amplitudes.least[0], self._amplitudes.most
        if most is None:
            return least
        known = (least > 0) | np.isfinite(most[0])
        near = uniform_filter(least, 5) / np.maximum(uniform_filter(1.0 * known, 5), 0.01)
        return np.where(known, least, abs(near)).astype(least.dtype)

    @cached_property
    def _twists(self) -> Preconditioner:
        scale = self._units[1] * np.sqrt(self.plain.unit[0] / self.white.unit[0])
        return twists(self._units[0], self.white, self._filled * scale)

    @property
    def has_partials(self) -> bool:
        """Whether a few loud bins hold the energy, as those of noise do not."""
        return is_peaked(self._filled)

    def start(self, rng: np.random.Generator | None = None) -> End:
        """Take the phase from its gradient, or at random, and improve it from the low bands up."""
        whole, filled, counters = self._units[0], self._filled, self.plain.counters
        phase = integrated_phase(whole, filled) if rng is None else rng.uniform(-4, 4, filled.shape)
        phase = (phase % (2 * np.pi)).astype(np.float32)
        spectra, energy = filled * unit_phasors(phase), np.sum(filled**2, axis=0)
        for factor in _BANDS if counters.budget.iterations_left > 0 else ():
            if whole.framing.hop % factor or whole.n_fft % factor:
                continue
            band = whole.low_band(factor)
            if band.bins < _FEWEST_BINS or energy[: band.bins].sum() < _LOUD * energy.sum():
                continue
            own = self._amplitudes.part(np.s_[..., : band.bins])
            run = Reflections(band, own, BRISK, factor * _BAND_PASSES)
            z = run.run(band.inverse(spectra[:, : band.bins])[None, None])
            spectra[:, : band.bins - _SEAM] = band.forward(z[0, 0])[:, :-_SEAM]
            counters.passes += _BAND_PASSES
        return self._end(whole.inverse(spectra)[None, None])

    def at(self, x: Array) -> End:
        return self._end(self.plain.to_z(x))

    def shaken(self, end: End, paces: tuple[Pace, Pace], steps: int) -> End:
        """Run reflections, for fewer steps if no more are allowed."""
        steps = int(min(steps, self.plain.counters.budget.iterations_left))
        run = Reflections(self._units[0], self._amplitudes, paces, steps, self._units[1])
        z = iterate(run, self.plain, self.plain.to_z(end.x), np.zeros(1), steps)["z"]
        return self._end(z)

    def polished(self, end: End) -> End:
        """Descend in ever longer rounds, while they pay."""
        problem, softness = self.white, 0.0
        for steps in _POLISHES:
            if problem.counters.budget.iterations_left <= 0:
                break
            descent, earlier = self._descent(problem, end, steps), end.residual
            softness, residual = max(softness, descent.softness[0]), descent.residual[0]
            end = End(problem.to_x(descent.z), residual, residual * np.sqrt(problem.m * softness))
            if descent.finished[0] or residual > _PAYS * earlier:
                break
        return end

    def unwound(self, end: End) -> End:
        """Give the phase half a turn along the frequencies, either way, while that pays.

        A real signal cannot let such a twist out at the ends of its band. It lies where the
        relative misfit does.
        """
        transform, energy = self._units[0], np.sum(self._filled**2, axis=0, dtype=float)
        for turn in (np.pi, -np.pi):
            while not self.is_exact(end):
                spectra = transform.forward(self.plain.to_z(end.x)[0, 0])
                miss = np.sum((abs(spectra) - self._filled) ** 2, axis=0)
                twist = np.cumsum(np.sqrt(miss / (energy + _SILENT * energy.max())))
                z = transform.inverse(spectra * np.exp(1j * turn * twist / twist[-1]))
                other = self.polished(self._end(z[None, None]))
                if not other.residual < _PAYS * end.residual:
                    break
                end = other
        return end

    def scatter(self, end: End, rng: np.random.Generator) -> float:
        """Return how far x moves under other noise, which is its own misfit with random signs."""
        problem = self.white
        miss = problem.miss(problem.to_z(end.x), precise=True)
        absorbed = np.sqrt(problem.used / np.maximum(problem.used - problem.unknowns, 1))
        noise = absorbed * miss * rng.choice([-1, 1], miss.shape)
        y = problem.masked((problem.amplitudes + miss + noise) ** 2)
        other = replace(problem, y=y, counters=problem.counters.aside())
        return movement(problem, problem.to_x(self._descent(other, end, _REFIT).z), end.x)

    def looseness(self, end: End) -> float:
        """Return the error that x may owe to parts which only quiet bins hold in place."""
        (transform, scale), z = self._units, self.plain.to_z(end.x)
        found = abs(transform.forward(z[0, 0]))
        miss = self.plain.masked(self.plain.miss(z, precise=True)) / scale
        miss = miss.reshape(len(found), -1)[:, : transform.bins]
        return looseness(found, miss)

    @cached_property
    def has_pause(self) -> bool:
        """Whether a frame of digital silence lies between two others."""
        most = self._amplitudes.least if self._amplitudes.most is None else self._amplitudes.most
        return not np.trim_zeros(most[0].any(axis=1)).all()

    def is_exact(self, end: End) -> bool:
        """Across a pause no closer fit would settle x, so none is sought."""
        return end.residual < (_LOOSEST if self.has_pause else min(self.tol, _LOOSEST))

    def is_patchy(self, end: End) -> bool:
        """Tell whether the misfit lies in a few places, as that of noise does not."""
        problem = self.white
        root, miss = problem.amplitudes[0], problem.miss(problem.to_z(end.x))[0]
        loud = root >= np.median(root[root > 0])
        return is_patchy(miss[loud], root[loud])

    def _descent(self, problem: Problem, end: End, steps: int) -> Descent:
        method = LBFGS(memory=10, slack=_SLACK, preconditioner=self._twists)
        z, goal = problem.to_z(end.x), np.full(1, min(self.tol, _LOOSEST) / _SOFT)
        return descend(problem, z, goal, steps, lambda *stage: method, np.full(1, end.residual))

    def _end(self, z: Array) -> End:
        return End(self.plain.to_x(z), self.plain.residual(z)[0])
