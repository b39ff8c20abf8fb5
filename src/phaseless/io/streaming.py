"""x on disk: filled as the systems are solved, and given its name once it is whole."""

import shutil
import warnings
from contextlib import ExitStack
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError
from phaseless.io.destinations import check_destination, write_file, writing

_PIECE = 1 << 22  # bytes that are written at a time


class Stream(ExitStack):
    """Holds x in scratch files, which the system deletes even if the process is killed."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        check_destination(path, [".npy"], overwrite=True)
        if path.exists():
            raise InputError(f"out names {path}, which exists. Delete it, or choose another name.")
        self.path = path

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Map a new scratch file of zeros. Each model that is tried gets its own."""
        size, folder = prod(map(int, shape)) * dtype.itemsize, self.path.parent
        if 2 * size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"x and its working copy need {2 * size / 1e9:.2g} GB, but {folder} has "
                f"{free / 1e9:.2g} GB free."
            )
        with writing(self.path):
            file = self.enter_context(TemporaryFile(dir=folder, buffering=0))  # noqa: SIM115
            # Space is taken now: a write to a map that finds the disk full kills the process.
            while left := size - file.tell():
                file.write(bytes(min(left, _PIECE)))
            return np.memmap(file, dtype, "r+", shape=tuple(map(int, shape)))

    def finish(self, x: Array) -> Array:
        """Copy x to its named file, and map that."""
        path = write_file(self.path, lambda file: np.save(file, x), overwrite=False)
        if path != self.path:
            warnings.warn(f"{self.path} appeared during the solve: x is in {path}.", stacklevel=3)
        return np.load(path, mmap_mode="r")
