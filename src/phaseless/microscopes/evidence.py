"""What a microscope's residuals say of its fit, and how far its x may be off."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array, abs2, power_of
from phaseless.diagnostics.baseline import white_share
from phaseless.diagnostics.rings import ring_numbers
from phaseless.instruments.optics import fft
from phaseless.microscopes.frames import Frames
from phaseless.microscopes.objective import Estimate, weighted
from phaseless.microscopes.unknowns import background_of, sensitivities

_FAINT = 0.2  # of its noise: a frame may vary by so much more, and still show nothing
_SMOOTHED = 0.1  # of a dim frame's variation, which the prior of a true model may cost
_ANGLES = 6  # at which each ring of frequencies is sampled


@dataclass(frozen=True)
class Residuals:
    at: Estimate
    data: Frames
    miss: Array
    """(frames, rows, columns): the excess of the predicted roots."""

    @staticmethod
    def of(at: Estimate, data: Frames) -> "Residuals":
        miss = data.miss(slice(None), power(at), background_of(at.model).ravel())[1]
        return Residuals(at, data, (miss * at.model.in_use[:, None]).reshape(at.model.output_shape))

    def at_edges(self) -> float:
        """Return the mean square along the frames' edges, over that of all."""
        weight = (self.data.weight * (self.at.trust * self.at.model.in_use)[:, None]).reshape(
            self.miss.shape
        )
        squares = np.array([self.miss**2 * weight, weight]).sum(axis=1)
        edges = squares[:, [0, -1]].sum(axis=(1, 2)) + squares[:, :, [0, -1]].sum(axis=(1, 2))
        whole = squares.sum(axis=(1, 2))
        return float(edges[0] * whole[1] / (edges[1] * whole[0] + 1e-30))

    def unexplained(self, held_out: bool = True) -> float:
        """Return the share of the frames' variation that is missed, beyond their white noise.

        A few bright frames hold most of that variation, so the median frame must be explained too.
        """
        data, at = self.data, self.at
        miss, (fitted, held) = self.miss.reshape(len(at.trust), -1) ** 2, data.counts
        seen = np.vecdot(miss, data.weight) / np.maximum(fitted, 1)
        unseen = np.where(
            (held > 0) & held_out, np.vecdot(miss, data.held) / np.maximum(held, 1), seen
        )
        varied, noise = data.spread
        # The fit's own misfit is below the noise by about as much as the test's is above it.
        missed = np.sqrt(seen * unseen)
        noise = np.minimum(noise, missed * white_share(self._scores(seen)))
        if np.count_nonzero(shows := at.model.in_use & (varied > (1 + _FAINT) * noise)) == 0:
            return 1.0
        trust, signal, noise = at.trust[shows], (varied - noise)[shows], (1 + _FAINT) * noise[shows]
        pooled = (unseen[shows] - noise) @ trust / (signal @ trust)
        left = missed[shows] - noise
        return float(max(pooled, np.median(left / signal) - _SMOOTHED, 0))

    def _scores(self, variances: Array) -> Array:
        scores = self.miss / np.sqrt(variances + 1e-30, dtype=np.float32)[:, None, None]
        return scores * (self.data.weight > 0).reshape(scores.shape)


def power(at: Estimate) -> Array:
    """Return the intensities (frames, pixels) without any background."""
    return power_of(at.model.apply(at.x.reshape(1, -1))[None]).reshape(len(at.trust), -1)


def error_from_noise(at: Estimate, noise: float) -> float:
    """Return the relative error that Wiener's filter would leave in a weak object like x.

    Where the frames sense little, x is taken to be as strong as at any finer frequency.
    """
    x, rings = at.x / np.sqrt(abs2(at.x).mean()), ring_numbers(at.x.shape, np.eye(2)).ravel()
    side = min(x.shape)
    counts = np.bincount(rings)[1 : side // 2]
    strength = np.bincount(rings, abs2(fft(x)).ravel())[1 : side // 2] / counts
    strength = np.maximum.accumulate(strength[::-1])[::-1]
    angles = (np.arange(_ANGLES) + 0.3) * np.pi / _ANGLES
    radii = np.arange(1, side // 2) / side
    steps = (
        np.rint(np.outer(f(angles), radii) * n).astype(int)
        for f, n in zip((np.sin, np.cos), x.shape, strict=True)
    )
    sensed = 2 * np.array(sensitivities(weighted(at), *steps)) * abs2(at.x).mean()
    variance = strength / (1 + sensed * strength / (2 * noise**2 + 1e-30))
    return float(np.sqrt(variance.mean(axis=(0, 1)) @ counts / x.size))
