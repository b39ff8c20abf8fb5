"""x as a .npy file that is filled as the systems are solved, and named once it is whole."""

from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError
from phaseless.io.destinations import check_destination, draft_for


class Stream:
    def __init__(self, path: Path) -> None:
        check_destination(path, [".npy"], overwrite=True)
        if path.exists():
            raise InputError(f"out names {path}, which exists. Delete it, or choose another name.")
        self.path = path
        self._drafts: list[Path] = []

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Each model that is tried gets a file of its own."""
        import shutil

        size, free = np.prod(shape) * dtype.itemsize, shutil.disk_usage(self.path.parent).free
        if size > free:
            raise InputError(
                f"x needs {size / 1e9:.2g} GB, but {self.path.parent} has {free / 1e9:.2g} GB free."
            )
        self._drafts.append(draft_for(self.path))
        return np.lib.format.open_memmap(self._drafts[-1], "w+", dtype, tuple(map(int, shape)))

    def finish(self, x: Any) -> Array:
        x.flush()
        Path(x.filename).replace(self.path)
        return np.load(self.path, mmap_mode="r")

    def close(self) -> None:
        for draft in self._drafts:
            draft.unlink(missing_ok=True)
