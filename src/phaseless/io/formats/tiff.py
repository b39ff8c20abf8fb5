"""TIFF frames and stacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from operator import add
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from phaseless.arrays import Array
from phaseless.io.entry import Entries, Entry, Unreadable, check_room
from phaseless.io.formats.picture import channels


def entries(path: Path, name: str | None) -> Entries:
    with _opened(path) as file:
        last = file.series[-1].keyframe
        if max(map(add, last.dataoffsets, last.databytecounts)) > file.filehandle.size:
            raise Unreadable("it is cut short")
        runs: dict[object, list[TiffPageSeries]] = {}  # of frames that were appended one by one
        for series in file.series:
            runs.setdefault((series.shape, series.dtype), []).append(series)
        stacks = [_stacked(run) for run in runs.values()]
        first = file.series[0]
    if first.axes.endswith("S") and first.keyframe.photometric != PHOTOMETRIC.MINISBLACK:
        return channels(stacks[0])
    names = [""] if len(stacks) == 1 else [f"series{index}" for index in range(len(stacks))]
    return dict(zip(names, map(Entry.held, stacks), strict=True))


def _stacked(run: list[TiffPageSeries]) -> Array:
    shape, dtype = run[0].shape, run[0].dtype
    check_room(shape if len(run) == 1 else (len(run), *shape), dtype)
    if len(run) == 1:
        return run[0].asarray()
    frames = np.empty((len(run), *shape), dtype)
    for frame, series in zip(frames, run, strict=True):
        series.asarray(out=frame)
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
