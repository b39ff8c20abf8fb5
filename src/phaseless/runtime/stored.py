"""Arrays that are read only as they are sliced: HDF5, Zarr and Dask."""

import mmap
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, library_of
from phaseless.runtime import memory


def is_stored(value: Any) -> bool:
    return library_of(value) in ("h5py", "zarr", "dask")


def is_too_large(value: Any) -> bool:
    """Whether it must stay where it is, leaving room for the work."""
    return is_stored(value) and 3 * prod(value.shape) * value.dtype.itemsize > memory.available()


def mapped(source: Any) -> Array | None:
    """An HDF5 data set that is stored in one plain piece, as a memory map, which spares a copy."""
    if (
        library_of(source) != "h5py"
        or source.file.driver not in ("sec2", "windows")
        or source.dtype.kind not in "iufc"
    ):
        return None
    if (offset := source.id.get_offset()) is None:
        return None
    source.file.flush()
    array = np.memmap(source.file.filename, source.dtype, "r", offset, source.shape)
    return array if np.array_equal(array[-1], source[-1]) else None


def read_ahead(array: Any) -> Any:
    """Tell Linux that a memory map too large to keep is swept in order: it then reads far ahead."""
    source = getattr(array, "base", None)
    if (
        isinstance(source, mmap.mmap)
        and hasattr(mmap, "MADV_HUGEPAGE")
        and not memory.fits(array.nbytes)
    ):
        with suppress(OSError):  # a kernel without huge pages
            source.madvise(mmap.MADV_HUGEPAGE)
            source.madvise(mmap.MADV_SEQUENTIAL)
    return array


class StoredStack:
    """A stored batch as (systems, entries), which reads only the systems asked for."""

    def __init__(self, source: Any, batch: Shape, leading: bool) -> None:
        self.source, self.leading, self.dtype = source, leading, np.dtype(source.dtype)
        self.shape = prod(batch), prod(source.shape) // prod(batch)
        self._run = prod(batch[1:])  # systems under one index of the first batch axis

    def __getitem__(self, systems: Array | slice) -> Array:
        systems = (
            np.arange(*systems.indices(self.shape[0])) if isinstance(systems, slice) else systems
        )
        lines, places = np.unique(systems // self._run, return_inverse=True)
        rows = np.empty((len(systems), self.shape[1]), self.dtype)
        step = max(1, (1 << 22) // (self._run * self.shape[1]))
        for first in range(0, len(lines), step):
            own = (first <= places) & (places < first + step)
            stack = self._read(lines[first : first + step])
            rows[own] = stack[(places[own] - first) * self._run + systems[own] % self._run]
        return rows

    def _read(self, lines: Array) -> Array:
        whole = lines[-1] - lines[0] + 1 == len(lines)
        index = slice(int(lines[0]), int(lines[-1]) + 1) if whole else lines.tolist()
        if self.leading:
            return np.asarray(self.source[index]).reshape(-1, self.shape[1])
        return np.asarray(self.source[:, index]).reshape(self.shape[1], -1).T
