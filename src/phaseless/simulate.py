"""Signals, operators and noise, for planning experiments and for testing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Seed, Shape, gaussian
from phaseless.errors import InputError, choose
from phaseless.operators import as_operator
from phaseless.operators.functions import as_shape


def signal(shape: int | Shape, domain: str = "complex", rng: Seed = None) -> Array:
    """Gaussian entries of unit variance: "real", "complex", or "nonnegative" (their moduli)."""
    dtype = choose("domain", domain, {"real": float, "complex": complex, "nonnegative": float})
    x = gaussian(np.random.default_rng(rng), as_shape(shape, "shape"), dtype)
    return abs(x) if domain == "nonnegative" else x


def matrix(m: int, n: int, kind: str = "complex", rng: Seed = None, condition: float = 1) -> Array:
    """Gaussian ("real", "complex"), or patterns: "binary" (boolean), "sign" (±1), "phase".

    A `condition` above 1 mixes the columns so that the singular values span that factor.
    """
    rng, shape = np.random.default_rng(rng), as_shape((m, n), "(m, n)")
    kinds = {
        "real": lambda: gaussian(rng, shape, float),
        "complex": lambda: gaussian(rng, shape, complex),
        "binary": lambda: rng.random(shape) < 0.5,
        "sign": lambda: rng.choice(np.array([-1, 1], np.int8), shape),
        "phase": lambda: np.exp(2j * np.pi * rng.random(shape)),
    }
    A = choose("kind", kind, kinds)()  # type: ignore[no-untyped-call]
    if condition == 1:
        return A
    mix = np.linalg.qr(gaussian(rng, (n, n), np.promote_types(A.dtype, float)))[0]
    return A * np.geomspace(1, 1 / condition, n) @ mix


def measure(
    A: Any,
    x: ArrayLike,
    *,
    gain: float = 0,
    read_noise: float = 0,
    relative: float = 0,
    background: ArrayLike = 0,
    drift: float = 0,
    reference: ArrayLike = 0,
    outliers: float = 0,
    saturation: float | None = None,
    rng: Seed = None,
) -> Array:
    """Intensities as a detector records them; exact unless noise is asked for.

    Args:
        gain: Shot noise, at so many units of y for each photon. With 1, y is Poisson counts.
        read_noise: The standard deviation of added Gaussian noise.
        relative: The same, as a share of each value.
        background: Light that adds to the intensities, and to their shot noise.
        drift: The relative spread of a gain for each row of A, shared by a batch.
        reference: A field that adds to A x.
        outliers: The share of y to replace by outliers, uniform up to the largest value.
        saturation: Where the detector clips.
    """
    if min(gain, read_noise, relative, drift) < 0 or not 0 <= outliers <= 1:
        raise InputError("Noise levels must not be negative, and outliers is a share from 0 to 1.")
    rng, operator = np.random.default_rng(rng), as_operator(A)
    y = operator.intensity(x, reference)
    if drift:
        layout = operator.layout(y.shape, operator.output_shape, "y")
        gains = np.exp(drift * rng.standard_normal(operator.shape[0]))
        y = layout.unstack(layout.stack(y) * gains / gains.mean(), operator.output_shape)
    y = y + np.asarray(background)
    if relative:
        y = y * (1 + relative * rng.standard_normal(y.shape))
    if gain:
        y = gain * rng.poisson(np.maximum(y, 0) / gain)
    if read_noise:
        y = y + read_noise * rng.standard_normal(y.shape)
    if count := round(outliers * y.size):
        y = y.astype(float)
        y.flat[rng.choice(y.size, count, replace=False)] = y.max() * rng.random(count)
    return y if saturation is None else np.minimum(y, saturation)


def at_snr(x: ArrayLike, snr_db: float) -> Array:
    """x scaled for Poisson data through a Gaussian A, with Chen and Candès's SNR = 3‖x‖²."""
    x = np.asarray(x)
    return x * np.sqrt(10 ** (snr_db / 10) / 3) / np.linalg.norm(x)


def photograph(shape: tuple[int, int] | None = None, path: Any = None) -> Array:
    """A picture in grey levels from 0 to 1; by default Matplotlib's portrait of Grace Hopper.

    With `shape`, it is cropped to those proportions and resampled.
    """
    from matplotlib.cbook import get_sample_data
    from PIL import Image, ImageOps

    try:
        with Image.open(path or get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
            grey = ImageOps.exif_transpose(image).convert("F")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as a picture: {error}") from error
    if shape is not None:
        grey = ImageOps.fit(grey, shape[::-1], Image.Resampling.BILINEAR)
    pixels = np.asarray(grey, float)
    return pixels / (pixels.max() or 1)
