"""A matrix whose rows stay on the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.operators.base import Operator
from phaseless.operators.dense import Dense
from phaseless.operators.storage.partitioned import Partitioned, cut
from phaseless.runtime.cluster import Cluster
from phaseless.runtime.threads import split

_REMEMBERED = 16  # arrays as long as y, which passes share


class Shards(Partitioned):
    def __init__(self, source: Any, cluster: Cluster) -> None:
        super().__init__(source)
        self.cluster, self.parts = cluster, split(self.shape[0], len(cluster.workers))
        places = zip(self.parts, cluster.workers, strict=False)
        self._shards = [cluster.load(Dense, source, rows, worker) for rows, worker in places]
        self._sent: dict[int, tuple[Array, list[Any]]] = {}

    def each(
        self,
        work: Callable[..., Any],
        shared: Sequence[Any],
        *long: Array | None,
        rows: slice | None = None,
    ) -> Iterator[Any]:
        own = zip(self._shards, *map(self._beside_shards, long), strict=True)
        futures = [self.cluster.submit(work, shard, *shared, *more) for shard, *more in own]
        return iter(self.cluster.gather(futures))

    def _beside_shards(self, array: Array | None) -> list[Any]:
        if array is None:
            return [None] * len(self.parts)
        # A method may have changed a field since it was sent, but never a target.
        known = self._sent.pop(id(array), None)
        if known is None or (array.ndim == 3 and array.flags.writeable):
            pairs = zip(self._shards, self.parts, strict=True)
            known = (
                array,
                [self.cluster.submit(_beside, shard, cut(array, rows)) for shard, rows in pairs],
            )
        self._sent[id(array)] = known
        if len(self._sent) > _REMEMBERED:
            del self._sent[next(iter(self._sent))]
        return known[1]

    def compact(self, vectors: int) -> tuple[Operator, Array]:
        pairs = [self.cluster.submit(_compact, shard, vectors) for shard in self._shards]
        twin = copy(self)
        twin._shards = [self.cluster.submit(getitem, pair, 0) for pair in pairs]
        facts = self.cluster.gather([self.cluster.submit(getitem, pair, 1) for pair in pairs])
        factors, energies, dtypes, precisions = zip(*facts, strict=True)
        if len(set(dtypes)) > 1:  # some workers had no room
            return super().compact(vectors)
        self.row_energy = np.concatenate(energies)
        twin.dtype = twin.working_dtype = dtypes[0]
        twin.precision = max(precisions)
        return twin, np.concatenate(factors)

    @cached_property
    def precision(self) -> float:
        return super().precision


def _beside(shard: Dense, array: Array) -> Array:
    """The scheduler runs this where the shard is, and leaves the array there."""
    return array


def _compact(shard: Dense, vectors: int) -> tuple[Operator, Any]:
    twin, factors = shard.compact(vectors)
    return twin, (shard.per_row(factors), shard.row_energy, twin.working_dtype, twin.precision)
