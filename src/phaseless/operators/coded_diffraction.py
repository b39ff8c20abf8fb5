"""Far-field diffraction of an object behind known masks."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import (
    Array,
    Seed,
    Shape,
    abs2,
    cast,
    conj,
    dtype_of,
    flat_real,
    floating,
    is_single,
    namespace,
    numeric,
)
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.functions import as_shape
from phaseless.runtime import memory, pointwise
from phaseless.runtime.devices import held
from phaseless.runtime.fourier import transform
from phaseless.runtime.threads import for_each, in_threads, split_evenly

_BLOCK = 1 << 16  # complex entries that stay in a core's own cache


class CodedDiffraction(Operator):
    """Frame l is `fftn(masks[l] * x, norm="ortho")`, for x of 1, 2 or 3 dimensions.

    With `centered`, zero frequency lies mid-frame, where `fftshift` puts it.
    """

    threaded = True
    portable = True
    inverse = False  # the transform runs the other way
    diagonal_gram = True

    def __init__(self, masks: ArrayLike, centered: bool = False) -> None:
        self.masks = numeric(masks, "masks")
        if not 2 <= self.masks.ndim <= 4 or not self.masks.size:
            raise InputError(
                f"masks has shape {self.masks.shape}, but must be (number of masks, *shape of x) "
                "for x of 1, 2 or 3 dimensions. Write one mask as masks[None]."
            )
        self.centered = centered
        self.output_shape, self.input_shape = self.masks.shape, self.masks.shape[1:]
        self.dtype = floating(single=is_single(self.masks.dtype), is_complex=True)
        self._axes = tuple(range(-len(self.input_shape), 0))
        # A shift of the spectrum is a ramp on the object, which costs nothing once in the masks.
        self._codes = self.masks * centring_ramp(self.input_shape) if centered else self.masks
        if not np.isfinite(self.row_energy).all():
            raise InputError("masks holds NaN or infinity. Set pixels that pass no light to 0.")
        # Masks that are alike, as through a focus, would each pull x their own way.
        self.grain = self.shape[1] * self._masks_differ()

    @classmethod
    def random(cls, shape: int | Shape, n_masks: int, rng: Seed = None) -> "CodedDiffraction":
        """Masks drawn uniformly from 1, i, −1 and −i, as in Chen and Candès (2017)."""
        size = (*as_shape(n_masks, "n_masks"), *as_shape(shape, "shape"))
        return cls(np.array([1, 1j, -1, -1j])[np.random.default_rng(rng).integers(4, size=size)])

    def blocks(self, vectors: int) -> Sequence[slice]:
        m, n = self.shape
        frames = split_evenly(len(self.masks), m * vectors // _BLOCK)
        return [slice(run.start * n, run.stop * n) for run in frames]

    def _codes_of(self, rows: slice, like: Array) -> Array:
        n = self.shape[1]
        return held(self._codes, like)[rows.start // n : rows.stop // n, ...]

    def forward_block(self, z: Array, rows: slice) -> Array:
        xp, codes = namespace(z), cast(self._codes_of(rows, z), dtype_of(z))
        waves = xp.reshape(z, (-1, 1, *self.input_shape)) * codes
        return xp.reshape(transform(waves, self._axes, self.inverse), (z.shape[0], -1))

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        xp = namespace(u)
        spectra = xp.reshape(u, (u.shape[0], -1, *self.input_shape))
        waves = transform(spectra, self._axes, not self.inverse)
        codes = self._codes_of(rows, u)
        if (
            isinstance(u, np.ndarray)
            and codes.dtype == u.dtype
            and self.shape[0] >= pointwise.COMPILE_FROM
        ):
            from phaseless.runtime.repacking import add_decoded

            add_decoded(waves.reshape(len(u), len(codes), -1), codes.reshape(len(codes), -1), out)
        else:
            waves *= conj(codes)
            total = waves if waves.shape[1] == 1 else xp.sum(waves, axis=1)
            out += xp.reshape(total, out.shape)

    def _double(self, frame: int) -> Array:
        return self.masks[frame].astype(np.promote_types(self.masks.dtype, float), copy=False)

    @cached_property
    def row_energy(self) -> Array:
        def mean_square(frame: int) -> float:
            pairs = flat_real(self._double(frame)[None])[0]
            return pairs @ pairs / self.shape[1]

        return np.array(for_each(mean_square, range(len(self.masks))))

    def column_energy(self, weight: Array) -> Array:
        count = len(self.masks)
        share = weight.reshape(count, -1).mean(axis=1) if len(weight) > 1 else weight.repeat(count)
        shares = in_threads(
            lambda run: sum(share[i] * abs2(self._double(i)) for i in run), range(count)
        )
        return np.ravel(sum(shares))

    def frames_alike(self) -> Array | None:
        """Masks of one modulus throughout pass the same light."""
        moduli = abs(self.masks.reshape(len(self.masks), -1)[:, :: self.shape[1] >> 10 | 1])
        return np.ones(len(moduli), bool) if np.ptp(moduli * 1.0) < 0.1 * moduli.max() else None

    def is_generic(self) -> bool:
        return bool(self.grain)

    def _masks_differ(self) -> bool:
        sample = self.masks[:: len(self.masks) // 256 + 1]
        sample = sample.reshape(len(sample), -1)[:, :: self.shape[1] // 4096 + 1]
        if not sample.all():
            return False
        unit = sample / np.linalg.norm(sample.astype(complex), axis=1, keepdims=True)
        return np.count_nonzero(abs(unit @ unit.conj().T) > 0.9) == len(unit)

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        if not memory.fits(8 * self.shape[0]):
            return super().compact(vectors)
        scale = np.sqrt(self.row_energy.max())
        twin = copy(self)
        twin.dtype = twin.working_dtype = np.dtype(np.complex64)
        twin.masks = twin._codes = codes = np.empty(self.masks.shape, np.complex64)
        twin.row_energy = self.row_energy / scale**2
        for_each(
            lambda i: np.multiply(self._codes[i], 1 / scale, out=codes[i], casting="same_kind"),
            range(len(codes)),
        )
        return twin, np.array([scale])

    def mixups(self) -> Iterator[tuple[str, Callable[[Array], Array]]]:
        axes = self._axes
        offsets = [1 - size % 2 if self.centered else 1 for size in self.input_shape]
        yield (
            "the masks are conjugated, or the frames turned by 180°: use masks.conj()",
            lambda y: np.roll(np.flip(y, axes), offsets, axes),
        )
        if len(axes) == 2 and self.input_shape[0] == self.input_shape[1]:
            yield "the frames are transposed", lambda y: y.mT
        yield from super().mixups()


def centring_ramp(shape: Shape) -> Array:
    grids = np.ix_(*(np.arange(size) * (size // 2) % size / size for size in shape))
    return np.exp(2j * np.pi * sum(grids))
