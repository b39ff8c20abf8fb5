"""A signal behind its spectrogram."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, abs2, cast, conj, dtype_of, gaussian, namespace, zeros
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.optics import finite, spread
from phaseless.operators.base import Operator
from phaseless.operators.functions import as_shape
from phaseless.operators.structure import lesser_parts
from phaseless.runtime.devices import held
from phaseless.runtime.fourier import transform

_AUDIBLE = 4  # times the noise
_STEPS = 32  # of the start, each time that it has moved on


class ShortTimeFourier(Operator):
    """Frame p is the FFT, of `n_fft` points, of `window` times the signal about sample p · `hop`.

    The frames are those of `scipy.signal.ShortTimeFFT`: all that touch the signal, so y is its
    `spectrogram(x).T`. With `onesided`, only frequencies from 0 up are measured, and x is real.
    """

    diagonal_gram = True
    rugged = True
    portable = True
    is_camera = False
    advice = "Check the window, hop and n_fft. If they are right, take a shorter hop."

    def __init__(
        self,
        length: int,
        window: ArrayLike,
        hop: int,
        n_fft: int | None = None,
        onesided: bool = False,
    ) -> None:
        from scipy.signal import ShortTimeFFT

        self.window = finite(window, "window", (None,))
        width = len(self.window)
        sizes = (length, hop, width if n_fft is None else n_fft)
        length, self.hop, self.n_fft = as_shape(sizes, "(length, hop, n_fft)")
        if not self.window.any() or not hop <= width <= min(self.n_fft, length):
            raise InputError(
                f"The window has {width} samples. It must not be zero, nor shorter than hop, nor "
                "longer than n_fft or the signal."
            )
        scipy = ShortTimeFFT(self.window, self.hop, 1, fft_mode="twosided")
        count, self._signal = scipy.p_num(length), slice(-scipy.k_min, length - scipy.k_min)
        self._padded = (count - 1) * self.hop + width
        self._hops = -(-width // self.hop)  # that a window spans
        self.input_shape, self.takes_real = (length,), onesided
        self.output_shape = count, self.n_fft // 2 + 1 if onesided else self.n_fft
        self.dtype = np.dtype(complex)
        if scipy.k_min > 0 or self._padded < self._signal.stop:
            raise InputError("No window reaches an end of the signal. Take a shorter hop.")
        if self.n_fft < 4 * self.hop or width < 2 * self.hop:
            warn_undersampled("the windows should overlap by half, and n_fft be 4 hops or more")

    def _under_windows(self, padded: Array) -> Array:
        """Return the samples under each window, as (..., frames, width)."""
        if isinstance(padded, np.ndarray):  # a view
            return sliding_window_view(padded, len(self.window), axis=-1)[..., :: self.hop, :]
        xp = namespace(padded)
        samples = xp.take(padded, held(self._places, padded, int), axis=padded.ndim - 1)
        return xp.reshape(samples, (*padded.shape[:-1], -1, len(self.window)))

    @cached_property
    def _places(self) -> Array:
        return self._under_windows(np.arange(self._padded)).ravel()

    def _overlap_add(self, frames: Array) -> Array:
        *lead, count, width = frames.shape
        total = zeros((*lead, count + self._hops - 1, self.hop), frames)
        for i in range(self._hops):
            part = frames[..., i * self.hop : min((i + 1) * self.hop, width)]
            total[..., i : i + count, : part.shape[-1]] += part
        return namespace(total).reshape(total, (*lead, -1))[..., : (count - 1) * self.hop + width]

    def forward_block(self, z: Array, rows: slice) -> Array:
        padded = zeros((z.shape[0], self._padded), z)
        padded[:, self._signal] = z
        frames = self._under_windows(padded) * conj(cast(held(self.window, z), dtype_of(z)))
        spectra = transform(frames, [-1], sizes=[self.n_fft], norm="backward")
        return namespace(z).reshape(spectra[..., : self.output_shape[1]], (z.shape[0], -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        spectra = namespace(u).reshape(u, (-1, *self.output_shape))
        waves = transform(spectra, [-1], inverse=True, sizes=[self.n_fft], norm="forward")
        waves = waves[..., : len(self.window)] * cast(held(self.window, u), dtype_of(u))
        out += self._overlap_add(waves)[:, self._signal]

    @cached_property
    def row_energy(self) -> Array:
        """One value for all: frames that reach past the signal's ends should not be scaled up."""
        return np.array([self.column_energy(np.ones(1)).sum() / self.shape[0]])

    def column_energy(self, weight: Array) -> Array:
        shares = self.per_row(weight).reshape(self.output_shape).sum(axis=1)
        return self._overlap_add(np.outer(shares, abs2(self.window)))[self._signal]

    def reach(self) -> Array:
        return spread(abs2(self.window))

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        """The two sides of a pause have no common phase, nor have islands of the spectrogram."""
        from scipy import ndimage

        def labelled(power: Array, smoothing: Any) -> Array:
            loud = ndimage.uniform_filter(power, smoothing) > (_AUDIBLE * noise) ** 2 * power.mean()
            return ndimage.label(loud, np.ones((3,) * power.ndim))[0] - 1

        stretches = labelled(abs2(x), max(len(self.window) // 3, 1))
        for label in lesser_parts(stretches, abs2(x)):
            yield np.where(stretches == label, -x, x)
        power = abs2(spectra := self.forward(x))
        if x.dtype.kind != "c" and not self.takes_real:  # an island and its mirror image are one
            spectra[:, self.n_fft // 2 + 1 :] = power[:, self.n_fft // 2 + 1 :] = 0
        labels = labelled(power, (1, 3))
        light = self.column_energy(np.ones(1)) * self.n_fft / self.output_shape[1] + TINY
        bins = np.arange(self.output_shape[1])
        mirrored = (x.dtype.kind != "c") & (2 * bins % self.n_fft > 0)
        for label in lesser_parts(labels, power):
            part = self.adjoint(spectra * (labels == label) * (1 + mirrored)) / light
            yield x - 2 * (part if x.dtype.kind == "c" else part.real)

    def restricted(self, rows: Array) -> Self:
        return self

    def conjugated(self, y: Array) -> Array | None:
        return None if self.window.imag.any() else np.roll(y[:, ::-1], 1, axis=1)

    def start(
        self, y: Array, used: Array, real: bool, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Reflections in a stretch of frames that slides along, from the zeros before the signal.

        All at once, parts would settle on different phases, and take ever longer to merge.
        """
        real &= not self.window.imag.any()
        forward, inverse = (np.fft.rfft, np.fft.irfft) if real else (np.fft.fft, np.fft.ifft)
        bins = self.n_fft // 2 + 1 if real else self.n_fft
        missing = (0, 0), (0, max(bins - y.shape[1], 0))
        moduli, used = (np.pad(a, missing)[:, :bins] for a in (np.sqrt(np.maximum(y, 0)), used))
        fields = 1e-3 * moduli * gaussian(rng, moduli.shape, complex)
        signal, inside = np.zeros(self._padded, float if real else complex), np.zeros(self._padded)
        inside[self._signal] = 1
        window = self.window.real if real else self.window
        conjugate = window.conj()
        reach, stride, transformed = 6 * self._hops, max(self._hops // 4, 1), 0
        for stop in range(stride, len(y) + reach // 2, stride):
            frames = slice(max(stop - reach, 0), min(stop, len(y)))
            span = slice(frames.start * self.hop, (frames.stop - 1) * self.hop + len(window))
            part, own = signal[span], fields[frames]
            views, new = self._under_windows(part), slice(stop - stride - frames.start, None)
            own[new] += forward(views * conjugate, self.n_fft)[new]
            light = self._overlap_add(np.broadcast_to(abs2(window), (len(own), len(window))))
            share = inside[span] / (light + 1e-3 * light.max())
            settled = max(len(window) - self.hop, 0) * (frames.start > 0)
            # Frames come to rest as they fall behind, where noise would keep reflections moving.
            rest = 0.15 * ((stop - 1 - np.arange(frames.start, frames.stop)[:, None]) / reach) ** 3
            transformed += _STEPS * len(own)
            wanted, free = moduli[frames] * used[frames], 1.0 - used[frames]
            for _ in range(_STEPS):
                measured = own * (wanted / (abs(own) + TINY) + free)
                waves = inverse(2 * measured - own, self.n_fft)[:, : len(window)] * window
                part[settled:] = (self._overlap_add(waves) * share)[settled:]
                own += forward(views * conjugate, self.n_fft) - measured
                own += rest * (measured - own)
        return signal[self._signal], transformed / len(y)
