"""TIFF frames and stacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile

from phaseless.arrays import Array
from phaseless.io.entry import Entries, Entry, Unreadable
from phaseless.io.formats.picture import channels


def entries(path: Path, name: str | None) -> Entries:
    with _opened(path) as file:
        series = file.series
        last = series[-1].keyframe
        if max(np.add(last.dataoffsets, last.databytecounts)) > path.stat().st_size:
            raise Unreadable("it is cut short")
    runs: dict[tuple[object, ...], list[int]] = {}  # frames that were appended one by one
    for index, part in enumerate(series):
        runs.setdefault((part.shape, part.dtype), []).append(index)
    found = {}
    for indices in runs.values():
        first = series[indices[0]]
        shape = first.shape if len(indices) == 1 else (len(indices), *first.shape)
        entry = Entry.declared(shape, first.dtype, partial(_read, path, indices))
        if first.axes.endswith("S") and first.keyframe.photometric != PHOTOMETRIC.MINISBLACK:
            return channels(entry.read())
        found["" if len(runs) == 1 else f"series{indices[0]}"] = entry
    return found


def _read(path: Path, indices: list[int]) -> Array:
    with _opened(path) as file:
        first = file.series[indices[0]]
        if len(indices) == 1:
            return first.asarray()
        frames = np.empty((len(indices), *first.shape), first.dtype)
        for frame, index in zip(frames, indices, strict=True):
            file.series[index].asarray(out=frame)
        return frames


@contextmanager
def _opened(path: Path) -> Iterator[TiffFile]:
    """Where pages are lost, tifffile only logs it, and gives the others."""
    complaints: list[logging.LogRecord] = []
    logger = logging.getLogger("tifffile")

    def keep(complaint: logging.LogRecord) -> bool:
        complaints.append(complaint)
        return False

    logger.addFilter(keep)
    try:
        with TiffFile(path) as file:
            yield file
    finally:
        logger.removeFilter(keep)
    for complaint in complaints:
        if complaint.levelno >= logging.ERROR or "missing" in complaint.getMessage():
            raise ValueError(complaint.getMessage())
