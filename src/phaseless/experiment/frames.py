"""From what the camera wrote to the intensities that the instrument's model speaks of."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, floating, is_single, numeric
from phaseless.data.clipping import find_clipping
from phaseless.data.layout import placement
from phaseless.errors import InputError, choose
from phaseless.instruments.optics import finite

_SCALES: dict[str, Callable[[Array], Array]] = {
    "intensity": lambda y: y,
    "amplitude": lambda y: y * abs(y),
    "db": lambda y: 10 ** (y / 10),
}


@dataclass(frozen=True)
class Preparation:
    """The keys of [data], in the order in which they act. All refer to the frames as saved."""

    scale: str = "intensity"
    mask: ArrayLike | None = None
    bad_pixels: ArrayLike | None = None
    frames: str | list[int] | None = None
    beam: ArrayLike | None = None
    center: str | list[int] | None = None
    crop: int | list[int] | None = None
    dark: ArrayLike | None = None
    flat: ArrayLike | None = None
    bin: int = 1
    normalize: bool = False

    def chosen(self, count: int) -> Any:
        """An index of the frames to use."""
        return slice(None) if self.frames is None else selection(self.frames, count, "frames")

    def apply(self, raw: Array, saturation: Any) -> tuple[Array, dict[str, Any]]:
        """y, and the options of `solve` that go with it. Where they can, counts stay counts."""
        scale = self.scale.lower()
        to_intensity = choose("scale", scale, _SCALES)
        if self.bin < 1:
            raise InputError(f"bin is {self.bin}, but must be 1 or more.")
        if raw.ndim < 2 and (self.center is not None or self.crop is not None or self.bin > 1):
            raise InputError(f"y has shape {raw.shape}, so it has no frames to crop or to bin.")
        used = self._used(raw)
        rows, window = self.chosen(len(raw)), self._window(raw, used)

        def cut(array: Array) -> Array:
            return np.broadcast_to(array, raw.shape)[window][rows]

        y, options = cut(raw), {} if used is None else {"mask": cut(used)}
        untouched = self.dark is None and self.flat is None and self.bin == 1 and not self.normalize
        if untouched and scale != "db":
            return y, options | {"amplitudes": scale == "amplitude"}

        precision = floating(single=is_single(raw.dtype), is_complex=False)

        def level(frames: ArrayLike, name: str) -> Array:
            return cut(_averaged(to_intensity(_real(frames, name).astype(precision)), raw, name))

        unused = ~options.get("mask", np.True_) | ~np.isfinite(y)
        lost = _with_clipped(unused, y, saturation)
        if count := np.count_nonzero(lost & ~unused):
            warnings.warn(f"{count} clipped or dead values were set to NaN.", stacklevel=2)
        with np.errstate(all="ignore"):  # what is not finite is left out of the fit
            y = np.where(lost, np.nan, to_intensity(y.astype(precision)))
            dark = 0 if self.dark is None else level(self.dark, "dark")
            y -= dark
            if self.dark is not None and not (y > 0).any():
                raise InputError("y is nowhere brighter than dark. Are the two exchanged?")
            if self.flat is not None:
                y /= _response(level(self.flat, "flat") - dark)
            y = _binned(y, self.bin)
            if self.normalize:
                y /= _frame_means(y)
        return y, {"saturation": None}

    def prepared_beam(self, raw: Array) -> Array:
        """Return the row and the column of the beam in the frames that `apply` gives."""
        window = self._window(raw, self._used(raw))
        first = 0 if window is ... else np.array([part.start for part in window[1:]])
        return (self._beam(raw) - first - (self.bin - 1) / 2) / self.bin

    def _beam(self, raw: Array) -> Array:
        beam = finite(np.ravel(_real(self.beam, "beam")), "beam", (2,))
        if (beam < -0.5).any() or (beam > np.array(raw.shape[-2:]) - 0.5).any():
            raise InputError(
                f"The beam is at pixel {beam.round(1).tolist()}, outside frames of "
                f"{raw.shape[-2:]}. Give its row and column as center."
            )
        return beam

    def _used(self, raw: Array) -> Array | None:
        used = None
        for name, given in (("mask", self.mask), ("bad_pixels", self.bad_pixels)):
            if given is not None:
                flags = _real(given, name)
                if np.isnan(flags).any():
                    raise InputError(f"{name} has values that are missing. Fill them with 0 or 1.")
                if name == "mask" and len(np.unique(flags[flags != 0])) > 1:
                    raise InputError(
                        "mask must hold two values: 0 to leave out, and one other to use."
                    )
                flags = flags != 0 if name == "mask" else flags == 0
                if flags.shape == raw.shape[-2:]:  # one frame, whatever the number of frames
                    flags = flags.reshape((1,) * (raw.ndim - 2) + flags.shape)
                flags = flags.reshape(placement(flags.shape, raw.shape, name))
                used = flags if used is None else used & flags
        return used

    def _window(self, raw: Array, used: Array | None) -> Any:
        """Its centre lands on pixel size // 2, where an FFT has zero frequency."""
        if self.center is None and self.crop is None:
            return ...
        frame = np.array(raw.shape[-2:])
        if self.center is None:
            center = frame // 2 if self.beam is None else (self._beam(raw) + 0.5).astype(int)
        elif isinstance(self.center, str) and self.center == "auto":
            center = _brightest(raw, used)
        else:
            center = _pair(self.center, 'center must be "auto", or a row and a column')
        if self.crop is None:
            size = np.repeat(2 * np.minimum(center, frame - center).min(), 2)
        else:
            size = _pair(self.crop, "crop must be a number of pixels, or one for rows and columns")
        first = center - size // 2
        if size.min() < 1 or first.min() < 0 or (first + size > frame).any():
            raise InputError(
                f"A crop of {size.tolist()} about {center.tolist()} does not lie within frames of "
                f"{frame.tolist()} pixels."
            )
        return ..., *map(slice, first, first + size)


def selection(wanted: Any, count: int, key: str) -> Array:
    """Indices from a list, or from text such as "0, 3, 10:20" with Python's slices."""
    parts = wanted if isinstance(wanted, list) else str(wanted).replace(",", " ").split()
    everything, indices = np.arange(count), []
    for part in map(str, parts):
        if re.fullmatch(r"(-?\d{1,9})?:(-?\d{1,9})?(:(-?[1-9]\d{0,8})?)?", part):
            indices += [*everything[slice(*(int(n) if n else None for n in part.split(":")))]]
        elif part.isdecimal() and int(part) < count:
            indices.append(int(part))
        else:
            raise InputError(
                f'{key} has {part!r}, but takes 0 to {count - 1}, and ranges such as "2:10".'
            )
    if not indices:
        raise InputError(f"{key} is {wanted!r}, which is none of the {count} frames.")
    return np.unique(indices)


def _real(value: Any, name: str) -> Array:
    if isinstance(value, str):
        raise InputError(f"{name} is {value!r}, which is no file. Write a folder as {value}/.")
    array = numeric(value, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex, but must be real.")
    return array


def _pair(value: Any, rule: str) -> Array:
    parts = value if isinstance(value, list) else re.split(r"[\s,x×]+", str(value).strip())
    if len(parts) not in (1, 2) or not all(re.fullmatch(r"\d{1,9}", str(part)) for part in parts):
        raise InputError(f"{rule}, not {value!r}.")
    return np.resize([int(part) for part in parts], 2)


def _brightest(raw: Array, used: Array | None) -> Array:
    """The centroid of what stands out in the mean frame."""
    good = np.isfinite(raw) & (True if used is None else used)
    picture = np.sum(raw, tuple(range(raw.ndim - 2)), float, where=good)
    picture -= np.median(picture)
    weights = np.maximum(picture - picture.max() / 10, 0)
    if not weights.any():
        raise InputError("The frames have no bright spot to centre on. Give a row and a column.")
    return np.rint(np.tensordot(np.indices(weights.shape), weights) / weights.sum()).astype(int)


def _averaged(frames: Array, raw: Array, name: str) -> Array:
    """A number, one frame, a frame for each of y's, or the mean of any other number of them."""
    if frames.shape == raw.shape[max(raw.ndim - frames.ndim, 0) :]:
        return frames
    for axis in (0, -1) if frames.ndim > 1 and frames.size else ():
        if (mean := frames.mean(axis)).shape == raw.shape[-mean.ndim :]:
            return mean
    raise InputError(f"{name} has shape {frames.shape}, which is no frame of y, {raw.shape}.")


def _with_clipped(lost: Array, y: Array, saturation: Any) -> Array:
    """Once the values are changed, `solve` can no longer see where the camera ran out of range."""
    if saturation is None:
        return lost
    if isinstance(saturation, int | float):
        return lost | (y >= saturation)
    choose("saturation", saturation, {"auto": True})
    markers, ceiling = find_clipping(np.where(lost, 0, y).astype(float), y.dtype)
    return lost | (y == ceiling) | (markers is not None and markers)


def _response(flat: Array) -> Array:
    """About 1, so that counts keep their size."""
    lit = flat > 0
    if not lit.any():
        raise InputError("flat is nowhere brighter than dark. Are the two exchanged?")
    return np.where(lit, flat / flat.mean(where=lit), np.nan)


def _binned(y: Array, factor: int) -> Array:
    if factor == 1:
        return y
    rows, columns = (size // factor for size in y.shape[-2:])
    if not rows * columns:
        raise InputError(f"bin is {factor}, but the frames have only {y.shape[-2:]} pixels.")
    y = y[..., : rows * factor, : columns * factor]
    return y.reshape(*y.shape[:-2], rows, factor, columns, factor).sum(axis=(-3, -1))


def _frame_means(y: Array) -> Array:
    if y.ndim < 2:
        raise InputError("Each frame of this y is one number, which normalize would make 1.")
    axes, good = tuple(range(1, y.ndim)), np.isfinite(y)
    return y.sum(axes, where=good, keepdims=True) / good.sum(axes, keepdims=True, dtype=y.dtype)
