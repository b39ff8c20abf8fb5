"""Netpbm's grey pictures. Picture libraries stretch these to 8 or 16 bits, which spoils counts."""

import re
from pathlib import Path

import numpy as np

from phaseless.io.entry import Entries, Entry, Request

_HEADER = re.compile(rb"P([25])" + 3 * rb"(?:\s|#[^\r\n]*+)++(\d++)" + rb"\s")


def entries(path: Path, request: Request) -> Entries:
    content, frames, at = path.read_bytes(), [], 0
    while header := _HEADER.match(content, at):  # pictures may follow each other
        form, width, height, most = map(int, header.groups())
        dtype = np.dtype("u1" if most < 256 else "u2")
        if form == 2:
            counts, at = np.array(content[header.end() :].split(), dtype), len(content)
        else:
            counts = np.frombuffer(content, dtype.newbyteorder(">"), width * height, header.end())
            at = header.end() + counts.nbytes
        frames.append(counts.astype(dtype).reshape(height, width))
    if not frames or content[at:].strip():
        raise ValueError(f"no PGM header at byte {at}")
    return {"": Entry.held(np.stack(frames) if len(frames) > 1 else frames[0])}
