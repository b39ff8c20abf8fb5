"""The values that an HDF5 data set declares but does not hold, for which HDF5 returns zeros."""

from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phaseless.arrays import Array
from phaseless.io import inputs
from phaseless.io.entry import Unreadable, check_room

_DEEPEST = 8  # virtual sets over virtual sets, which could go round in a circle


def gaps_in(dataset: h5py.Dataset, depth: int = 0) -> Array | None:
    """Flag the values that were never written, or return None if there are none.

    Raises:
        Unreadable: There are no values at all, or a source of a virtual set is missing.
    """
    inputs.note(dataset.file.filename)
    if not dataset.size:
        return None
    if dataset.is_virtual:
        gaps = _unmapped(dataset, depth)
    elif dataset.external:
        _check_external(dataset)
        return None
    elif not dataset.id.get_storage_size():
        gaps = np.broadcast_to(True, dataset.shape)
    else:
        gaps = _unwritten(dataset) if dataset.chunks else None
    if gaps is not None and not depth and gaps.all():
        raise Unreadable(f"{dataset.name} of shape {dataset.shape} was never written")
    return gaps if gaps is not None and gaps.any() else None


def _unwritten(dataset: h5py.Dataset) -> Array | None:
    shape, chunk = dataset.shape, dataset.chunks
    if dataset.id.get_num_chunks() == prod(-(np.negative(shape) // chunk)):
        return None
    check_room(shape, bool)
    gaps = np.ones(shape, bool)
    corners: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda written: corners.append(written.chunk_offset))
    for corner in corners:
        gaps[tuple(map(slice, corner, np.add(corner, chunk)))] = False
    # A chunk of several frames counts as written once its first frame is.
    for frame in range(min(max(corners)[0] + chunk[0], shape[0]) - 1, max(corners)[0], -1):
        if (dataset[frame] != dataset.fillvalue).any():
            break
        gaps[frame] = True
    return gaps


def _check_external(dataset: h5py.Dataset) -> None:
    """HDF5 pads a raw file that is too short with zeros."""
    left = dataset.nbytes
    for name, offset, size in dataset.external:
        inputs.note(name)
        size = min(size, left)
        if size and (not Path(name).is_file() or Path(name).stat().st_size < offset + size):
            raise Unreadable(f"{dataset.name} lies in {name}, which is missing or cut short")
        left -= size


def _unmapped(dataset: h5py.Dataset, depth: int) -> Array | None:
    if depth > _DEEPEST:
        raise Unreadable(f"{dataset.name} is a virtual data set that leads back to itself")
    pieces = [_piece(dataset, source, depth) for source in dataset.virtual_sources()]
    covered = dataset.id.get_space()
    covered.select_none()
    for here, _, _ in pieces:
        if here.get_select_type() == h5py.h5s.SEL_ALL or not covered.get_select_npoints():
            covered = here.copy()
        elif covered.get_select_type() != h5py.h5s.SEL_ALL:
            covered.modify_select(here, h5py.h5s.SELECT_OR)
    if covered.get_select_npoints() == dataset.size and all(p[2] is None for p in pieces):
        return None
    check_room(dataset.shape, bool)
    gaps = np.ones(dataset.shape, np.uint8)
    with h5py.File(BytesIO(), "w") as scratch:  # HDF5 itself maps the flags as it maps the values
        for here, there, flags in pieces:
            source = scratch.create_dataset(None, there.shape, np.uint8, flags)
            source.id.read(here, there, gaps)
    return gaps.view(bool)


def _piece(dataset: h5py.Dataset, source: Any, depth: int) -> tuple[Any, Any, Array | None]:
    """Return a source's place in the virtual set, its place in its own set, and its gaps."""
    holder, name = Path(dataset.file.filename), source.file_name
    places = [holder] if name == "." else [holder.parent / name, Path(name)]
    places.append(holder.parent / Path(name).name)  # HDF5 looks here too, for a folder that moved
    lies = f"{dataset.name} lies in {name}"
    if (path := next(filter(Path.is_file, places), None)) is None:
        raise Unreadable(f"{lies}, which is missing")
    stored = (dataset.file if name == "." else h5py.File(path, "r")).get(source.dset_name)
    if not isinstance(stored, h5py.Dataset):
        raise Unreadable(f"{lies}, which has no {source.dset_name}")
    here, there = _within(source.vspace, dataset), _within(source.src_space, stored)
    if here.get_select_npoints() != there.get_select_npoints():
        raise Unreadable(f"{lies}, whose {source.dset_name} of shape {stored.shape} is too short")
    return here, there, gaps_in(stored, depth + 1)


def _within(selection: Any, dataset: h5py.Dataset) -> Any:
    """Cut a selection, which may be endless, to the extent that a data set has now."""
    space = dataset.id.get_space()
    if selection.get_select_type() == h5py.h5s.SEL_HYPERSLABS:
        cut = selection.copy()
        cut.select_hyperslab((0,) * dataset.ndim, dataset.shape, op=h5py.h5s.SELECT_AND)
        space.select_copy(cut)
    return space
