"""TIFF frames and stacks."""

import logging
import re
from operator import add
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from phaseless.arrays import Array
from phaseless.io import inputs
from phaseless.io.entry import Entries, Entry, Request, Unreadable, check_room, raising_logged
from phaseless.io.formats.picture import COLOUR, channels

_PRIVATE_TAGS = 32768  # from here on, cameras' makers write what they like
_PLANES = f"{COLOUR}; or FILE:frames, if its colour planes are frames"


def entries(path: Path, request: Request) -> Entries:
    with raising_logged("tifffile", _is_damage):
        with TiffFile(path) as file:
            linked = _linked_files(file)
        # Each file of a linked set describes all of it, and tifffile would follow the links.
        alone = request.in_series and len(linked) > 1
        for name in linked:
            inputs.note(path.parent / name)
        unlinked = {"is_ome": False, "is_mmstack": False} if alone else {}
        with TiffFile(path, **unlinked) as file:
            return _entries(file)


def _entries(file: TiffFile) -> Entries:
    last = file.series[-1].keyframe
    if max(map(add, last.dataoffsets, last.databytecounts)) > last.parent.filehandle.size:
        raise Unreadable("it is cut short")
    runs: dict[object, list[TiffPageSeries]] = {}  # of frames that were appended one by one
    for series in file.series:
        runs.setdefault((series.shape, series.dtype), []).append(series)
    stacks, page = [_stacked(run) for run in runs.values()], file.series[0].keyframe
    if page.samplesperpixel > 1 and page.photometric != PHOTOMETRIC.MINISBLACK:
        if page.axes.endswith("S"):
            return channels(stacks[0])
        # tifffile also saves a stack of three or four frames as planes, unless it is told not to.
        as_frames = {"frames": Entry.held(stacks[0], _PLANES)}
        return channels(np.moveaxis(stacks[0], -3, -1), _PLANES) | as_frames
    names = [""] if len(stacks) == 1 else [f"series{index}" for index in range(len(stacks))]
    return dict(zip(names, map(Entry.held, stacks), strict=True))


def _linked_files(file: TiffFile) -> set[str]:
    """Return the names of the files that an OME-TIFF file's description mentions, and its own."""
    return {
        file.filename,
        *re.findall(r'(?:FileName|MetadataFile)="(.*?)"', file.ome_metadata or ""),
    }


def _stacked(run: list[TiffPageSeries]) -> Array:
    shape, dtype = run[0].shape, run[0].dtype
    check_room(shape if len(run) == 1 else (len(run), *shape), dtype)
    if len(run) == 1:
        return run[0].asarray()
    frames = np.empty((len(run), *shape), dtype)
    for frame, series in zip(frames, run, strict=True):
        series.asarray(out=frame)
    return frames


def _is_damage(complaint: logging.LogRecord) -> bool:
    message = complaint.getMessage()
    if (tag := re.search(r"TiffTag (\d+)", message)) and int(tag[1]) >= _PRIVATE_TAGS:
        return False
    return complaint.levelno >= logging.ERROR or bool(re.search("missing|failed to read", message))
