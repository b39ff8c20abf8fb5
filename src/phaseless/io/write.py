"""Results as files; docs/files.md describes the formats."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np

from phaseless.io.destinations import write_file

if TYPE_CHECKING:
    from phaseless.result import Result

Record: TypeAlias = dict[str, Any]


def _npz(file: BinaryIO, arrays: Record) -> None:
    np.savez(file, **arrays)


def _mat(file: BinaryIO, arrays: Record) -> None:
    from scipy.io import savemat

    cells = {k: a.astype(object) for k, a in arrays.items() if a.dtype.kind == "U" and a.ndim}
    savemat(file, arrays | cells, oned_as="column")


def _hdf5(file: BinaryIO, arrays: Record) -> None:
    import h5py

    with h5py.File(file, "w") as root:
        for name, array in arrays.items():
            root[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array


def _npy(file: BinaryIO, arrays: Record) -> None:
    np.save(file, arrays["x"])


def _tiff(file: BinaryIO, arrays: Record) -> None:
    """Viewers know neither complex numbers nor double precision."""
    from tifffile import imwrite

    x = np.atleast_2d(arrays["x"])
    planes = np.stack([abs(x), np.angle(x)]) if x.dtype.kind == "c" else x
    imwrite(file, planes.astype(np.float32), photometric="minisblack")


def _csv(file: BinaryIO, arrays: Record) -> None:
    table = arrays["x"].reshape(len(arrays["x"]), -1)
    cell = "%.17g%+.17gj" if table.dtype.kind == "c" else "%#.17g"
    np.savetxt(file, table, ",".join([cell] * table.shape[1]))


WRITERS: dict[str, Callable[[BinaryIO, Record], None]] = {
    ".npz": _npz,
    ".mat": _mat,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".npy": _npy,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".csv": _csv,
}


def save(result: "Result", path: Path, overwrite: bool) -> Path:
    """Write a result in the format that the extension names, and return where it is."""
    from phaseless.io.results import record

    writer = WRITERS[path.suffix.lower()]
    return write_file(path, lambda file: writer(file, record(result)), overwrite)


def save_figure(figure: Any, path: Path, overwrite: bool) -> Path:
    return write_file(path, lambda file: figure.savefig(file, format="png", dpi=110), overwrite)
