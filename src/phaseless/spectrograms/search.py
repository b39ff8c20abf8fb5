"""One search for a real signal: a start, then ever longer runs of reflections, each polished."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments.framing import Transform
from phaseless.methods import LBFGS
from phaseless.methods.descent import descend
from phaseless.methods.loop import iterate
from phaseless.methods.preconditioners import Preconditioner
from phaseless.methods.published.griffin_lim import Amplitudes, spectrogram_of
from phaseless.methods.rounds import movement
from phaseless.problems.linear import Problem
from phaseless.spectrograms.phase_gradient import integrated_phase
from phaseless.spectrograms.reflections import BRISK, Pace, Reflections
from phaseless.spectrograms.twists import twists

# Sound has most of its energy at low frequencies, where a step on 1/k of the band costs 1/k.
_BANDS, _BAND_PASSES = (8, 4, 2), 50
_FEWEST_BINS, _LOUD = 32, 0.5  # of a band that is worth a run; and its share of the energy
_SEAM = 2  # bins at the top of a band, which feel its false mirror image
_ROUGH = 1e-3
_POLISHES = 20, 40, 80, 160, 320  # steps
_PAYS = 0.7  # of the residual before a round of them: a local minimum gains far less


class End(NamedTuple):
    x: Array  # (1, samples), in the user's units
    residual: float
    moved: float = 0  # in the last round of descent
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

    def start(self, rng: np.random.Generator | None = None) -> End:
        """Take the phase from its gradient, or at random, and improve it from the low bands up."""
        whole, filled, counters = self._units[0], self._filled, self.plain.counters
        phase = integrated_phase(whole, filled) if rng is None else rng.uniform(-4, 4, filled.shape)
        phase = (phase % (2 * np.pi)).astype(np.float32)
        spectra, energy = filled * (np.cos(phase) + 1j * np.sin(phase)), np.sum(filled**2, axis=0)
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
        problem, goal = self.white, np.full(1, self.tol / 10)
        for steps in _POLISHES:
            if problem.counters.budget.iterations_left <= 0:
                break
            method = LBFGS(memory=10, slack=1e-4, preconditioner=self._twists)
            z, residual = problem.to_z(end.x), np.full(1, end.residual)
            descent = descend(problem, z, goal, steps, lambda *_, own=method: own, residual)
            x, earlier = problem.to_x(descent.z), end
            error = descent.residual[0] * np.sqrt(problem.m * descent.softness[0])
            end = End(x, descent.residual[0], movement(problem, x, earlier.x), error)
            if descent.finished[0] or end.residual > _PAYS * earlier.residual:
                break
        return end

    def is_exact(self, end: End) -> bool:
        return end.residual < min(self.tol, _ROUGH)

    def _end(self, z: Array) -> End:
        return End(self.plain.to_x(z), self.plain.residual(z)[0])
