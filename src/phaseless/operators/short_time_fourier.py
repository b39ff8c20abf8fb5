"""A signal behind its spectrogram."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from phaseless.arrays import Array, abs2
from phaseless.errors import InputError
from phaseless.operators.base import Operator, Pieces
from phaseless.operators.functions import as_shape
from phaseless.operators.optics import finite, warn_undersampled


class ShortTimeFourier(Operator):
    """Frame p is the FFT, of `n_fft` points, of `window` times the signal about sample p · `hop`.

    The frames are those of `scipy.signal.ShortTimeFFT`: all that touch the signal, so y is its
    `spectrogram(x).T`. With `onesided`, only frequencies from 0 up are measured, and x is real.
    """

    diagonal_gram = True
    rugged = True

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
        count, self._lead = scipy.p_num(length), -scipy.k_min
        self._hops = -(-width // self.hop)  # that a window spans
        self.input_shape, self.takes_real = (length,), onesided
        self.output_shape = count, self.n_fft // 2 + 1 if onesided else self.n_fft
        self.dtype = np.dtype(complex)
        if self.n_fft < 4 * self.hop or width < 2 * self.hop:
            warn_undersampled("the windows should overlap by half, and n_fft be 4 hops or more")

    @property
    def _padded(self) -> int:
        return max((self.output_shape[0] + self._hops) * self.hop, self._lead + self.shape[1])

    def _frames(self, signals: Array) -> Array:
        padded = np.zeros((len(signals), self._padded), signals.dtype)
        padded[:, self._lead : self._lead + self.shape[1]] = signals
        views = sliding_window_view(padded, len(self.window), axis=1)
        return views[:, : self.output_shape[0] * self.hop : self.hop]

    def _overlap_add(self, frames: Array) -> Array:
        count, hop = self.output_shape[0], self.hop
        total = np.zeros((len(frames), -(-self._padded // hop), hop), frames.dtype)
        for i in range(self._hops):
            piece = frames[:, :, i * hop : (i + 1) * hop]
            total[:, i : i + count, : piece.shape[2]] += piece
        return total.reshape(len(frames), -1)[:, self._lead : self._lead + self.shape[1]]

    def forward_block(self, z: Array, rows: slice) -> Array:
        from scipy.fft import fft

        waves = self._frames(z) * self.window.conj().astype(z.dtype)
        spectra = fft(waves, self.n_fft, overwrite_x=True)[..., : self.output_shape[1]]
        return np.ascontiguousarray(spectra).reshape(len(z), -1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        from scipy.fft import ifft

        waves = ifft(
            u.reshape(-1, *self.output_shape), self.n_fft, norm="forward", overwrite_x=True
        )
        out += self._overlap_add(waves[..., : len(self.window)] * self.window.astype(u.dtype))

    @cached_property
    def row_energy(self) -> Array:
        """One value for all: frames that reach past the signal's ends should not be scaled up."""
        return np.array([self.column_energy(np.ones(1)).sum() / self.shape[0]])

    def column_energy(self, weight: Array) -> Array:
        shares = self.per_row(weight).reshape(self.output_shape).sum(axis=1)
        return self._overlap_add(np.outer(shares, abs2(self.window))[None])[0]

    def restricted(self, rows: Array) -> Self:
        return self

    def conjugated(self, y: Array) -> Array | None:
        return None if self.window.imag.any() else np.roll(y[:, ::-1], 1, axis=1)

    def pieces(self) -> Pieces | None:
        """Along a whole signal, stretches of different phase would take ever longer to merge."""
        total, count, hop = self.output_shape[0], 3 * self._hops, self.hop
        if total < 2 * count:
            return None
        piece, length = copy(self), (count - 1) * hop + len(self.window)
        piece.input_shape, piece.output_shape = (length,), (count, self.output_shape[1])
        piece._lead, piece.shape = 0, (count * self.output_shape[1], length)
        vars(piece).pop("row_energy", None)
        firsts = np.unique(np.r_[np.arange(0, total - count, count - self._hops), total - count])
        trust = piece.column_energy(np.ones(1)) ** 2

        def join(parts: Array) -> Array:
            signal, weight = np.zeros(self._padded, parts.dtype), np.zeros(self._padded)
            for first, part in zip(firsts * hop, parts * trust, strict=True):
                place = slice(first, first + length)
                signal[place] += part * (np.sign(np.vdot(part, signal[place])) or 1)
                weight[place] += trust
            return (signal / np.where(weight, weight, 1))[self._lead : self._lead + self.shape[1]]

        return Pieces(piece, firsts[:, None] + np.arange(count), join)
