"""Guesses for a model that is not linear, of which nothing is known but the size of its output."""

import numpy as np

from phaseless.arrays import Array, gaussian, power_of
from phaseless.data.measurements import Chunk
from phaseless.operators import Operator

# The width of a bump in the middle, as a share of x, and the share of noise on it. They stand for
# a specimen on a slide, a pulse or a particle, speckle, and a beam.
SHAPES = (np.inf, 0.3), (0.06, 0.3), (np.inf, 30), (0.2, 0.3)
_FLAT = 0.05  # intensities that grow by a lower power of the size of x do not tell that size
_SMALL = 0.3  # the size of such an x: as a phase in radians, it is far from wrapping


def guess_of_shape(
    shape: tuple[float, float], model: Operator, chunk: Chunk, real: bool, rng: np.random.Generator
) -> Array:
    """Return a noisy bump (1, n), scaled to give the mean intensity that was measured."""
    width, noise = shape
    places = np.ix_(*((np.arange(size) - size // 2) / size for size in model.input_shape))
    bump = np.exp(-sum(place**2 for place in places) / (2 * width**2))
    x = bump * (1 + noise * gaussian(rng, model.input_shape, float if real else complex))
    x = x.reshape(1, -1) * (_SMALL / np.hypot(1, noise))
    used = np.ones(chunk.y.shape, bool) if chunk.used is None else chunk.used

    def excess(x: Array) -> float:
        u = model.apply(x[None].astype(model.working_dtype))
        return float(np.log(power_of(u)[used].mean(dtype=float) / abs(chunk.y[used]).mean()))

    for _ in range(3):  # Newton's steps on the logarithms, exact for a homogeneous model
        here = excess(x)
        if not _FLAT < (degree := (here - excess(x / 2)) / np.log(2)) < np.inf:
            break
        scaled = x * np.exp(-here / degree)
        if not abs(excess(scaled)) < abs(here):
            break
        x = scaled
    return x
