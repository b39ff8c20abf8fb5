"""Dask distributed.

Everything reaches the workers as a task, never by scattering: the scheduler can then build again
what a worker took with it when it died.
"""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from phaseless.arrays import library_of
from phaseless.errors import InputError, extra
from phaseless.runtime.memory import keep_freed_blocks
from phaseless.runtime.threads import allowed, cores

_WAIT = 60  # seconds for a first worker


class Cluster:
    def __init__(self, client: Any) -> None:
        if not isinstance(client, extra("distributed", "cluster").Client):
            raise InputError(f"client is a {type(client).__name__}, not a dask.distributed.Client.")
        try:
            client.wait_for_workers(1, _WAIT)
        except (TimeoutError, OSError, RuntimeError) as error:
            raise InputError(
                f"The cluster has no workers, or its client is closed: {error}"
            ) from error
        self.client, threads = client, client.nthreads()
        self.workers = sorted(threads)
        self.slots = [
            w for turn in range(max(threads.values())) for w in self.workers if turn < threads[w]
        ]

    def submit(self, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_quietly, work, *arguments, pure=False, **options)

    def share(self, value: Any) -> Any:
        """For tasks to take as an argument; each worker gets it once."""
        return self.submit(_Constant(value))

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.client.gather(futures)

    def load(self, build: Callable[[Any], Any], source: Any, rows: slice, worker: str) -> Any:
        """`build(source[rows])` on a worker, which reads the rows itself if it can."""
        there = {"workers": [worker], "allow_other_workers": True}
        library = library_of(source)
        if library == "dask":
            piece = source[rows].rechunk(-1).to_delayed().item()  # an array would be copied
            return self.submit(build, self.client.compute(piece, **there), **there)
        if library != "zarr":
            source, rows = np.asarray(source[rows]), slice(None)
        return self.submit(_built, build, source, rows, **there)

    def stream(
        self, work: Callable[..., Any], tasks: Iterable[tuple[Any, Any]]
    ) -> Iterator[tuple[Any, Any]]:
        """For tasks (label, arguments), the labelled results as they come. Few wait at a time."""
        tasks, sent = iter(tasks), {}
        running = extra("distributed", "cluster").as_completed(loop=self.client.loop)

        def start(worker: str) -> None:
            """Left to itself, the scheduler favours the worker that got the shared data first."""
            for label, arguments in islice(tasks, 1):
                future = self.submit(work, *arguments, workers=[worker], allow_other_workers=True)
                sent[future] = label, worker
                running.add(future)

        for worker in 2 * self.slots:
            start(worker)
        for future in running:
            label, worker = sent.pop(future)
            start(worker)
            yield label, future.result()


class _Constant:
    """Keeps the scheduler from searching a value for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _built(build: Callable[[Any], Any], source: Any, rows: slice) -> Any:
    return build(source[rows])


def _quietly(work: Callable[..., Any], *arguments: Any) -> Any:
    keep_freed_blocks()
    allowed.set(extra("distributed", "cluster").get_worker().state.nthreads)
    with cores(), np.errstate(all="ignore"):
        return work(*arguments)


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """A client of a running scheduler, or of so many one-thread workers on this machine."""
    if scheduler is None and workers is None:
        yield None
        return
    if scheduler is not None and workers is not None:
        raise InputError("Give the address of a scheduler or a number of workers, not both.")
    local = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    local |= {"dashboard_address": None, "memory_limit": None, "silence_logs": logging.CRITICAL}
    try:
        client = extra("distributed", "cluster").Client(
            scheduler, timeout=10, **local if workers else {}
        )
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"Cannot reach a scheduler at {scheduler}: {error}") from error
    with client:
        yield client
