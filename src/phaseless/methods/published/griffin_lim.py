"""Griffin and Lim's projections between a spectrogram's amplitudes and the spectra of signals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments.framing import Transform
from phaseless.instruments.short_time_fourier import ShortTimeFourier
from phaseless.methods.base import Method, State, unknown
from phaseless.problems.linear import Problem


@dataclass
class Amplitudes:
    """What the data allow of each bin, as (systems, frames, bins)."""

    least: Array
    most: Array | None = None
    """If some bins are masked or clipped; otherwise it is `least`."""

    @staticmethod
    def of(problem: Problem, transform: Transform, scale: float = 1) -> "Amplitudes":
        """Read them from a problem, on the bins of a transform."""
        shape, bins = (len(problem.y), transform.framing.count, -1), transform.bins
        least = problem.amplitudes.reshape(shape) / np.float32(scale)
        known = problem.masked(np.ones(problem.y.shape, bool)).astype(bool).reshape(shape)
        if problem.censored is not None:
            known &= ~problem.censored.reshape(shape)
        missing = (0, 0), (0, 0), (0, max(bins - least.shape[2], 0))
        least, known = (np.pad(values, missing)[..., :bins] for values in (least, known))
        return Amplitudes(least, None if known.all() else np.where(known, least, np.inf))

    def part(self, index: Any) -> "Amplitudes":
        return Amplitudes(self.least[index], None if self.most is None else self.most[index])

    def impose(self, spectra: Array, frames: slice) -> Array:
        """Give some frames' spectra these amplitudes, in place. Return each system's Σ misfit²."""
        found, wanted = abs(spectra), self.least[:, frames]
        if self.most is not None:
            wanted = np.clip(found, wanted, self.most[:, frames])
        miss = (found - wanted).reshape(len(found), -1)
        found += np.finfo(found.dtype).tiny ** 0.5
        spectra *= np.divide(wanted, found, out=found)
        return np.vecdot(miss, miss)


def spectrogram_of(problem: Problem) -> tuple[Transform, float] | None:
    """Return the transform of a problem that is a spectrogram in other units, and those units."""
    model, columns = getattr(problem.A.exact, "inner", None), problem.A.columns
    if not isinstance(model, ShortTimeFourier) or problem.n != model.shape[1]:
        return None
    return model.transform(problem.dtype.kind == "f"), float(np.sqrt(columns.mean_square))


@dataclass
class Coasting(State):
    earlier: Array  # z, a step ago
    amplitudes: Amplitudes
    transform: Transform
    scale: float

    def take(self, systems: Array) -> "Coasting":
        own = self.z[systems], self.rss[systems], self.earlier[systems]
        return Coasting(*own, self.amplitudes.part(systems), self.transform, self.scale)


@dataclass(frozen=True)
class GriffinLim(Method):
    """Griffin and Lim (1984), with the momentum of Perraudin, Balazs and Søndergaard (2013)."""

    momentum: float = 0.99
    """0 gives the method of 1984."""

    start = "random"
    max_iter = 100

    def refusal(self, problem: Problem) -> str | None:
        if spectrogram_of(problem) is None:
            return "needs a ShortTimeFourier, and no prior. For any other A, use 'alt_min'."
        return None

    def init(self, problem: Problem, z: Array) -> Coasting:
        transform, scale = spectrogram_of(problem)  # type: ignore[misc]
        return Coasting(
            z, unknown(z), z, Amplitudes.of(problem, transform, scale), transform, scale
        )

    def step(self, problem: Problem, state: Coasting, iteration: int) -> Coasting:
        # The transform is linear, so the signal can carry the momentum of its spectra.
        ahead = state.z + self.momentum * (state.z - state.earlier)
        z, misses = state.transform.edit(ahead[:, 0], state.amplitudes.impose)
        problem.counters.passes += 1
        state.z, state.earlier = (z if state.z.dtype.kind == "c" else z.real)[:, None], state.z
        state.rss = np.sum(misses, axis=0, dtype=float) * state.scale**2
        return state
