"""A thick object, as thin slices with free space between them."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, abs2
from phaseless.errors import InputError
from phaseless.instruments.optics import defocus_phase, fft, finite, ifft
from phaseless.instruments.ptychography import Ptychography
from phaseless.operators.model import Gradients, Pullback
from phaseless.operators.probing import well_lit

_CROSSTALK = 0.6  # of such detail, as simulated


class Multislice(Ptychography):
    """What `Ptychography(..., slices=depths)` returns. The probe is that at the first slice."""

    is_linear = portable = False

    def __init__(self, *geometry: Any, slices: ArrayLike, **optics: Any) -> None:
        self.depths = finite(slices, "slices", (None,)).real
        super().__init__(*geometry, **optics)
        if self.wavelength is None or (np.diff(self.depths) <= 0).any():
            raise InputError("slices needs a wavelength, and depths that rise along the beam.")

    def _between(self, dtype: np.dtype[Any]) -> Array:
        """Return what each gap does to a wave's spectrum, whose zero frequency lies at the beam."""
        axes = zip(self.grid, self.beam * (not self.is_near) / self.window, strict=True)
        grid = [((f - centre + 0.5) % 1 - 0.5) / self.pixel_size for f, centre in axes]
        phases = np.diff(self.depths)[:, None, None] * defocus_phase(grid, self.wavelength or 0)
        return np.exp(1j * phases).astype(dtype)

    def _lay_out(self, places: Array) -> None:
        super()._lay_out(places)
        self.input_shape = (len(self.depths), *self.grid_shape)

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        frames = self.frames_of(rows)
        between = self._kept_array("between", slice(0), z.dtype, lambda: self._between(z.dtype))
        windows, waves = self.windows(z, frames), [self.filters(frames, z.dtype)]
        for window, transfer in zip(windows, between, strict=False):
            waves.append(ifft(fft(waves[-1] * window) * transfer))

        def pullback(v: Array, out: Gradients) -> None:
            back = self.backpropagate(v.reshape(self.states, -1, *self.window), frames)
            at_exit, pulled = back, np.empty_like(windows)
            for depth in reversed(range(len(windows))):
                pulled[depth] = (back * waves[depth].conj()).sum(axis=0)
                if depth:
                    back = ifft(fft(back * windows[depth].conj()) * between[depth - 1].conj())
            self.scatter(pulled, frames, out["x"])
            self._add_gradients(names, windows[0], back, pulled[0], frames, out)
            self._add_near_field(names, lambda: waves[-1] * windows[-1], at_exit, frames, out)

        fields = np.ascontiguousarray(self.propagate(waves[-1] * windows[-1], frames))
        return fields.reshape(self.states, -1), pullback

    def forward_block(self, z: Array, rows: slice) -> Array:
        return np.concatenate([self.linearize(x[None], rows, ())[0] for x in z])

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        raise InputError("The field behind several slices is not linear in x: it has no adjoint.")

    def region(self) -> Array:
        return well_lit(self.column_energy(np.ones(1)))

    def projected(self, x: Array) -> Array:
        return x.reshape(-1, *self.grid_shape).prod(axis=0)

    def gauge_errors(self, x: Array, names: Collection[str]) -> dict[str, float]:
        """Detail that the beam's parallax does not exceed could lie in any of the slices."""
        from scipy.ndimage import gaussian_filter

        beam = abs2(fft(self._probe(np.dtype(complex)))).sum(axis=(0, 1))
        aperture = np.sqrt(np.average(self.grid[0] ** 2 + self.grid[1] ** 2, weights=beam))
        parallax = abs(self.blur_of(np.diff(self.depths).min(initial=np.inf))) * aperture
        light = self.light() * well_lit(self.light())
        coarse = gaussian_filter(self.projected(x) * light, min(parallax, max(self.window)))
        coarse /= gaussian_filter(light, min(parallax, max(self.window))) + TINY
        spread = np.std(lit := coarse[light > 0]) / np.sqrt(abs2(lit).mean())
        crosstalk = _CROSSTALK * spread * (len(x) > 1) / np.sqrt(len(x))
        return super().gauge_errors(x, names) | {"slices": crosstalk}

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        """Each slice can also trade a factor with the others."""
        pairs = zip(x, near, strict=True)
        yield np.array([self._nearest_picture(own, other) for own, other in pairs])
