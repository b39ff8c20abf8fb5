"""Which rows of a transmission matrix are conjugated, from the correlation of neighbouring pixels.

Behind real patterns each row is found alone, up to conjugation. Two pixels in one speckle grain
have rows that correlate, and they no longer do if one of them is conjugated.
"""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, abs2, fixed_rng

_SAMPLE = 64  # rows, whose correlations with all others show where their neighbours are
_OFFSETS = 6  # the nearest neighbours of a pixel, with each pair counted once
_NEIGHBOURLY = 5  # standard errors above chance, which none of a million offsets reaches
_BLOCK = 1 << 18  # entries of the matrix that are worked on at a time
# In units of what one pair gives by chance. For k pairs, a link needs _LEAST + _SPREADS · √k.
_LEAST, _SPREADS = 3, 4
_GUESSES = 0.7, 0.5, 0.3, 0  # shares of that: a likely conjugation is still better than a toss


class Conjugations(NamedTuple):
    flipped: Array
    """Flags of the rows to conjugate."""
    groups: Array
    """A label for each row, 0 for the largest group. A group is sure to share one conjugation."""


def find_conjugations(rows: Array, usable: Array) -> Conjugations:
    """Link the `usable` ones of some rows (pixels, inputs), in the order of a flattened frame."""
    count = len(rows)
    signs, groups = np.ones(count), np.arange(count)
    lengths = np.concatenate(
        [np.linalg.norm(rows[b].astype(complex), axis=1) for b in _blocks(rows)]
    )
    scale = usable / np.where(lengths > 0, lengths, np.inf)
    if len(lit := np.flatnonzero(scale)) > 1 and len(offsets := _offsets(rows, scale, lit)):
        first = np.concatenate([lit[lit + offset < count] for offset in offsets])
        second = np.concatenate([lit[lit + offset < count] + offset for offset in offsets])
        first, second = first[scale[second] > 0], second[scale[second] > 0]
        chance = np.mean(abs(_evidence(rows, scale, *_strangers(lit, offsets)))) + TINY
        pairs = first, second, _evidence(rows, scale, first, second) / chance
        signs, groups = signs, guessed = _merged(signs, groups, *pairs, 1)
        for bar in _GUESSES:
            signs, guessed = _merged(signs, guessed, *pairs, bar)
        # Most rows stay as they are, so that a second look changes nothing.
        signs = signs * np.where(np.bincount(guessed, signs) < 0, -1, 1)[guessed]
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return Conjugations(signs < 0, np.argsort(np.argsort(-sizes, kind="stable"))[groups])


def _blocks(rows: Array, count: int | None = None) -> list[slice]:
    step = max(_BLOCK // rows.shape[1], 1)
    return [slice(at, at + step) for at in range(0, len(rows) if count is None else count, step)]


def _offsets(rows: Array, scale: Array, lit: Array) -> Array:
    """Return how far apart the rows of neighbouring pixels lie, such as 1 and a frame's width."""
    sample = fixed_rng().permutation(lit)[:_SAMPLE]
    chosen, total, pairs = rows[sample] * scale[sample, None], *np.zeros((2, len(rows)))
    for block in _blocks(rows):
        others, at = rows[block] * scale[block, None], np.arange(len(rows))[block]
        alike = abs2(chosen @ others.T) + abs2(chosen.conj() @ others.T)
        apart = abs(sample[:, None] - at).ravel()
        total += np.bincount(apart, alike.ravel(), len(rows))
        pairs += np.bincount(apart, np.tile(scale[at] > 0, len(sample)), len(rows))
    total[0] = pairs[0] = 0
    # Strangers' correlations have a spread about as large as their mean.
    usual = np.median((total / np.maximum(pairs, 1))[pairs > 0])
    excess = (total - usual * pairs) / (usual * np.sqrt(pairs + 1) + TINY)
    best = np.argsort(-excess)[:_OFFSETS]
    return best[excess[best] > _NEIGHBOURLY]


def _strangers(lit: Array, offsets: Array) -> tuple[Array, Array]:
    """Return random pairs of rows. If all are neighbours, they only make links harder to prove."""
    first, second = fixed_rng().choice(lit, (2, _SAMPLE**2))
    apart = ~np.isin(abs(first - second), [0, *offsets])
    return (first[apart], second[apart]) if apart.any() else (first, second)


def _evidence(rows: Array, scale: Array, first: Array, second: Array) -> Array:
    """Return how much better pairs of rows correlate as they are than with one conjugated."""
    parts = [np.zeros(0)]
    for block in _blocks(rows, len(first)):
        a, b = (rows[at[block]] * scale[at[block], None] for at in (first, second))
        parts.append(abs2(np.vecdot(a, b)) - abs2(np.vecdot(a.conj(), b)))
    return np.concatenate(parts)


def _merged(
    signs: Array, groups: Array, first: Array, second: Array, evidence: Array, bar: float
) -> tuple[Array, Array]:
    """Return the rows' signs and groups, once no border is surer than `bar`, by Borůvka's rounds.

    Each group joins the one across its surest border, where all the pairs on a border have a vote.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(signs)
    while True:
        low, high = np.sort([groups[first], groups[second]], axis=0).astype(np.int64)
        across = low != high
        borders, border = np.unique((low * count + high)[across], return_inverse=True)
        votes = np.bincount(border, (evidence * signs[first] * signs[second])[across])
        sureness = abs(votes) / (_LEAST + _SPREADS * np.sqrt(np.bincount(border)))
        order = np.argsort(-sureness)[: np.count_nonzero(sureness > bar)]
        if not len(order):
            return signs, groups
        ends = np.column_stack(np.divmod(borders[order], count))
        surest = np.unique(ends.ravel(), return_index=True)[1] // 2
        (a, b), flips = ends[surest].T, votes[order][surest] < 0
        # Each group is two nodes, as it is and conjugated. A link joins those that agree.
        links = np.r_[a, a + count], np.r_[b + count * flips, b + count * ~flips]
        graph = coo_array((np.ones(2 * len(a)), links), shape=(2 * count, 2 * count))
        plain, conjugated = connected_components(graph, directed=False)[1].reshape(2, count)
        signs = signs * np.where(plain < conjugated, 1, -1)[groups]
        groups = np.unique(np.minimum(plain, conjugated), return_inverse=True)[1][groups]
