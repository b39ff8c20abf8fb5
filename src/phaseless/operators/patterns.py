"""Structure in the entries of a matrix that could leave x undetermined."""

from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array, abs2

EDGE = 24  # columns at each side, in which even rows of 0 and 1 differ


def edge_columns(matrix: Array, few: int = EDGE) -> Array:
    if matrix.shape[1] <= 2 * few:
        return matrix
    return np.concatenate([matrix[:, -few:], matrix[:, :few]], axis=1)


def looks_generic(matrix: Array) -> bool:
    """Whether rows are so unrelated that spare equations make an exact fit unique."""
    first = matrix[0]
    varied = len(set(abs(first[:8].real.astype(float)).tolist())) == 8
    sample = edge_columns(matrix, 4 if varied else EDGE)
    if not (first.all() and sample.all()):
        present = (sample != 0).astype(np.float32)
        together = (present.T @ present).min()  # rows that see both of two entries
        head = matrix[:: 1 + len(sample) // 512]
        if together < 8 or np.count_nonzero(head, axis=0).min() < 0.2 * len(head):
            return False
        sample = sample[present.any(axis=1)]
    # Rows that repeat, up to a factor, give equal moduli for any vector.
    sample = sample.astype(complex, copy=False)
    energy = np.vecdot(sample, sample).real + TINY
    moduli = np.sort(abs2(sample @ np.exp(1j * np.arange(sample.shape[1]) ** 2)) / energy)
    if np.count_nonzero(moduli[1:] <= moduli[:-1] * (1 + 1e-9)) > 0.02 * len(moduli):
        return False
    # Complex rows that are real but for a phase cannot tell x from its conjugate.
    return not (matrix.dtype.kind == "c" and abs(sample[0] @ sample[0]) > 0.999 * energy[0])


def is_connected(pattern: Any) -> bool:
    """Whether shared rows join all the columns that have entries."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import connected_components

    links = csr_array(pattern)
    labels = connected_components(block_array([[None, links.T], [links, None]]), directed=False)[1]
    return len(np.unique(labels[links.indices])) <= 1
