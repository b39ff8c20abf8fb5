"""Runs of rows."""

from collections.abc import Sequence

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
