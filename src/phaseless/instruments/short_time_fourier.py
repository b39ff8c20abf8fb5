"""A signal behind its spectrogram."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, Shape, abs2, cast, conj, dtype_of, gaussian, namespace
from phaseless.data.layout import Layout
from phaseless.errors import InputError, choose, warn_undersampled
from phaseless.instruments.framing import Framing, Transform
from phaseless.instruments.optics import finite, spread
from phaseless.operators.base import Operator
from phaseless.operators.functions import as_shape
from phaseless.operators.structure import lesser_parts
from phaseless.runtime.devices import held
from phaseless.runtime.fourier import transform

_AUDIBLE = 4  # times the noise
_STEPS = 32  # of the start, each time that it has moved on
_FAINTEST = 1e-20  # of the loudest bin: a quotient by it stays within single precision
_PAD_MODES = {mode: mode for mode in ("constant", "reflect", "symmetric", "edge", "wrap")}
_PAD_MODES |= {"replicate": "edge", "circular": "wrap"}  # PyTorch's words


class ShortTimeFourier(Operator):
    """Frame p is the FFT, of `n_fft` points, of `window` times the signal about sample p · `hop`.

    y is (frames, frequencies). With `onesided`, only frequencies from 0 up are measured, and x is
    real. The frames are those of `scipy.signal.ShortTimeFFT`: all that touch the signal. With
    `center`, they are those of librosa and PyTorch: 1 + length // hop of them. `pad_mode` says how
    the signal goes on past its ends, as in `numpy.pad` or `torch.stft`.
    """

    diagonal_gram = True
    rugged = True
    is_camera = False
    advice = "Check the window, hop, center and amplitudes. If they are right, take a shorter hop."

    def __init__(
        self,
        length: int,
        window: ArrayLike,
        hop: int,
        n_fft: int | None = None,
        onesided: bool = False,
        center: bool = False,
        pad_mode: str = "constant",
    ) -> None:
        self.window = finite(window, "window", (None,))
        width = len(self.window)
        sizes = (length, hop, width if n_fft is None else n_fft)
        length, self.hop, self.n_fft = as_shape(sizes, "(length, hop, n_fft)")
        if not self.window.any() or not hop <= width <= min(self.n_fft, length):
            raise InputError(
                f"The window has {width} samples. It must not be zero, nor shorter than hop, nor "
                "longer than n_fft or the signal."
            )
        self.center, self.pad_mode = bool(center), choose("pad_mode", pad_mode, _PAD_MODES)
        self.input_shape, self.takes_real = (length,), onesided
        self.framing = framing = self._framing(self.center)
        self.output_shape = framing.count, self.n_fft // 2 + 1 if onesided else self.n_fft
        self.dtype, self.portable = np.dtype(complex), self.pad_mode == "constant"
        reached = framing.span(slice(0, framing.count)).stop >= framing.signal.stop
        if framing.before < 0 or not (reached or center):
            raise InputError("No window reaches an end of the signal. Take a shorter hop.")
        if self.n_fft < 4 * self.hop or width < 2 * self.hop:
            warn_undersampled("the windows should overlap by half, and n_fft be 4 hops or more")
        if self.output_shape[0] == self.output_shape[1]:
            self.convention = "y is square, and was read as (frames, frequencies)."

    def _framing(self, center: bool) -> Framing:
        from scipy.signal import ShortTimeFFT

        length, width = self.input_shape[0], len(self.window)
        if center:  # the window lies in the middle of n_fft samples
            before = self.n_fft // 2 - (self.n_fft - width) // 2
            count = 1 + (length - self.n_fft % 2) // self.hop
        else:
            scipy = ShortTimeFFT(self.window, self.hop, 1, fft_mode="twosided")
            before, count = -scipy.k_min, scipy.p_num(length)
        return Framing(length, width, self.hop, before, count, self.pad_mode)

    def transform(self, real: bool) -> Transform:
        """Return the transform and its inverse, which halves the work for a real signal."""
        window = self.window if self.window.imag.any() else self.window.real
        return Transform(self.framing, window, self.n_fft, real and window.dtype.kind == "f")

    def layout(self, shape: Shape, core: Shape, name: str) -> Layout:
        if name == "y" and len(shape) > 1 and shape[-2:] != core:
            remedies = min(self._remedies(*shape[-2:]), self._remedies(*shape[:-3:-1]), key=len)
            if remedies != self._remedies(*shape[-2:]) or shape[-2:] == core[::-1]:
                remedies.insert(0, "Transpose y: librosa, PyTorch and SciPy put frequencies first.")
            raise InputError(
                f"y has shape {shape}, but A needs {core}: (frames, frequencies). "
                + " ".join(remedies)
            )
        return super().layout(shape, core, name)

    def _remedies(self, count: int, bins: int) -> list[str]:
        """Return what to change if y has so many frames and frequencies."""
        remedies = []
        if bins != self.output_shape[1] and bins in (self.n_fft, self.n_fft // 2 + 1):
            remedies += [f"Pass onesided={not self.takes_real}."]
        elif bins != self.output_shape[1]:
            remedies += ["Check n_fft.", "A mel spectrogram must first be mapped back to its bins."]
        if count != self.framing.count and count == self._framing(not self.center).count:
            whose = "SciPy's ShortTimeFFT" if self.center else "librosa and PyTorch"
            remedies += [f"Pass center={not self.center}, for the frames of {whose}."]
        elif count != self.framing.count:
            length = (count - 1) * self.hop
            remedies += ["Check length and hop.", f"{count} centred frames span {length} samples."]
        return remedies

    def forward_block(self, z: Array, rows: slice) -> Array:
        frames = self.framing.frames(self.framing.pad(z))
        frames = frames * conj(cast(held(self.window, z), dtype_of(z)))
        spectra = transform(frames, [-1], sizes=[self.n_fft], norm="backward")
        return namespace(z).reshape(spectra[..., : self.output_shape[1]], (z.shape[0], -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        spectra = namespace(u).reshape(u, (-1, *self.output_shape))
        waves = transform(spectra, [-1], inverse=True, sizes=[self.n_fft], norm="forward")
        waves = waves[..., : len(self.window)] * cast(held(self.window, u), dtype_of(u))
        out += self.framing.gather(waves)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        twin = self.replace()
        twin.dtype = np.dtype(np.complex64)
        return twin, np.ones(1)

    @cached_property
    def row_energy(self) -> Array:
        """One value for all: frames that reach past the signal's ends should not be scaled up."""
        return np.array([self.column_energy(np.ones(1)).sum() / self.shape[0]])

    def column_energy(self, weight: Array) -> Array:
        shares = self.per_row(weight).reshape(self.output_shape).sum(axis=1)
        return self.framing.gather(np.outer(shares, abs2(self.window)))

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
        framing, spectral = self.framing, self.transform(real)
        missing, bins = ((0, 0), (0, max(spectral.bins - y.shape[1], 0))), spectral.bins
        moduli, used = (np.pad(a, missing)[:, :bins] for a in (np.sqrt(np.maximum(y, 0)), used))
        moduli = (moduli / (unit := moduli.max() + TINY)).astype(np.float32)
        fields = 1e-3 * moduli * gaussian(rng, moduli.shape, complex).astype(np.complex64)
        signal = np.zeros(framing.padded, np.float32 if spectral.real else np.complex64)
        inside, power = framing.pad(np.ones(framing.length, np.float32)), abs2(self.window)
        hops = -(-framing.width // self.hop)
        reach, stride, transformed = 6 * hops, max(hops // 4, 1), 0
        for stop in range(stride, len(y) + reach // 2, stride):
            frames = slice(max(stop - reach, 0), min(stop, len(y)))
            part, own = signal[span := framing.span(frames)], fields[frames]
            views, new = framing.frames(part), slice(stop - stride - frames.start, None)
            own[new] += spectral.analyse(views)[new]
            light = framing.overlap_add(np.broadcast_to(power, views.shape))
            share = (inside[span] / (light + 1e-3 * light.max())).astype(np.float32)
            settled = max(framing.width - self.hop, 0) * (frames.start > 0)
            # Frames come to rest as they fall behind, where noise would keep reflections moving.
            behind = stop - 1 - np.arange(frames.start, frames.stop, dtype=np.float32)[:, None]
            kept = 1 - 0.15 * (behind / reach) ** 3
            transformed += _STEPS * len(own)
            wanted, free = moduli[frames] * used[frames], (~used[frames]).astype(np.float32)
            for _ in range(_STEPS):
                measured = own * (wanted / (abs(own) + _FAINTEST) + free)
                own -= measured
                waves = spectral.synthesise(measured - own)
                part[settled:] = (framing.overlap_add(waves) * share)[settled:]
                own[...] = measured + kept * (own + spectral.analyse(views) - measured)
        return unit * signal[framing.signal].astype(
            np.result_type(signal, float)
        ), transformed / len(y)
