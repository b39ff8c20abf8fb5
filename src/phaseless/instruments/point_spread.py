"""A star or a bead through focus, from which the pupil and its wavefront are found."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, Shape, abs2, numeric
from phaseless.errors import InputError
from phaseless.instruments import pupil
from phaseless.instruments.optics import finite, frame_shape, positive, unit_phasors
from phaseless.instruments.star_image import StarImage
from phaseless.operators.base import Operator
from phaseless.operators.model import Pullback
from phaseless.runtime.fourier import transform

_FEWEST_CELLS = 128  # across the pupil, which hold the slopes of about two waves rms
_MARGIN = 1.5  # frames in one period of the pupil's transform, so that no light comes back in
_WIDEST = 600  # λ/D: a wider frame is more likely a slip in the units
_MOST_COLOURS = 9
_FAINT_MODE = 1e-4  # of the light
_LISTED_TERMS = 37  # up to the third order of spherical aberration


@cache
def _quadrature(count: int) -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(count)


class PointSpread(Operator):
    """Pictures of a point through focus. x is the pupil, on the square around its disc.

    Frame k is the centred forward Fourier transform of x · exp(2πi z_k √((n/λ)² − f²)) behind the
    aperture, squared and summed over each pixel. `intensity` gives that. `A @ x` gives the
    mutually incoherent fields that add up to it at the central wavelength.

    Args:
        shape: The rows and columns of a frame. The axis meets pixel (rows // 2, columns // 2).
        distances: Each frame's defocus z, in the unit of the wavelength.
        wavelength: In vacuum.
        pixel_size: In the plane where `na` and `distances` are measured.
        na: The numerical aperture; for a telescope, 1 / (2 · f-number).
        refractive_index: That of the medium in which the point is moved.
        aperture: The amplitude that passes, at any resolution, over the square around the disc.
        bandwidth: The full width of a flat spectrum, over the wavelength.
        diversity: A known wavefront that each frame adds, in the unit of the wavelength: maps
            (frames, rows, columns) over the same square, or Noll's coefficients (frames, count).
        blur: The standard deviation of a Gaussian blur, as of a bead, in that unit too.
    """

    threaded = shows_columns = True
    faint = 1e-3
    advice = (
        "Check the order of the frames, their distances, na and pixel_size, and that they show "
        "one point."
    )
    convention = "Distances of the opposite sign would give the wavefront −W(−u)."

    def __init__(
        self,
        shape: Shape,
        distances: ArrayLike,
        wavelength: float,
        pixel_size: float,
        na: float,
        refractive_index: float = 1,
        aperture: ArrayLike | None = None,
        bandwidth: float = 0,
        diversity: ArrayLike | None = None,
        blur: float = 0,
    ) -> None:
        positive(wavelength=wavelength, pixel_size=pixel_size)
        positive(na=na, refractive_index=refractive_index)
        if na > refractive_index:
            raise InputError(
                f"na is {na}, above the refractive_index of {refractive_index}. Give that of the "
                "immersion medium."
            )
        if not 0 <= finite(bandwidth, "bandwidth", ()).real < 1:
            raise InputError(f"bandwidth is {bandwidth}, but must be a share of the wavelength.")
        if finite(blur, "blur", ()).real < 0:
            raise InputError(f"blur is {blur}, but must be a length, 0 or more.")
        depths = finite(distances, "distances", (None,)).real
        count = len(depths)
        self.wavelength, self.camera_pixel = float(wavelength), float(pixel_size)
        self.refractive_index = float(refractive_index)
        self.aperture = None if aperture is None else _checked_aperture(aperture)
        self.diversity = None if diversity is None else _checked_diversity(diversity, count)
        numbers = {"na": na, "bandwidth": bandwidth, "blur": blur, "fill": 1, "obscuration": 0}
        self.parameters = {name: np.array(float(value)) for name, value in numbers.items()}
        self.parameters |= {"distances": depths, "shifts": np.zeros((count, 2))}
        self.parameters |= {"gains": np.ones(count), "background": np.zeros(count)}
        self.covariance = np.zeros((0, 0))
        self.output_shape, self.dtype = (count, *frame_shape(shape)), np.dtype(complex)
        self.input_shape = (self._cells(),) * 2
        self._maps: dict[int, tuple[Array, Any]] = {}

    # The wavefront.

    def wavefront(self, x: ArrayLike) -> Array:
        """Return the unwrapped W of x ∝ exp(2πi W / λ), with a mean of 0. It is 0 in the dark."""
        return self._each(x, lambda wavefront, area: wavefront)

    def zernikes(self, x: ArrayLike, count: int = _LISTED_TERMS) -> Array:
        """Return Noll's coefficients 1 to `count` of the wavefront, fitted where there is light."""
        count = _checked_count(count)
        return self._each(x, lambda w, area: pupil.projection(area, count) @ w.ravel())

    def zernike_errors(self, x: ArrayLike, count: int = _LISTED_TERMS) -> Array:
        """Return the standard deviations of `zernikes`, for the x that was found with this A."""
        if not (known := len(self.covariance)):
            raise InputError(
                "Error bars come from the default solve of one stack: ask result.operator."
            )
        basis = pupil.terms(known, self.input_shape[0]).reshape(known, -1)

        def bars(wavefront: Array, area: Array) -> Array:
            mixing = pupil.projection(area, min(_checked_count(count), known)) @ basis.T
            spread = np.sqrt(np.maximum(np.vecdot(mixing @ self.covariance, mixing), 0))
            # Higher terms are known about as well as the highest that were examined.
            return np.pad(spread, (0, count - len(spread)), "median", stat_length=10)

        return self._each(x, bars)

    def rms(self, x: ArrayLike) -> Any:
        """Return the root mean square of the wavefront without piston and tilt."""

        def size(wavefront: Array, area: Array) -> Any:
            return np.sqrt(np.sum(area * _level(wavefront, area) ** 2) / (area.sum() + TINY))

        return self._each(x, size)[()]

    def strehl(self, x: ArrayLike) -> Any:
        """Return the peak intensity at z = 0, over that of the same amplitude with a flat phase."""

        def peak(light: Array) -> float:
            # Interpolate the brightest of the samples at half of λ/D.
            coarse = abs(transform(light, (0, 1), sizes=(2 * len(light),) * 2, keep=True))
            places = np.add.outer(np.argwhere(coarse == coarse.max())[0], np.linspace(-1, 1, 65))
            down, across = unit_phasors(
                -np.pi / len(light) * places[..., None] * np.arange(len(light))
            )
            return abs(down @ light @ across.T).max() ** 2 / (abs(light).sum() ** 2 + TINY)

        pupils = self._pupils(x) * self.transmission(self.input_shape[0])
        peaks = [peak(light) for light in pupils.reshape(-1, *self.input_shape)]
        return np.reshape(peaks, pupils.shape[:-2])[()]

    def readings(self, x: Array) -> dict[str, Array]:
        if x.shape[-2:] != self.input_shape:  # it has modes
            return {}
        readers = self.wavefront, self.zernikes, self.rms, self.strehl
        errors = (self.zernike_errors,) if len(self.covariance) else ()
        return {reader.__name__: reader(x) for reader in (*readers, *errors)}

    def _pupils(self, x: ArrayLike) -> Array:
        x = numeric(x, "x")
        if x.shape[-2:] != self.input_shape or not np.isfinite(x).all():
            raise InputError(f"x must be finite, of shape {self.input_shape}; it has {x.shape}.")
        return x.astype(complex)

    def _each(self, x: ArrayLike, reading: Any) -> Array:
        """Apply a function of the wavefront and the lit area to each pupil of a batch."""
        pupils, values = self._pupils(x), []
        for one in pupils.reshape(-1, *self.input_shape):
            area = pupil.lit_area(one, self.transmission(len(one)))
            phase = pupil.unwrapped(one, area)
            phase -= (area > 0) * np.sum(phase * area) / (area.sum() + TINY)
            values.append(reading(phase * self.wavelength / (2 * np.pi), area))
        return np.reshape(values, pupils.shape[:-2] + np.shape(values[0]))

    # The optics, on a pupil of any number of cells.

    @property
    def step(self) -> float:
        """The size of a pixel in units of λ/D, which is λ / (2 na)."""
        return float(2 * self.parameters["na"] * self.camera_pixel / self.wavelength)

    def _cells(self) -> int:
        """Return how many cells across the pupil the frames need, with the defocused rays."""
        na, index = float(self.parameters["na"]), self.refractive_index
        slope = na / max(index**2 - na**2, (0.3 * index) ** 2) ** 0.5
        reach = abs(self.parameters["distances"]).max() * slope * 2 * na / self.wavelength
        span = self.step * max(self.output_shape[1:])
        if span > _WIDEST:
            raise InputError(
                f"A frame spans {span:.3g} times λ / (2 na). Crop it about the point, and check "
                "that pixel_size is in the unit of the wavelength, and divided by magnification."
            )
        needed = _MARGIN * max(span, span / 2 + min(reach, _WIDEST / 2))
        return pupil.quick_size(max(needed, _FEWEST_CELLS))

    def _stated_maps(self, size: int) -> tuple[Array, Any]:
        """Return the aperture, and the diversity of each frame."""
        if size not in self._maps:
            aperture, added = pupil.disc(size), np.zeros((len(self.parameters["gains"]), 1, 1))
            if self.aperture is not None:
                aperture = np.minimum(aperture, pupil.averaged(self.aperture, size))
            if self.diversity is not None and self.diversity.ndim == 2:
                added = np.tensordot(self.diversity, pupil.terms(self.diversity.shape[1], size), 1)
            elif self.diversity is not None:
                added = np.array([pupil.interpolated(one, size) for one in self.diversity])
            self._maps[size] = aperture, added
        return self._maps[size]

    def transmission(self, size: int) -> Array:
        """Return the aperture, with any central obscuration, on so many cells a side."""
        aperture, hole = self._stated_maps(size)[0], float(self.parameters["obscuration"])
        return aperture * (1 - pupil.disc(size, hole)) if hole else aperture

    def sag(self, size: int) -> Array:
        """Return the phase that a unit of distance adds, against that on the axis."""
        sines, index = (self.parameters["na"] * pupil.radii(size)) ** 2, self.refractive_index
        path = -sines / (np.sqrt(np.maximum(index**2 - sines, 0)) + index)
        return 2 * np.pi / self.wavelength * path

    def known_phases(self, size: int) -> Array:
        """Return the phase (frames, size, size) that each frame adds to the pupil's."""
        added = 2 * np.pi / self.wavelength * self._stated_maps(size)[1]
        return self.parameters["distances"][:, None, None] * self.sag(size) + added

    def _transfer(self, frequencies: Array) -> Array:
        """Return the contrast that the pixel's area and the blur leave, at cycles a pixel."""
        blur, fill = self.parameters["blur"] / self.camera_pixel, self.parameters["fill"]
        return np.sinc(fill * frequencies) * np.exp(-2 * (np.pi * blur * frequencies) ** 2)

    def camera(
        self, size: int, views: Sequence[Array] | None = None, count: int = 0
    ) -> tuple[Array, Array, Array]:
        """Return the colours and matrices of a `StarImage`. `views` mix its rows and columns."""
        from scipy.fft import irfft

        width = float(self.parameters["bandwidth"])
        span = self.step * max(self.output_shape[1:])
        count = count or (min(2 + int(width * min(span, size) / 4), _MOST_COLOURS) if width else 1)
        nodes, shares = _quadrature(count)
        colours = 1 / (1 + width / 2 * nodes)
        frequencies = self.step * colours[:, None, None] * np.arange(size) / size
        light = self.parameters["gains"][:, None] * shares / 2
        weight = (2 * self.step * colours * np.sqrt(light))[..., None, None]
        weight, matrices = weight * self._transfer(frequencies), []
        for axis, pixels in enumerate(self.output_shape[1:]):
            places = np.arange(pixels)[:, None] - pixels // 2
            waves = unit_phasors((-2 * np.pi * places * frequencies).astype("f4"))
            shifts = self.parameters["shifts"][:, axis, None, None, None]
            ramps = (weight * unit_phasors(2 * np.pi * shifts * frequencies)).astype("c8")
            waves = waves if views is None else views[axis] @ waves
            matrices.append(irfft(waves * ramps, 2 * size))
        return colours.astype("f4"), matrices[0], matrices[1]

    def image(
        self, amplitude: Array, phase: Array, camera: tuple[Array, Array, Array]
    ) -> StarImage:
        """Return the frames of a pupil, which is given by its amplitude and its unwrapped phase."""
        size = len(phase)
        amplitude, phases = amplitude * self.transmission(size), phase + self.known_phases(size)
        return StarImage(amplitude.astype("f4"), phases.astype("f4"), *camera)

    def intensity(self, x: ArrayLike, reference: ArrayLike = 0) -> Array:
        pupils, frames = self._pupils(x), []
        camera = self.camera(size := self.input_shape[0])
        for one in pupils.reshape(-1, size, size):
            phase, peak = np.angle(one), abs(one).max() + TINY
            if self.parameters["bandwidth"]:  # all colours share the wavefront, not the phase
                phase = pupil.unwrapped(one, self.transmission(size) * (one != 0))
            frames.append(peak**2 * self.image(abs(one) / peak, phase, camera).frames.astype(float))
        light = np.maximum(frames, 0).reshape(*pupils.shape[:-2], *self.output_shape)
        return light + self.parameters["background"][:, None, None]

    # What a solve finds.

    @property
    def setup(self) -> dict[str, Any]:
        return {"covariance": self.covariance}

    def replace(self, covariance: Array | None = None, **parameters: Any) -> Self:
        twin = super().replace(**{name: np.asarray(v, float) for name, v in parameters.items()})
        twin.covariance = self.covariance if covariance is None else covariance
        return twin

    def on_frames(self, frames: Array) -> Self:
        """Return the instrument with only some of its frames."""
        twin = self.replace(**{k: v[frames] for k, v in self.parameters.items() if v.ndim})
        twin.output_shape, twin._maps = (len(frames), *self.output_shape[1:]), {}
        twin.diversity = None if self.diversity is None else self.diversity[frames]
        return twin

    # The linear map, for a named method or a prior.

    @cached_property
    def _coherent_modes(self) -> tuple[Array, list[Array]]:
        """Return each frame's mask, and each axis' transforms (frames, modes, pixels, cells)."""
        size = self.input_shape[0]
        frequencies = pupil.cells(size) * self.step / 2
        shares, modes = np.linalg.eigh(self._transfer(np.subtract.outer(frequencies, frequencies)))
        modes = (modes * np.sqrt(abs(shares) * self.step / size))[:, shares > _FAINT_MODE * size]
        transforms = []
        for pixels, shifts in zip(self.output_shape[1:], self.parameters["shifts"].T, strict=True):
            places = np.arange(pixels) - pixels // 2 - shifts[:, None]
            waves = unit_phasors(-2 * np.pi * places[..., None] * frequencies)
            transforms.append(waves[:, None] * modes.T[:, None])
        gains = np.sqrt(self.parameters["gains"])[:, None, None]
        return gains * self.transmission(size) * unit_phasors(self.known_phases(size)), transforms

    @cached_property
    def states(self) -> int:  # type: ignore[override]
        return int(self._coherent_modes[1][0].shape[1] ** 2)

    def blocks(self, vectors: int) -> Sequence[slice]:
        size = self.shape[0] // self.output_shape[0]
        return [slice(first, first + size) for first in range(0, self.shape[0], size)]

    def _factors(self, rows: slice, dtype: np.dtype[Any]) -> list[Array]:
        masks, transforms = self._coherent_modes
        frame = rows.start * len(masks) // self.shape[0]
        return [factor[frame].astype(dtype) for factor in (masks, *transforms)]

    def forward_block(self, z: Array, rows: slice) -> Array:
        mask, down, across = self._factors(rows, z.dtype)
        half = down @ (mask * z.reshape(-1, 1, *mask.shape))
        return (half[:, :, None] @ across.mT).reshape(len(z) * self.states, -1)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        mask, down, across = (factor.conj() for factor in self._factors(rows, u.dtype))
        fields = u.reshape(len(out), len(down), len(across), *self.output_shape[1:])
        out += (mask * (down.mT @ (fields @ across).sum(axis=2)).sum(axis=1)).reshape(out.shape)

    def column_energy(self, weight: Array) -> Array:
        masks, size = self._coherent_modes[0], self.input_shape[0]
        sums = self.per_row(weight).reshape(len(masks), -1).sum(axis=1)
        return np.tensordot(sums, abs2(masks), 1).ravel() * (self.step / size) ** 2

    @cached_property
    def row_energy(self) -> Array:
        return (
            abs2(self._coherent_modes[0]).sum(axis=(1, 2)) * (self.step / self.input_shape[0]) ** 2
        )

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        if names:
            raise InputError("PointSpread is refined only by method='auto', without a prior.")
        return super().linearize(z, rows, names)


def _level(wavefront: Array, area: Array) -> Array:
    """Take piston and tilt off."""
    plane = pupil.projection(area, 3) @ wavefront.ravel()
    return wavefront - np.tensordot(plane, pupil.terms(3, len(area)), 1)


def _checked_count(count: Any) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count is {count!r}, but must be a number of Zernike terms, 1 or more.")
    return int(count)


def _checked_aperture(aperture: ArrayLike) -> Array:
    values = finite(aperture, "aperture", (None, None))
    if values.dtype.kind == "c" or values.min() < 0:
        raise InputError("aperture must be real, 0 or more. Give a known phase as diversity.")
    if not np.any(pupil.averaged(values, _FEWEST_CELLS) * pupil.disc(_FEWEST_CELLS)):
        raise InputError("aperture lets no light through the disc: 0 means opaque.")
    return values / values.max()


def _checked_diversity(diversity: ArrayLike, count: int) -> Array:
    values = numeric(diversity, "diversity")
    values = finite(values, "diversity", (count, None, None)[: max(values.ndim, 2)])
    if values.dtype.kind == "c":
        raise InputError("diversity must be a real wavefront, in the unit of the wavelength.")
    return values
