"""One thread pool, safe under the user's own threads and after a fork.

Idle BLAS threads spin, and would take the cores that the pool needs. So while any solve runs,
BLAS is held to one thread, and the pool uses as many as BLAS was allowed.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (brings a BLAS of its own, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Cores:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="phaseless")
        self.holders = 0
        self.blas_threads: list[int] = []

    def hold(self) -> int:
        with self.lock:
            if not self.holders:
                self.blas_threads = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.holders += 1
            return min(self.blas_threads, default=os.cpu_count() or 1)

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders and self is _cores:
                self.restore_blas()

    def restore_blas(self) -> None:
        for library, count in zip(_blas_libraries(), self.blas_threads, strict=True):
            library.set_num_threads(count)


_cores = _Cores()


def _after_fork() -> None:
    global _cores
    if _cores.holders:
        _cores.restore_blas()
    _cores = _Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def cores() -> Iterator[int]:
    """Take the cores over from BLAS, and yield their number."""
    held = _cores
    count = held.hold()
    try:
        yield count
    finally:
        held.release()


def in_lanes(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Give each core one run of `items`. Results come in order, so that sums are repeatable."""
    if len(items) == 1:
        return [work(items)]
    with cores() as count:
        first, *others = (items[part] for part in split(len(items), count))
        futures = [_cores.pool.submit(work, lane) for lane in others]
        try:
            return [work(first), *(future.result() for future in futures)]
        finally:
            wait(futures)


def for_each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, on all cores."""
    lanes = in_lanes(lambda lane: [work(item) for item in lane], items)
    return [result for lane in lanes for result in lane]


def split(length: int, parts: int) -> list[slice]:
    """Up to `parts` consecutive slices of nearly equal size."""
    parts = max(1, min(parts, length))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]


def split_evenly(length: int, parts: int) -> list[slice]:
    """At least `parts` slices, in a number that keeps every core busy to the end."""
    if parts <= 1:
        return [slice(0, length)]
    with cores() as count:
        return split(length, -(-parts // count) * count)
