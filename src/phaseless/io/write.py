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


def _cxi(file: BinaryIO, arrays: Record) -> None:
    """CXI 1.6 has x toward lower columns and y toward lower rows, and moves the sample."""
    import h5py

    with h5py.File(file, "w") as root:
        root["cxi_version"], root["number_of_entries"] = 160, 1
        entry = root.create_group("entry_1")
        pictures = {"object": "x", "probe": "instrument_probe", "unwrapped phase": "phase"}
        titles = [title for title, name in pictures.items() if name in arrays]
        for number, title in enumerate(titles, 1):
            image = entry.create_group(f"image_{number}")
            image["data"], image["title"], image["data_space"] = (
                arrays[pictures[title]],
                title,
                "real",
            )
            if "pixel_size" in arrays:
                image["x_pixel_size"] = image["y_pixel_size"] = arrays["pixel_size"]
        entry["data_1/data"] = h5py.SoftLink("/entry_1/image_1/data")
        if "instrument_positions" in arrays:
            rows, columns = arrays["instrument_positions"].T
            entry["sample_1/geometry_1/translation"] = np.column_stack([columns, rows, 0 * rows])
        entry["process_1/program"] = "phaseless"
        entry["process_1/version"] = str(arrays["phaseless_version"])
        entry["process_1/note_1/data"] = str(arrays["message"])


def _npy(file: BinaryIO, arrays: Record) -> None:
    np.save(file, arrays["x"])


def _tiff(file: BinaryIO, arrays: Record) -> None:
    """Viewers know neither complex numbers nor double precision."""
    from tifffile import imwrite

    x = np.atleast_2d(arrays["x"])
    planes = np.stack([abs(x), arrays.get("phase", np.angle(x))]) if x.dtype.kind == "c" else x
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
    ".cxi": _cxi,
    ".npy": _npy,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".csv": _csv,
}


def save(result: "Result", path: Path, overwrite: bool, unwrap: bool = False) -> Path:
    """Write a result in the format that the extension names, and return where it is."""
    from phaseless.io.results import record

    writer = WRITERS[path.suffix.lower()]
    arrays = record(result) | ({"phase": result.unwrapped_phase()} if unwrap else {})
    if (places := getattr(result.operator, "places", None)) is not None:
        arrays["instrument_positions"] = places * result.operator.pixel_size
    if result._has_grain:
        arrays |= {f"grain_{name}": np.asarray(value) for name, value in vars(result.grain).items()}
    return write_file(path, lambda file: writer(file, arrays), overwrite)


def save_figure(figure: Any, path: Path, overwrite: bool) -> Path:
    return write_file(path, lambda file: figure.savefig(file, format="png", dpi=110), overwrite)
