"""NumPy's .npy and .npz, and SciPy's sparse .npz."""

from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from phaseless.io.entry import Entries, Entry, Request, Unreadable, check_room


def entries(path: Path, request: Request) -> Entries:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            if _header(file)[1].hasobject:
                raise Unreadable("it holds Python objects. Save an array of numbers instead")
            # Mapping shows a short file before memory is taken, and lets a large A stay on disk.
            return {"": Entry.held(np.asarray(npy.open_memmap(path, "r")))}
    found = {}
    with ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as content:
                    found[member[:-4]] = Entry.declared(
                        *_header(content), partial(_member, path, member)
                    )
    if request.name is None and {"format", "shape", "data"} <= found.keys():
        from scipy.sparse import load_npz

        for part in found.values():
            check_room(part.shape, part.dtype)
        return {"": Entry.held(load_npz(path))}
    return found


def _header(file: Any) -> tuple[Any, np.dtype[Any]]:
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    return shape, dtype


def _member(path: Path, member: str) -> Any:
    with ZipFile(path) as archive, archive.open(member) as content:
        return npy.read_array(content, allow_pickle=False)
