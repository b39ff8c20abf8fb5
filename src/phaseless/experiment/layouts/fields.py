"""The numbers and words of an HDF5 file, by their paths and in SI units."""

from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.experiment import units
from phaseless.io.read import Contents

_STEADY = 0.01  # the share by which a setting may vary between frames, as a motor's reading does


class Fields:
    def __init__(self, label: str) -> None:
        import h5py

        self.label, self.root = label, h5py.File(label, "r")

    @cached_property
    def _contents(self) -> Contents:
        return Contents.of(self.label)

    def find(self, *names: str) -> str | None:
        """Return the first path that holds an array, or that a broken link stands in the way of."""
        entries = self._contents.entries
        broken = [f"{key}/" for key, entry in entries.items() if entry.is_absent]
        return next((n for n in names if n in entries or n.startswith(tuple(broken))), None)

    def read(self, *names: str) -> Any:
        """Read the first of these arrays that the file has, or return None."""
        name = self.find(*names)
        return None if name is None else Contents(self.label, self._contents.entries, name).pick()

    def unit(self, name: str) -> str:
        return self._contents.entries[name].unit

    def word(self, name: str) -> str:
        from phaseless.io.formats.hdf5 import text

        item = self.root.get(name)
        return text(item[()]) if hasattr(item, "dtype") else ""

    def length(self, *names: str) -> Any:
        """Read lengths in metres, which they are in unless an attribute says otherwise."""
        if (values := self.read(*names)) is None:
            return None
        name = self.find(*names) or ""
        size = units.quantity(f"1 {self.unit(name) or 'm'}", "length", f"The unit of {name}")
        return np.asarray(np.squeeze(values).astype(float) * size)

    def steady(self, values: Array | None, axes: int, name: str) -> Any:
        """Reduce a setting that may be given for each frame to one, which has so many axes."""
        if values is None or values.ndim <= axes:
            return values
        each = values.reshape(-1, *values.shape[values.ndim - axes :])
        if np.ptp(each, axis=0).max() > _STEADY * abs(each).max():
            raise InputError(
                f"The {name} of {self.label} changes from frame to frame, which is not modelled. "
                f"Describe the instrument in an experiment file, with y = {self.label}:NAME."
            )
        return np.asarray(each.mean(axis=0))

    def one_length(self, *names: str) -> Any:
        return self.steady(self.length(*names), 0, names[0].rpartition("/")[2])
