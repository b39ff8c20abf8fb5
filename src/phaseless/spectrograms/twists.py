"""Longer steps along the twists of a spectrogram's phase, which its amplitudes hardly feel.

Turning the spectra X by a phase θ(time, frequency) costs about Σ |X|² |∇θ|². So descent takes
thousands of steps to turn a loud partial that only a quiet valley ties to the next. Here that
weighted Laplacian is factorised, on patches that turn as one.
"""

from collections.abc import Callable

import numpy as np

from phaseless.arrays import Array, abs2, beside, download
from phaseless.instruments.framing import Transform
from phaseless.methods.preconditioners import Preconditioner
from phaseless.problems.linear import Problem
from phaseless.spectrograms.phase_gradient import neighbours

_TILE = 1, 8  # the most that a patch spans: lengths of the window, and bins of its own FFT
_GAIN = 1.5  # of a twist's step over a plain one; from 1 to 3 do about as well
_DAMPING, _FLOOR = 1e-7, 1e-14  # of a bin's own energy and of the mean: they hold what nothing ties


def twists(transform: Transform, problem: Problem, amplitudes: Array) -> Preconditioner:
    """Return the preconditioner for one real signal, whose spectra have about these amplitudes."""
    framing = transform.framing
    frames, bins = framing.width / framing.hop, transform.n_fft / framing.width
    patches = _patches(amplitudes, (round(_TILE[0] * frames), round(_TILE[1] * bins)))
    relax, columns = _factorised(amplitudes.astype(float), patches), problem.A.columns
    gain = _GAIN / np.sqrt(frames * bins / 4)  # on a finer grid, more links share a twist

    def signal(z: Array) -> Array:
        return columns.expand(download(z).astype(np.float32))[0, 0]

    def at(z: Array, rss: Array) -> Callable[[Array], Array]:
        # A field where the data have none is not held by any link, and must not be turned.
        spectra = transform.forward(signal(z))
        spectra *= np.minimum(amplitudes / (abs(spectra) + _FLOOR), 1)
        problem.counters.passes += 0.5

        def apply(direction: Array) -> Array:
            problem.counters.passes += 1
            torque = (spectra.conj() * transform.forward(signal(direction))).imag
            angles = (gain * relax(np.bincount(patches.ravel(), torque.ravel()))).astype(np.float32)
            twist = columns.reduce(transform.inverse(1j * angles[patches] * spectra))
            return direction + beside(twist.astype(problem.dtype), direction)

        return apply

    return at


def _patches(amplitudes: Array, tile: tuple[int, int]) -> Array:
    """Number the hills within each tile, so that patches meet in the valleys, where twists bend."""
    index = np.arange(amplitudes.size).reshape(amplitudes.shape)
    uphill, highest = index, amplitudes
    for axis, size in enumerate(tile):
        tiles = np.expand_dims(np.arange(amplitudes.shape[axis]) // size, 1 - axis)
        for shift in (1, -1):
            other = np.roll(amplitudes, shift, axis)
            higher = (tiles == np.roll(tiles, shift, axis)) & (other > highest)
            uphill = np.where(higher, np.roll(index, shift, axis), uphill)
            highest = np.where(higher, other, highest)
    top = uphill.ravel()
    while not np.array_equal(top, further := top[top]):
        top = further
    return (np.cumsum(top == index.ravel()) - 1)[top].reshape(amplitudes.shape)


def _factorised(amplitudes: Array, patches: Array) -> Callable[[Array], Array]:
    """Return the map from the torque on each patch to the angle at which it comes to rest."""
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import splu

    (first, second), count = neighbours(patches), patches.max() + 1
    stiffness, apart = np.multiply(*neighbours(amplitudes)), first != second
    links = coo_array((stiffness[apart], (first[apart], second[apart])), (count, count)).tocsc()
    links, energy = links + links.T, abs2(amplitudes)
    anchors = _DAMPING * energy + _FLOOR * energy.mean()
    anchors[:, [0, -1]] += energy[:, [0, -1]]  # a real signal cannot turn at the ends of its band
    diagonal = links.sum(axis=1) + np.bincount(patches.ravel(), anchors.ravel())
    laplacian = (diags_array(diagonal) - links).tocsc()
    symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(laplacian, "MMD_AT_PLUS_A", **symmetric).solve
