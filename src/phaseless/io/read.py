"""Arrays from .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from phaseless.arrays import Array
from phaseless.backends import memory
from phaseless.errors import InputError

_DAMAGE = OSError, ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error, RuntimeError


def load(source: str | Path) -> Array:
    """Read `FILE` or `FILE:NAME`. A container that holds one array needs no name."""
    path, name = Path(source), None
    if not path.exists() and ":" in path.name:
        file, name = str(source).rsplit(":", 1)
        path = Path(file)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        # Mapping shows a short file before memory is taken for it, and lets a large A stay on disk.
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            if name is not None:
                raise InputError(f"{path} holds one array without a name: leave ':{name}' out.")
            return np.asarray(content)
        with content:
            return _member(content, path, name)
    except InputError:
        raise
    except _DAMAGE as error:
        cause = "it holds something else" if "pickle" in str(error) else str(error)
        raise InputError(
            f"Cannot read {path} as a .npy or .npz file of numbers ({cause}). "
            "Save it again with numpy.save or numpy.savez."
        ) from error


def _member(archive: np.lib.npyio.NpzFile, path: Path, name: str | None) -> Array:
    names = archive.files
    if name is None and {"format", "shape", "data"} <= set(names):
        from scipy.sparse import load_npz

        return load_npz(path)
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        problem = "needs the name of an array" if name is None else f"has no array {name!r}"
        raise InputError(f"{path} {problem}. Write {path}:NAME, with one of: {', '.join(names)}.")
    assert name is not None and archive.zip is not None
    size = archive.zip.infolist()[names.index(name)].file_size
    if size > memory.available():
        raise InputError(
            f"{path}:{name} takes {size / 1e9:.1f} GB, more than is free. "
            "Save it as a .npy file, which need not fit in memory."
        )
    try:
        return archive[name]
    except MemoryError as error:
        raise InputError(f"{path}:{name} is damaged: it declares more than it holds.") from error
