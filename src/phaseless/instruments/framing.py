"""Overlapping frames of a padded signal, and their spectra on the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phaseless.arrays import Array, abs2, floating, is_single, namespace, zeros
from phaseless.runtime.devices import held
from phaseless.runtime.threads import for_each, split

_BLOCK = 1 << 17  # samples of the frames that are transformed together, and stay in cache
_THREADS_FROM = 4  # blocks, which outweigh handing them to another core
_DARK = 1e-12  # of the most light on a sample: with less, no window sees it


@dataclass(frozen=True)
class Framing:
    """Frame p holds `width` samples from p · `hop` − `before` on."""

    length: int
    width: int
    hop: int
    before: int
    count: int
    pad_mode: Any
    """How the signal goes on past its ends, in the words of `numpy.pad`."""

    @property
    def signal(self) -> slice:
        """Where the signal lies in the padded one."""
        return slice(self.before, self.before + self.length)

    @property
    def padded(self) -> int:
        return max(self.span(slice(0, self.count)).stop, self.signal.stop)

    def span(self, frames: slice) -> slice:
        """Return the samples of the padded signal that some frames cover."""
        return slice(frames.start * self.hop, (frames.stop - 1) * self.hop + self.width)

    @cached_property
    def _copies(self) -> tuple[Array, Array]:
        """The places of the padding, and the samples of the signal that they repeat."""
        places = np.r_[: self.before, self.signal.stop : self.padded]
        margins = self.before, self.padded - self.signal.stop
        return places, np.pad(np.arange(self.length), margins, self.pad_mode)[places]

    def pad(self, x: Array) -> Array:
        padded = zeros((*x.shape[:-1], self.padded), x)
        padded[..., self.signal] = x
        if self.pad_mode != "constant":
            padded[..., self._copies[0]] = x[..., self._copies[1]]
        return padded

    def fold(self, padded: Array) -> Array:
        """The adjoint of `pad`. It may overwrite its argument."""
        x = padded[..., self.signal]
        if self.pad_mode != "constant":
            np.add.at(x.T, self._copies[1], padded.T[self._copies[0]])
        return x

    def frames(self, padded: Array) -> Array:
        """Return the samples under each window, as (..., frames, width)."""
        if isinstance(padded, np.ndarray):  # a view
            return sliding_window_view(padded, self.width, axis=-1)[..., :: self.hop, :]
        xp = namespace(padded)
        samples = xp.take(padded, held(self._places, padded, int), axis=padded.ndim - 1)
        return xp.reshape(samples, (*padded.shape[:-1], -1, self.width))

    @cached_property
    def _places(self) -> Array:
        return self.frames(np.arange(self.padded)).ravel()

    def overlap_add(self, frames: Array) -> Array:
        """The adjoint of `frames`, on the span of these frames."""
        lead, count, hops = frames.shape[:-2], frames.shape[-2], -(-self.width // self.hop)
        total = zeros((*lead, count + hops - 1, self.hop), frames)
        for i in range(hops):
            part = frames[..., i * self.hop : min((i + 1) * self.hop, self.width)]
            total[..., i : i + count, : part.shape[-1]] += part
        return namespace(total).reshape(total, (*lead, -1))[..., self.span(slice(0, count))]

    def gather(self, frames: Array) -> Array:
        """Add each entry of all the frames to the sample of the signal that it came from."""
        total = self.overlap_add(frames)
        if missing := self.padded - total.shape[-1]:
            total = namespace(total).concat([total, zeros((*total.shape[:-1], missing), total)], -1)
        return self.fold(total)


@dataclass(frozen=True, eq=False)
class Transform:
    """The short-time Fourier transform and its least-squares inverse, on NumPy's arrays.

    Of a `real` signal it gives the frequencies from 0 up. It keeps the precision of its argument.
    """

    framing: Framing
    window: Array
    n_fft: int
    real: bool

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1 if self.real else self.n_fft

    def low_band(self, factor: int) -> "Transform":
        """Return the transform of every `factor`-th sample, which must divide hop and n_fft."""
        old, window = self.framing, factor * self.window[::factor]
        sizes = {"length": -(-old.length // factor), "width": len(window), "hop": old.hop // factor}
        framing = replace(old, **sizes, before=old.before // factor)
        return Transform(framing, window, self.n_fft // factor, self.real)

    def forward(self, x: Array) -> Array:
        """Return the spectra (..., frames, bins)."""
        return self.analyse(self.framing.frames(self.framing.pad(x)))

    def inverse(self, spectra: Array) -> Array:
        """Return the signal whose spectra are nearest to these."""
        return self._evened(self.framing.gather(self.synthesise(spectra)))

    def edit(self, x: Array, change: Callable[[Array, slice], Any]) -> tuple[Array, list[Any]]:
        """Return the inverse of x's changed spectra, and what `change` returned for each block.

        It is given the spectra of a block of frames to overwrite, and which frames those are.
        """
        framing = self.framing
        frames = framing.frames(padded := framing.pad(x))

        def work(block: slice) -> tuple[Array, Any]:
            note = change(spectra := self.analyse(frames[..., block, :]), block)
            return framing.overlap_add(self.synthesise(spectra)), note

        blocks = split(framing.count, -(-frames.size // _BLOCK))
        done = for_each(work, blocks) if len(blocks) >= _THREADS_FROM else [*map(work, blocks)]
        padded[...] = 0
        for block, (part, _) in zip(blocks, done, strict=True):
            padded[..., framing.span(block)] += part
        return self._evened(framing.fold(padded)), [note for _, note in done]

    def analyse(self, frames: Array) -> Array:
        """Return the spectra of some frames, under the window."""
        from scipy.fft import fft, rfft

        windowed = frames * self._windows[is_single(frames.dtype)].conj()
        return (rfft if self.real else fft)(windowed, self.n_fft, overwrite_x=True)

    def synthesise(self, spectra: Array) -> Array:
        """Return the frames of some spectra, under the window once more."""
        from scipy.fft import ifft, irfft

        waves = (irfft if self.real else ifft)(spectra, self.n_fft)[..., : len(self.window)]
        waves *= self._windows[is_single(waves.dtype)]
        return waves

    def _evened(self, x: Array) -> Array:
        return x * self._shares[is_single(x.dtype)]

    @cached_property
    def _windows(self) -> tuple[Array, Array]:
        """In double and in single precision."""
        return self.window, self.window.astype(
            floating(single=True, is_complex=self.window.dtype.kind == "c")
        )

    @cached_property
    def _shares(self) -> tuple[Array, Array]:
        """One over the light on each sample, in double and in single precision."""
        shape = self.framing.count, len(self.window)
        light = self.framing.gather(np.broadcast_to(abs2(self.window), shape))
        shares = 1 / np.where(light > _DARK * light.max(), light, np.inf)
        return shares, shares.astype(np.float32)
