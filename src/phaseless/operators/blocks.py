"""Runs of rows, and the sum of what threads make of them."""

from collections.abc import Sequence
from typing import Any

from phaseless.arrays import Array
from phaseless.backends.threads import split


def in_grains(rows: slice, grain: int, parts: int) -> list[slice]:
    runs = split(-(-(rows.stop - rows.start) // grain), parts)
    return [
        slice(rows.start + run.start * grain, min(rows.start + run.stop * grain, rows.stop))
        for run in runs
    ]


def merged(blocks: Sequence[slice], most: int) -> list[slice]:
    """A device wants few, large launches."""
    merged = list(blocks[:1])
    for rows in blocks[1:]:
        if merged[-1].stop == rows.start and rows.stop - merged[-1].start <= most:
            rows = slice(merged.pop().start, rows.stop)
        merged.append(rows)
    return merged


def add_lanes(shares: Sequence[tuple[Array, Any]]) -> tuple[Array, Array]:
    """Add up the threads' shares of a sweep, in order."""
    out, sums = shares[0]
    for more, more_sums in shares[1:]:
        out += more
        sums = None if sums is None else sums + more_sums
    return out, sums
