"""On an exact raster, any factor with the raster's period can move between x and the probe."""

import numpy as np

from phaseless.arrays import TINY, Array, Shape, abs2

_EXACT = 0.15  # pixels; positions that stray further tell the factor from the object
_FEWEST = 9  # positions, below which a period cannot be told from the object's own pattern
_NEARBY = 3  # cycles across x, which is beyond the blur of a frequency by the lit area
_ROUNDS = 12  # of a step that is exact for a weak factor


def raster_frequencies(places: Array) -> Array:
    """Return the frequencies (count, 2) that have one phase at all the places, but for zero."""
    none, steps = np.zeros((0, 2)), places - places[len(places) // 2]
    steps = steps[np.hypot(*steps.T).argsort()]
    steps = steps[np.hypot(*steps.T) > 1]
    if len(steps) < _FEWEST - 1:
        return none
    units = steps / np.hypot(*steps.T)[:, None]
    across = abs(units @ units[0]) < 0.85
    if not across.any():
        return none
    basis = np.array([steps[0], steps[across][0]])
    for count in (8, 48, len(steps)):  # outwards, since an error in the basis adds up
        cells = np.rint(steps[:count] @ np.linalg.inv(basis))
        if np.linalg.matrix_rank(cells) == 2:
            basis = np.linalg.lstsq(cells, steps[:count])[0]
    if np.std(steps - cells @ basis) > _EXACT:
        return none
    reach = int(abs(basis).sum(axis=1).max() / 2) + 1
    orders = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    frequencies = orders @ np.linalg.inv(basis).T
    within = ((frequencies >= -0.5 - 1e-6) & (frequencies < 0.5 - 1e-6)).all(axis=1)
    return frequencies[within & orders.any(axis=1)]


def without_period(
    x: Array, probe: Array, light: Array, frequencies: Array, place: Array
) -> tuple[Array, Array]:
    """Move the part of x at these frequencies into the probe, of which `place` is one position."""
    for _ in range(_ROUNDS):
        terms = _terms(x, light, frequencies)
        shifted = terms * np.exp(2j * np.pi * frequencies @ place)
        x = x / np.exp(_sum_of_waves(terms, frequencies, x.shape))
        probe = probe * np.exp(_sum_of_waves(shifted, frequencies, probe.shape[-2:]))
    return x, probe


def lost_share(x: Array, light: Array, frequencies: Array) -> float:
    """Return how much of its own an x has lost at these frequencies, judged by those nearby."""
    offsets = _NEARBY * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) / x.shape
    terms = [_terms(x, light, frequencies + offset) for offset in offsets]
    return float(np.sqrt(abs2(np.array(terms)).sum(axis=1).mean()))


def _terms(x: Array, light: Array, frequencies: Array) -> Array:
    """Return the size of each wave in x, relative to the smooth part of x."""
    from scipy.ndimage import gaussian_filter

    period = 1 / np.hypot(*frequencies.T).min()
    weight = gaussian_filter(light / light.max(), period) ** 4  # far from the noisy rim
    smooth = gaussian_filter(x, period / 2)
    detail = weight * (x - smooth) * smooth.conj() / (np.sum(weight * abs2(smooth)) + TINY)
    rows, columns = _waves(-frequencies, x.shape)
    return np.sum((rows @ detail) * columns, axis=1)


def _sum_of_waves(terms: Array, frequencies: Array, shape: Shape) -> Array:
    rows, columns = _waves(frequencies, shape)
    return (rows.T * terms) @ columns


def _waves(frequencies: Array, shape: Shape) -> list[Array]:
    axes = zip(frequencies.T, shape, strict=True)
    return [np.exp(2j * np.pi * np.outer(f, np.arange(size))) for f, size in axes]
