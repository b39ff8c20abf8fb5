"""HDF5, and the formats that are built on it: CXI, NeXus, Eiger's master files and ptypy's."""

import re
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers bitshuffle, LZ4, Blosc and other filters)
import numpy as np

from phaseless.arrays import Array
from phaseless.io import inputs
from phaseless.io.entry import Entries, Entry, Request, Unreadable
from phaseless.io.formats.hdf5_gaps import gaps_in
from phaseless.runtime.stored import is_too_large, mapped

_DEEPEST = 64  # groups within groups; instruments' files have under ten
_MOST_NAMES = 200_000  # links to groups can multiply them without end
# Arrays that are saved in numbered pieces, and the name of the whole.
_PIECES = {
    re.compile(r"entry/data/data_(\d+)"): "entry/data",  # Eiger
    **{
        re.compile(rf"chunks/(\d+)/{key}"): f"chunks/{key}"
        for key in ("data", "positions", "weights")
    },
}
_FRAMES = "entry/data", "chunks/data"


def entries(path: Path, request: Request) -> Entries:
    """The file closes once nothing refers to it."""
    file, name = h5py.File(path, "r"), (request.name or "").strip("/")
    item = file.get(name) if name else None
    if isinstance(item, h5py.Dataset) and item.shape is not None:  # spares listing a large file
        return {name: _entry(item)}
    listing = _listing(file, {}, 0)
    for pattern, whole in _PIECES.items():
        pieces = {int(match[1]): key for key in listing if (match := pattern.fullmatch(key))}
        if pieces and not re.search(r"\d", name):  # a number names one piece
            listing[whole] = _joined({number: listing.pop(key) for number, key in pieces.items()})
            if whole in _FRAMES and not name:
                listing[""] = listing[whole]
    return listing


def text(value: Any) -> str:
    """Return the word in an attribute or a data set, which may be bytes, or an array of one."""
    word = np.ravel(value)[0] if np.size(value) == 1 else ""
    return (word.decode(errors="replace") if isinstance(word, bytes) else str(word)).strip()


def _listing(group: h5py.Group, known: dict[Any, Entries], depth: int) -> Entries:
    """List the arrays under a group by their paths. Links to one array share its entry."""
    if depth > _DEEPEST:
        raise Unreadable(f"its groups lie over {_DEEPEST} deep. Write FILE:NAME with a whole path")
    known[group.id], found = {}, {}  # a link back to this group adds nothing
    inputs.note(group.file.filename)
    for name, item in group.items():
        if item is None:
            found[name] = Entry.absent(_dangling(group, name))
        elif isinstance(item, h5py.Group):
            inner = known[item.id] if item.id in known else _listing(item, known, depth + 1)
            found |= {f"{name}/{key}": entry for key, entry in inner.items()}
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = known.setdefault(item.id, {"": _entry(item)})[""]
        if len(found) > _MOST_NAMES:
            raise Unreadable("it has too many names to list. Write FILE:NAME with a whole path")
    known[group.id] = found
    return found


def _dangling(group: h5py.Group, name: str) -> str:
    link = group.get(name, getlink=True)
    target = f"{link.filename}:{link.path}" if isinstance(link, h5py.ExternalLink) else link.path
    return f"{group.name.rstrip('/')}/{name} is a link to {target}, which is missing"


def _entry(dataset: h5py.Dataset) -> Entry:
    dtype, unit = dataset.dtype, text(dataset.attrs.get("units", ""))
    if {*map(str.lower, dtype.names or ())} in ({"real", "imag"}, {"re", "im"}):
        dtype = np.result_type(dtype[0], np.complex64)
    if is_too_large(dataset) and (array := mapped(dataset)) is not None:
        return replace(Entry.held(array), unit=unit)
    return replace(Entry.declared(dataset.shape, dtype, partial(_read, dataset, dtype)), unit=unit)


def _read(dataset: h5py.Dataset, dtype: np.dtype[Any]) -> Array:
    gaps = gaps_in(dataset)
    if dataset.dtype.names is None:
        values = np.asarray(dataset[()])
    else:
        imaginary, real = sorted(dataset.dtype.names, key=str.lower)
        part = np.finfo(dtype).dtype
        values = dataset.astype(np.dtype([(real, part), (imaginary, part)]))[...].view(dtype)
    if gaps is None:
        return values
    warnings.warn(
        f"{gaps.sum():,} of the {gaps.size:,} values of {dataset.name} in {dataset.file.filename} "
        "were never written. They are read as NaN, which a solve leaves out.",
        stacklevel=2,
    )
    values = values.astype(np.promote_types(dtype, np.float32), copy=False)
    values[gaps] = np.nan
    return values


def _joined(pieces: dict[int, Entry]) -> Entry:
    """Join numbered pieces along their first axis."""
    numbers = sorted(pieces)
    parts = [pieces[number] for number in numbers]
    for number, part in enumerate(parts, min(numbers[0], 1)):
        if number not in pieces:
            return Entry.absent(f"its piece number {number} is missing")
        if part.is_absent:
            return part
    if len({part.shape[1:] for part in parts}) > 1 or not parts[0].shape:
        return Entry.absent("its numbered pieces differ in shape")
    shape = sum(part.shape[0] for part in parts), *parts[0].shape[1:]
    dtype = np.result_type(*(part.dtype for part in parts))

    def read() -> Array:
        whole, at = np.empty(shape, dtype), 0
        for part in parts:
            piece = part.read()
            whole = whole.astype(np.promote_types(whole.dtype, piece.dtype), copy=False)  # for NaN
            whole[at : (at := at + len(piece))] = piece
        return whole

    return replace(Entry.declared(shape, dtype, read), unit=parts[0].unit)
