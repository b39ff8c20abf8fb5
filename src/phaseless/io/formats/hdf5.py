"""HDF5, and the formats that are built on it: CXI and NeXus."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phaseless.arrays import Array
from phaseless.backends.stored import is_too_large, mapped
from phaseless.io.entry import Entries, Entry, Unreadable


def entries(path: Path, name: str | None) -> Entries:
    known: dict[Any, Entry] = {}  # links to one data set share its entry
    return {
        key: known.setdefault(item.id, entry(item))
        for key, item in walk(h5py.File(path, "r"))
        if isinstance(item, h5py.Dataset) and item.shape is not None
    }


def walk(group: h5py.Group, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Everything by its path, through links too. The file closes once nothing refers to it."""
    for name, item in group.items():
        yield prefix + name, item
        if isinstance(item, h5py.Group) and item.id not in (*above, group.id):
            yield from walk(item, f"{prefix}{name}/", (*above, group.id))


def entry(dataset: h5py.Dataset) -> Entry:
    dtype = dataset.dtype
    if dtype.names is not None and {*map(str.lower, dtype.names)} in (
        {"real", "imag"},
        {"re", "im"},
    ):
        dtype = np.result_type(dtype[0], np.complex64)
    unit = dataset.attrs.get("units", "")
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
    if is_too_large(dataset) and (array := mapped(dataset)) is not None:
        return replace(Entry.held(array), unit=unit)
    return replace(Entry.declared(dataset.shape, dtype, partial(_read, dataset, dtype)), unit=unit)


def _read(dataset: h5py.Dataset, dtype: np.dtype[Any]) -> Array:
    _check_present(dataset)
    _load_filters(dataset)
    if dataset.dtype.names is None:
        return np.asarray(dataset[()])
    imaginary, real = sorted(dataset.dtype.names, key=str.lower)
    part = np.finfo(dtype).dtype
    return dataset.astype(np.dtype([(real, part), (imaginary, part)]))[...].view(dtype)


def _check_present(dataset: h5py.Dataset) -> None:
    """HDF5 answers with zeros for what was never written, or lies in a file that is gone."""
    if dataset.is_virtual:
        for source in dataset.virtual_sources():
            beside = Path(dataset.file.filename).parent / source.file_name
            if not beside.exists() and not Path(source.file_name).exists():
                raise Unreadable(f"{dataset.name} lies in {source.file_name}, which is missing")
    elif dataset.size and not dataset.id.get_storage_size():
        raise Unreadable(f"{dataset.name} of shape {dataset.shape} was never written")


def _load_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    filters = (settings.get_filter(index)[0] for index in range(settings.get_nfilters()))
    if not all(map(h5py.h5z.filter_avail, filters)):
        try:
            import hdf5plugin  # noqa: F401 (registers its filters)
        except ImportError as error:
            raise Unreadable(
                f"{dataset.name} is compressed by a plug-in. Run: pip install hdf5plugin"
            ) from error
