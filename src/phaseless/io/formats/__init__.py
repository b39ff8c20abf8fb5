"""One reader for each kind of file. Each is a module with `entries`, imported when needed."""

from importlib import import_module
from pathlib import Path

from phaseless.io.entry import Entries, Unreadable

READERS = {
    suffix: reader
    for reader, suffixes in {
        "npy": ".npy .npz",
        "matlab": ".mat",
        "hdf5": ".h5 .hdf5 .hdf .he5 .cxi .nxs",
        "tiff": ".tif .tiff",
        "picture": ".png .bmp .pgm .jpg .jpeg",
        "table": ".csv .tsv .txt .dat .asc .tab .prn",
    }.items()
    for suffix in suffixes.split()
}


def entries(path: Path, name: str | None) -> Entries:
    """The arrays of numbers in a file. Given a name, a reader may leave the others out."""
    if path.suffix.lower() not in READERS:
        raise Unreadable(f"its extension is none of {' '.join(READERS)}")
    if not path.stat().st_size:
        raise Unreadable("it is empty")
    found: Entries = import_module(f"{__name__}.{READERS[path.suffix.lower()]}").entries(path, name)
    return {key: e for key, e in found.items() if e.dtype.kind in "biufc"}
