"""Detectors' own formats, read by fabio: EDF, CBF, MRC, SPE and DM3."""

import logging
from pathlib import Path

import numpy as np

from phaseless.errors import extra
from phaseless.io.entry import Entries, Entry, Request, Unreadable, check_room, raising_logged

_CBF_END = b"--CIF-BINARY-FORMAT-SECTION----"


def entries(path: Path, request: Request) -> Entries:
    form = path.suffix.lower()[1:]
    reader = getattr(extra(f"fabio.{form}image", "detectors"), f"{form.title()}Image")
    if form == "cbf" and _CBF_END not in path.read_bytes():  # fabio would wait for more for ever
        raise Unreadable("it is cut short")
    with raising_logged("fabio", _is_damage), reader() as image:
        image.read(str(path))
        if getattr(image, "incomplete_file", False):
            raise Unreadable("it is cut short")
        count = int(image.header.get("num_frames", 1) if form == "spe" else image.nframes)
        check_room(shape := (count, *image.data.shape), image.data.dtype)
        frames = np.empty(shape, image.data.dtype)
        for index in range(count):
            if index:
                # An EDF file is parsed once; of the others, fabio can only read one frame a time.
                frame = image.getframe(index) if form == "edf" else reader().read(str(path), index)
            pixels = (frame if index else image).data
            if (pixels.shape, pixels.dtype) != (shape[1:], frames.dtype):
                raise Unreadable(f"frame {index} differs from the first in its shape or its type")
            frames[index] = pixels
    return {"": Entry.held(frames[0] if count == 1 else frames)}


def _is_damage(complaint: logging.LogRecord) -> bool:
    return complaint.levelno >= logging.ERROR
