"""A matrix that stays in its file."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.operators.dense import Dense
from phaseless.operators.storage.partitioned import Partitioned, cut
from phaseless.runtime import memory
from phaseless.runtime.threads import streamed, thread_count

_SLAB = 4 << 20  # bytes, which are still in cache when they have been read


class Slabs(Partitioned):
    """An HDF5, Zarr or Dask array. Some slabs are read while others are worked on."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        (m, n), self.source = self.shape, source
        row, held = n * self.dtype.itemsize, thread_count() + 1
        # A chunk of the file is read whole, whichever of its rows are wanted.
        chunk = (getattr(source, "chunksize", None) or getattr(source, "chunks", None) or [1])[0]
        self.grain = max(int(min(_SLAB, memory.available() / 3 / held)) // row // chunk, 1) * chunk
        memory.require(held * min(self.grain, m) * row, f"Reading A in its chunks of {chunk} rows")

    @property
    def row_work(self) -> float:
        return self.shape[1] * (4 if self.is_complex else 1)

    def each(
        self,
        work: Callable[..., Any],
        shared: Sequence[Any],
        *long: Array | None,
        rows: slice | None = None,
    ) -> Iterator[Any]:
        def on_slab(top: int) -> Any:
            own = slice(top, min(top + self.grain, self.shape[0]))
            return work(Dense(np.asarray(self.source[own])), *shared, *(cut(a, own) for a in long))

        return streamed(
            on_slab, range(*(rows or slice(None)).indices(self.shape[0])[:2], self.grain)
        )
