"""One reader for each kind of file. Each is a module with `entries`, imported when needed."""

from importlib import import_module
from pathlib import Path

from phaseless.io import inputs
from phaseless.io.entry import Entries, Request, Unreadable

READERS = {
    suffix: reader
    for reader, suffixes in {
        "npy": ".npy .npz",
        "matlab": ".mat",
        "hdf5": ".h5 .hdf5 .hdf .he5 .cxi .nxs .ptyd",
        "tiff": ".tif .tiff",
        "picture": ".png .bmp .jpg .jpeg",
        "pgm": ".pgm",
        "fits": ".fits .fit .fts",
        "detectors": ".edf .cbf .mrc .spe .dm3",
        "raw": ".raw .bin",
        "table": ".csv .tsv .txt .dat .asc .tab .prn",
    }.items()
    for suffix in suffixes.split()
}
CAMERAS = "tiff", "picture", "pgm", "fits", "detectors", "raw"
"""The readers of files that hold frames and nothing else."""

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_AT = 0, *(512 << doubling for doubling in range(12))  # a user's block may come first


def entries(path: Path, request: Request) -> Entries:
    """List the arrays of numbers in a file."""
    inputs.note(path)
    if not path.stat().st_size:
        raise Unreadable("it is empty")
    found: Entries = import_module(f"{__name__}.{_reader(path, request)}").entries(path, request)
    return {key: e for key, e in found.items() if e.dtype.kind in "biufc"}


def hdf5_offset(path: Path) -> int | None:
    """Return where HDF5's signature stands in a file, if it does."""
    with path.open("rb") as file:
        return next((at for at in _HDF5_AT if file.seek(at) == at and file.read(8) == _HDF5), None)


def _reader(path: Path, request: Request) -> str:
    reader, offset = READERS.get(path.suffix.lower()), hdf5_offset(path)
    # MATLAB's HDF5 has a header before it, and an archive may hold an HDF5 file.
    if offset == 0 or (offset and reader in (None, "table", "raw")):
        reader = "hdf5"
    if request.shape is not None:
        if reader not in (None, "table", "raw"):
            raise Unreadable("it states its own shape and type. Leave shape and dtype out")
        return "raw"
    if reader is None:
        raise Unreadable(
            f"it is not HDF5, and its extension is none of {' '.join(READERS)}. If it is raw "
            "binary, give the shape of one frame and the dtype"
        )
    return reader
