"""Structure in the entries of a matrix that could leave x undetermined."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array, abs2, namespace

EDGE = 24  # columns at each side, in which even rows of 0 and 1 differ
_SIGNIFICANT = 5  # times the noise: a smaller value may be zero, and then ties nothing together
_MOST_PARTS = 3  # the largest; a smaller part adds little to the error


def edge_columns(matrix: Array, few: int = EDGE) -> Array:
    if matrix.shape[1] <= 2 * few:
        return matrix
    return namespace(matrix).concat([matrix[:, -few:], matrix[:, :few]], axis=1)


def looks_generic(matrix: Array) -> bool:
    """Whether rows are so unrelated that more equations than unknowns fix an exact fit."""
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


def is_one_sided(sums: Array) -> bool:
    """Tell whether the sums of some rows owe more to their mean than to their spread."""
    return bool(abs(sums.mean()) ** 2 > 0.5 * abs2(sums).mean())


def with_parts_negated(matrix: Any, x: Array, noise: float) -> Iterator[Array]:
    """Yield x with the sign turned of a part that only entries near zero tie to the rest."""
    from scipy.sparse import csr_array

    strong = abs2(x) > min(_SIGNIFICANT * noise, 0.3) ** 2 * abs2(x).mean()
    if not strong.all():
        labels = np.full(len(x), -1)
        labels[strong] = _labels(csr_array(matrix[:, strong] != 0))
        for label in lesser_parts(labels, abs2(x)):
            yield np.where(labels == label, -x, x)


def lesser_parts(labels: Array, energy: Array) -> Array:
    """Return the labels of the strongest few parts but for the first. −1 belongs to none."""
    sizes = np.bincount(labels[labels >= 0], energy[labels >= 0])
    return np.argsort(-sizes)[1 : min(1 + _MOST_PARTS, np.count_nonzero(sizes))]


def is_connected(pattern: Any) -> bool:
    """Whether shared rows join all the columns that have entries."""
    from scipy.sparse import csr_array

    links = csr_array(pattern)
    columns = np.bincount(links.indices, minlength=links.shape[1]) > 0
    # Some rows are usually enough: random ones join n columns after n log n entries.
    step = links.nnz // (30 * links.shape[1])
    return (step > 1 and _joins(links[::step], columns)) or _joins(links, columns)


def _joins(links: Any, columns: Array) -> bool:
    return len(np.unique(_labels(links)[columns])) <= 1


def _labels(links: Any) -> Array:
    """Give one number to all the columns that shared rows join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    leaders = links.indices[np.repeat(links.indptr[:-1], np.diff(links.indptr))]  # of each row
    graph = coo_array((np.ones(links.nnz), (leaders, links.indices)), (links.shape[1],) * 2)
    return connected_components(graph, directed=False)[1]
