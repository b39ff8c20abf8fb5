"""A first guess of a spectrogram's phase (Průša, Balazs and Søndergaard 2017).

Under a Gaussian window, the gradient of the phase is that of the log-amplitude, turned by a right
angle. Other windows come close. The gradient is summed along the loudest paths, where it is surest.
"""

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.framing import Transform
from phaseless.instruments.optics import spread

_FLOOR = 1e-7  # of the peak: single precision resolves no less


def neighbours(grid: Array) -> tuple[Array, Array]:
    """Return the two ends of each link between adjacent frames, and between adjacent bins."""
    return (
        np.concatenate([grid[:-1].ravel(), grid[:, :-1].ravel()]),
        np.concatenate([grid[1:].ravel(), grid[:, 1:].ravel()]),
    )


def integrated_phase(transform: Transform, amplitudes: Array) -> Array:
    """Return the phase (frames, bins) of a real signal's spectra."""
    from scipy.sparse import coo_array, csgraph

    light, hop, n_fft = abs2(transform.window), transform.framing.hop, transform.n_fft
    centre = light @ np.arange(len(light)) / light.sum()
    aspect = 4 * np.pi * max(spread(light)[0] ** 2, 1) / (hop * n_fft)
    level = np.log(amplitudes / amplitudes.max() + _FLOOR, dtype=float)
    turn = 2 * np.pi / n_fft  # of a bin's wave, in one sample
    per_frame = (
        turn * hop * np.arange(level.shape[1]) + np.gradient(level, axis=1) / aspect
    ).ravel()
    per_bin = (-turn * centre - aspect * np.gradient(level, axis=0)).ravel()

    # The paths of the published heap are, but for ties, those of a maximum spanning tree.
    index = np.arange(level.size, dtype=np.int32)
    links = neighbours(index.reshape(level.shape))
    graph = coo_array((1 - np.add(*neighbours(level)), links), (level.size, level.size))
    tree, root = csgraph.minimum_spanning_tree(graph), level.argmax()
    parent = csgraph.breadth_first_order(tree, root, directed=False)[1]
    parent[root] = root
    step = index - parent
    slopes = np.where(abs(step) == 1, per_bin + per_bin[parent], per_frame + per_frame[parent])
    phase = np.sign(step) * slopes / 2
    while (parent != root).any():  # each round doubles the length of the paths that are summed
        phase, parent = phase + phase[parent], parent[parent]
    return phase.reshape(level.shape)
